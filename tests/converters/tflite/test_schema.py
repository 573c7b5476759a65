"""Our description of the tables, against the code that LiteRT generates from its schema."""

import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from armnn_py.converters.tflite.schema import OPERATORS, SCHEMA, TENSOR_TYPES
from armnn_py.flatbuffer import Schema, Table, encode


def members(enumeration):
    return {number: name for name, number in vars(getattr(litert, enumeration)).items() if not name.startswith("_")}


def litert_name(field):
    return re.sub("_(.)", lambda match: match[1].upper(), field.name)


def sample(field):
    """A value that tells the field from its neighbours, and its type from one of another width or sign."""
    if field.type == "string":
        return field.name
    dtype = np.dtype(field.codes)
    if dtype.kind == "b":
        number = not field.default
    else:
        number = field.slot + 0.5 if dtype.kind == "f" else int(np.iinfo(dtype).min) + field.slot
        number = int(np.iinfo(dtype).max) - field.slot if dtype.kind == "u" else number
    return (number, number) if field.is_vector else number


def test_enums_and_unions_have_literts_numbers():
    assert members("BuiltinOperator") == OPERATORS
    assert members("TensorType") == TENSOR_TYPES
    for union, ours in SCHEMA.unions.items():
        assert ours.items() <= members(union).items()


@pytest.mark.parametrize("union", ["BuiltinOptions", "BuiltinOptions2"])
def test_only_options_without_fields_are_left_out(union):
    with_fields = {name for tag, name in members(union).items() if tag and vars(getattr(litert, f"{name}T")())}
    assert with_fields == set(SCHEMA.unions[union].values())


@pytest.mark.parametrize("table", SCHEMA.tables)
def test_litert_reads_what_we_write_and_so_do_we(table):
    schema = Schema("test", SCHEMA.identifier, {table: ""}, SCHEMA.unions)
    schema.tables = SCHEMA.tables
    plain = [field for field in SCHEMA.tables[table].values() if field.codes or field.type == "string"]
    stated = {field.name: sample(field) for field in plain}
    defaults = {field.name: field.default for field in plain if field.default is not None}
    for record, expected in ((stated, stated), ({}, defaults)):
        content = b"".join(encode(schema, record))
        ours, theirs = Table(schema, content), getattr(litert, f"{table}T").InitFromPackedBuf(content, 0)
        for field in (field for field in plain if field.name in expected):
            value = getattr(theirs, litert_name(field))
            assert ours[field.name] == expected[field.name]
            assert np.array_equal(value.decode() if field.type == "string" else value, expected[field.name])
