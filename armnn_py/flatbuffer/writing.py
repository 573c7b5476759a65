"""Writes records as a schema says. Weights are never copied on the way."""

from __future__ import annotations

import struct
from collections.abc import Hashable
from typing import Any, TypeAlias

import flatbuffers
import numpy as np
from numpy.typing import NDArray

from armnn_py.errors import UnsupportedError
from armnn_py.flatbuffer.schema import Field, Schema

Record: TypeAlias = dict[str, Any]
"""A table's fields by name. An enum is its member's name, a union (member, record), and an absent field None."""
Piece: TypeAlias = bytes | bytearray | memoryview

_LARGEST_FILE = 2**31 - 1
_BLOCK_ALIGNMENT = 16
_WORD = 4


def encode(schema: Schema, root: Record) -> list[Piece]:
    """The file in pieces: first all tables, then each vector that was given as an array, as a view of that array."""
    encoder = _Encoder(schema)
    offset = encoder.table(schema.root, root)
    if encoder.builder.Offset() + encoder.blocks_size > _LARGEST_FILE - 2 * _BLOCK_ALIGNMENT:
        raise UnsupportedError("the network does not fit the 2 GiB that a FlatBuffer can hold")
    encoder.builder.Finish(offset, schema.identifier)
    return [encoder.builder.Output(), *encoder.blocks]


class _Encoder:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._tags = {
            (union, member): tag for union, members in schema.unions.items() for tag, member in members.items()
        }
        self.builder = flatbuffers.Builder(1 << 16)
        self.builder.Prep(_BLOCK_ALIGNMENT, 0)
        self.blocks: list[Piece] = []
        self.blocks_size = 0
        self._written: dict[Hashable, int] = {}

    def table(self, name: str, record: Record) -> int:
        """A record that appears twice is written once."""
        if id(record) not in self._written:
            self._written[id(record)] = self._new_table(name, record)
        return self._written[id(record)]

    def _new_table(self, name: str, record: Record) -> int:
        builder, fields = self.builder, self._schema.tables[name].values()
        given = [(field, record[field.name]) for field in fields if _is_stored(field, record.get(field.name))]
        offsets = [self._offset(field, value) for field, value in given]
        builder.StartObject(given[-1][0].slot + 2 if given else 0)
        for (field, value), offset in zip(given, offsets, strict=True):
            if field.type in self._schema.unions:
                builder.PrependUint8Slot(field.slot, self._tags[field.type, value[0]], 0)
                builder.PrependUOffsetTRelativeSlot(field.slot + 1, offset, None)
            elif offset is not None:
                builder.PrependUOffsetTRelativeSlot(field.slot, offset, None)
            else:
                self._numbers(field, value)
        return int(builder.EndObject())

    def _numbers(self, field: Field, value: Any) -> None:
        """Writes a number, an enum or a struct into its table."""
        if field.type in self._schema.enums:
            value = self._schema.enums[field.type].index(value)
        packed = struct.pack("<" + field.codes, *(value if len(field.codes) > 1 else [value]))
        self.builder.Prep(struct.calcsize(field.codes[0]), len(packed))
        self.builder.Pad(len(packed))
        start = self.builder.Head()
        self.builder.Bytes[start : start + len(packed)] = packed
        self.builder.Slot(field.slot)

    def _offset(self, field: Field, value: Any) -> int | None:
        """Writes what a field points to. None for a field that is stored in its table."""
        if field.is_vector:
            return self._vector(field, value)
        if field.type in self._schema.unions:
            return self.table(*value)
        if field.type == "string":
            return int(self.builder.CreateString(value, errors="replace"))
        return None if field.codes else self.table(field.type, value)

    def _vector(self, field: Field, values: Any) -> int:
        if isinstance(values, np.ndarray):
            return self._block(values)
        if field.codes:
            return int(self.builder.CreateNumpyVector(np.array(values, "<" + field.codes)))
        offsets = [self.table(field.type, record) for record in values]
        self.builder.StartVector(_WORD, len(offsets), _WORD)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def _block(self, values: NDArray[Any]) -> int:
        """The builder counts offsets back from its end, so a vector that follows its output has a negative one."""
        key = (values.ctypes.data if values.size else 0, values.size, values.itemsize)
        if key not in self._written:
            header = bytes(-(self.blocks_size + _WORD) % _BLOCK_ALIGNMENT) + struct.pack("<I", values.size)
            self._written[key] = -(self.blocks_size + len(header) - _WORD)
            self.blocks += [header, values.view(np.uint8).data]
            self.blocks_size += len(header) + values.nbytes
        return self._written[key]


def _is_stored(field: Field, value: Any) -> bool:
    return value is not None and (field.default is None or value != field.default)
