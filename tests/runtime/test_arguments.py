import array

import numpy as np
import pytest

import armnn_py as ann
from tests.support.dynamic_models import ADD, MUL, function
from tests.support.graphs import assert_close, info

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def identity(tensor):
    return ann.compile(function([tensor], lambda add, x: x))


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        memoryview,
        np.ma.array,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.float16),
        lambda x: x.tolist(),
        lambda x: x.astype(int).tolist(),
        list,
    ],
)
def test_every_form_of_an_array_gives_the_same_result(form, backend):
    model = ann.compile(function([info((None, 3))], lambda add, x: add(ADD, x, x)), [backend, "CpuRef"])
    assert_close(model(X), [2 * X])
    assert_close(model(form(X)), [2 * X])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int8", [-128, 127]), ("int32", 7), ("bool", [True, False]), ("int64", []), ("int16", np.array([1, 2], ">i2"))],
)
def test_integers_that_fit_are_taken(dtype, value):
    assert_close(identity(info(None, dtype))(value), [np.array(value, dtype)])


@pytest.mark.parametrize(
    ("tensor", "value", "complaint"),
    [
        (info((None, 3)), X.T, r"input 'a' takes float32\[\?, 3\], but the array has shape \[3, 2\]"),
        (info((1, 2, 3)), X, r"has shape \[2, 3\]"),
        (info((2, 3)), X.astype(np.uint8), "the values are uint8"),
        (info((2, 3)), X.astype(np.complex64), "the values are complex64"),
        (info((2, 3), "int8", 0.5), X.astype(np.uint8), "takes int8.* the values are uint8"),
        (info((2, 3), "int8", 0.5), X, "quantize"),
        (info((2,), "int8"), array.array("B", [1, 2]), "the values are uint8"),
        (info((2,), "int8"), [1, 200], "out of its range"),
        (info((2,), "int32"), [1.5, 2], "the values are float64"),
        (info((2,)), [[1], [1, 2]], "not an array"),
        (info((2,)), "cat.png", "the str that was given does not hold numbers"),
        (info((2,)), {"a": X}, "the dict that was given"),
        (info(()), None, "does not hold numbers"),
    ],
)
def test_a_misfit_says_what_was_expected(tensor, value, complaint):
    with pytest.raises(ann.ArgumentError, match=complaint):
        identity(tensor)(value)


def test_inputs_go_by_position_or_by_name():
    model = ann.compile(function([info(())] * 2, lambda add, a, b: add(ADD, add(MUL, a, 10.0), b)))
    assert model(1, 2) == model(1, b=2) == model(b=2, a=1) == (12,)
    for arguments, named, complaint in [
        ((1, 2, 3), {}, "takes 2 inputs"),
        ((1,), {}, r"no value was given for \['b'\]"),
        ((1, 2), {"a": 1}, "'a' was given twice"),
        ((1,), {"c": 1}, r"'c' does not exist; the inputs are \['a', 'b'\]"),
    ]:
        with pytest.raises(ann.ArgumentError, match=complaint):
            model(*arguments, **named)


def test_extents_that_do_not_fit_each_other_name_the_layer():
    model = ann.compile(function([info((None,))] * 2, lambda add, a, b: add(ADD, a, b, name="sum")))
    with pytest.raises(ann.ArgumentError, match=r"shapes 'a' \[2\], 'b' \[3\] do not fit the model.*'sum'"):
        model([1, 2], [1, 2, 3])
