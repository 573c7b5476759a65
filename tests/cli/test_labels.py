import json

import pytest

import armnn_py as ann
from armnn_py.cli.labels import Labels

PETS = {0: "cat", 1: "café dog", 2: "tench, Tinca tinca"}


@pytest.fixture
def read(tmp_path):
    def labels(content, count):
        (tmp_path / "labels").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Labels.read(tmp_path / "labels").for_classes(count)

    return labels


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n", " \n"])
@pytest.mark.parametrize("line", ["{1}", "{0} {1}", " {0}  {1}", "{0}:{1}", "{0}\t{1}", "{0},{1}", "{2}. {1}"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_lines_as_people_save_them(read, mark, line, ending):
    assert read(mark + "".join(line.format(at, name, at + 1) + ending for at, name in PETS.items()), 3) == PETS


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(list(PETS.values())),
        json.dumps({at: ["n01", name] for at, name in reversed(PETS.items())}),
        'index,mid,display_name\n0,/m/a,cat\n1,/m/b,café dog\n2,/m/c,"tench, Tinca tinca"\n',
        "Name;Class ID;Checked;\ncat;0;yes;\ncafé dog;1;no;\n;;;\ntench, Tinca tinca;2;no;",
        repr(PETS).replace("', ", "',\n "),
        "\r\n".join(PETS.values()).encode("utf-16"),
        'sep=;\nPets of May;\n;\nid;name\n0,0;cat\n1,0;"café\ndog"\n2,0;tench, Tinca tinca',
        "sep=;\r\n0;cat\r\n1;café dog\r\n2;tench, Tinca tinca",
        'cat\r\ncafé dog\r\n"tench, Tinca tinca"\r\n',
        json.dumps(PETS | {1: "café\ndog"}),
        '0,cat,\n1,café dog,\n2,"tench, Tinca tinca",',
        "\n".join(["__background__", *PETS.values()]),
    ],
)
def test_other_forms(read, content):
    assert read(content, 3) == PETS


@pytest.mark.parametrize("numbered", [False, True])
@pytest.mark.parametrize("lines", [1000, 1001])
@pytest.mark.parametrize("classes", [1000, 1001])
def test_imagenet_with_and_without_a_background(read, classes, lines, numbered):
    names = ["dummy", *(f"class{at}" for at in range(1000))][-lines:]
    labels = read("\n".join(f"{at} " * numbered + name for at, name in enumerate(names)), classes)
    assert (len(labels), labels[classes - 1000], labels[classes - 1]) == (classes, "class0", "class999")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 person\n2 car", {0: "person", 2: "car"}),
        ("person\n\ncar", {0: "person", 1: "", 2: "car"}),
        ("5 euro\n10 euro\n20 euro", {0: "5 euro", 1: "10 euro", 2: "20 euro"}),
        ('{"0": "", "1": null, "2": "a;"}', {0: "", 1: "", 2: "a;"}),
        ("7\n8\n9", {0: "7", 1: "8", 2: "9"}),
        ("cat\ndog", None),
        ("cat\ndog\nbird\nfish", None),
    ],
)
def test_gaps_numbers_and_wrong_counts(read, content, expected):
    assert read(content, 3) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"cat\ndog\0", "UTF-8"), ("café".encode("cp1252"), "UTF-8"), ("\n", "empty"), ('["cat"', "JSON")],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, cause):
    with pytest.raises(ann.FormatError, match=cause):
        read(content, 1)
