import numpy as np
import pytest

import armnn_py as ann
from armnn_py.cli.number_text import holds_numbers, listed_numbers
from tests.support.graphs import info

TABLE = [[0.5, -2], [1234.25, 1e-5]]


@pytest.mark.parametrize("shape", [(2, 2), (None, 2)])
@pytest.mark.parametrize(
    "text",
    [
        "0.5 -2 1234.25 1e-5",
        "0.5, -2,\n1234.25,\t1e-5,\n",
        "0.5,-2\r\n1234.25,1E-05\r\n",
        "0,5;-2\r\n1234,25;1,00E-05\r\n",
        "0.5;-2\r1234.25;1E-05",
        "0,5\t-2\r\n1234,25\t1E-05\r\n",
        "0.5\t-2\r\n1,234.25\t1E-05\r\n",
        "0,5;\u22122\n1\xa0234,25;0,00001",
        "0,50;-2,00\n1.234,25;0,00001",
        '"0,5",-2\n"1234,25",1E-05',
        '0.5,-2\n"1,234.25",1E-05',
        "sep=;\r\n0,5;-2\r\n1234,25;1E-05",
        '"sep=:"\n0.5:-2\n1234.25:1E-05',
        "Samples of May 2024;;\n;;\n;x1;x2\n;0,5;-2\n;;\n;1234,25;1E-05\n;;\n",
        "# rows, 2\n0.5 -2\n1234.25 1e-5",
    ],
)
def test_a_table_as_people_save_it(text, shape):
    assert holds_numbers(text)
    assert listed_numbers(text, info(shape))[0].tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("0,5\n1,25", (1, 2), [0.5, 1.25]),
        ("0,5\n1,25", (1, 4), [0, 5, 1, 25]),
        ("0,5\n1,25", (None, 2), [0, 5, 1, 25]),
        ("sep=;\n0,5\n1,25", (None,), [0.5, 1.25]),
        ("100,200,300", (None,), [100, 200, 300]),
        ("1,234;2,5", (2,), [1.234, 2.5]),
        ("1,2,3\n4,5,6", (2, None), [1, 2, 3, 4, 5, 6]),
        ("nan,-inf", (2,), [np.nan, -np.inf]),
    ],
)
def test_the_shape_and_the_separator_say_what_a_comma_is(text, shape, expected):
    np.testing.assert_array_equal(listed_numbers(text, info(shape))[0].ravel(), expected)


@pytest.mark.parametrize(
    ("text", "shape", "cause"),
    [
        ("0,5\n1,25", (None,), "line 1 has '0,5', which may be one number or two"),
        ("1.234;5", (2,), r"line 1 has '1\.234', which may be a fraction or thousands"),
        ("1,234\t5", (2,), "line 1 has '1,234', which may be a fraction or thousands"),
        ("0,5;0.5", (2,), "one decimal mark"),
        ("1,2,3\n4,,6", (None,), "line 2 has no number in column 2"),
        ("#N/A,2\n3,4", (None, 2), "line 1 has '#N/A', which is not a number"),
        ("1,2\nTotal,3", (None, 2), "line 2 has 'Total'"),
        (",a,b\n0,1,2\n1,3,4", (None, 2), "its 3 columns do not fit"),
        ("class1\nclass2", (2,), "no line of this text is a list of numbers"),
    ],
)
def test_what_is_in_doubt_is_refused(text, shape, cause):
    with pytest.raises(ann.Error, match=cause):
        listed_numbers(text, info(shape))


def test_a_picture_that_is_written_in_digits_is_no_list():
    assert not holds_numbers("P2\n2 1\n255\n0 255\n")
