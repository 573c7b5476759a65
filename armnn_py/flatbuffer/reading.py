"""Reads a table's fields as they are asked for. Unlike generated accessors, it checks every position."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.flatbuffer.schema import Field, Schema

_OFFSET, _SIGNED_OFFSET, _SIZE, _TAG = map(struct.Struct, ("<I", "<i", "<H", "<B"))


class Table(Mapping[str, Any]):
    """A table's fields by name. An enum is its member's name, and a vector or a struct a tuple.

    An absent number has its default, an absent vector or string is empty, and anything else that is absent is None.
    """

    __slots__ = ("_content", "_fields", "_offsets", "_schema", "kind", "position")

    def __init__(self, schema: Schema, content: bytes, kind: str | None = None, reference: int = 0) -> None:
        """The root table, or the table of that kind that the offset at `reference` points to."""
        self._schema, self._content = schema, content
        self.kind = kind or schema.root
        """The table's name in the schema. A union's member that the schema lacks has a number, and no fields."""
        self._fields = schema.tables.get(self.kind, {})
        self.position: int = reference + self._unpack(_OFFSET, reference)[0]
        vtable = self.position - self._unpack(_SIGNED_OFFSET, self.position)[0]
        self._offsets = self._unpack(_run_of(self._unpack(_SIZE, vtable)[0] // 2, "H"), vtable)[2:]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, name: str) -> Any:
        field = self._fields[name]
        if not (at := self._locate(field.slot)):
            return () if field.is_vector else "" if field.type == "string" else field.default
        if field.is_vector:
            return self._vector(field, at)
        if field.type == "string":
            start, count = self._span(at, 1)
            return self._content[start : start + count].decode(errors="replace")
        if field.type in self._schema.unions:
            return self._union_member(field, self._unpack(_TAG, at)[0])
        if not field.codes:
            return Table(self._schema, self._content, field.type, at)
        numbers = self._unpack(_run_of(1, field.codes), at)
        if field.type in self._schema.enums:
            return self._enum_member(field, numbers[0])
        return numbers if len(numbers) > 1 else numbers[0]

    def array(self, name: str) -> NDArray[Any]:
        """A vector of numbers as a view of the file."""
        field = self._fields[name]
        dtype = np.dtype("<" + field.codes)
        start, count = self._span(at, dtype.itemsize) if (at := self._locate(field.slot)) else (0, 0)
        return np.frombuffer(self._content, dtype, count, start)

    def locate(self, name: str) -> int:
        """Where the field lies in the file, or 0 if it is absent."""
        return self._locate(self._fields[name].slot)

    def require_known(self, what: str) -> None:
        """Refuses any field beyond those of the schema, which grows only at the ends of its tables."""
        for slot in range(self._schema.slot_counts.get(self.kind, 0), len(self._offsets)):
            if self._offsets[slot]:
                raise UnsupportedError(f"field {slot} of {what} is newer than this reader, and may change the results")

    def _vector(self, field: Field, at: int) -> tuple[Any, ...]:
        start, count = self._span(at, _run_of(1, field.codes or "I").size)
        if field.codes:
            return self._unpack(_run_of(count, field.codes), start)
        return tuple([Table(self._schema, self._content, field.type, at) for at in range(start, start + 4 * count, 4)])

    def _union_member(self, field: Field, tag: int) -> Table | None:
        kind = self._schema.unions[field.type].get(tag) or f"{field.type} number {tag}"
        at = self._locate(field.slot + 1)
        return Table(self._schema, self._content, kind, at) if tag and at else None

    def _enum_member(self, field: Field, number: int) -> str:
        members = self._schema.enums[field.type]
        if number >= len(members):
            raise FormatError(
                f"the {self._schema.name} file is damaged, or newer than this reader: "
                f"there is no {field.type} number {number}"
            )
        return members[number]

    def _span(self, at: int, item_size: int) -> tuple[int, int]:
        """Where a vector's items start, and their number."""
        at += self._unpack(_OFFSET, at)[0]
        (count,) = self._unpack(_OFFSET, at)
        if at + 4 + count * item_size > len(self._content):
            raise self._schema.damaged(f"a vector at byte {at} runs past the end")
        return at + 4, count

    def _locate(self, slot: int) -> int:
        """0 for a field that is absent."""
        offset: int = self._offsets[slot] if slot < len(self._offsets) else 0
        return offset and self.position + offset

    def _unpack(self, layout: struct.Struct, at: int) -> tuple[Any, ...]:
        try:
            if at >= 0:
                return layout.unpack_from(self._content, at)
        except struct.error:
            pass
        raise self._schema.damaged(f"it refers to byte {at} of {len(self._content)}")


@lru_cache(1024)
def _run_of(count: int, codes: str) -> struct.Struct:
    return struct.Struct(f"<{count}{codes}")
