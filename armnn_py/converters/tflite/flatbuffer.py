"""Reads the tables of a flatbuffer. The generated accessors take ten times as long, and check nothing."""

from __future__ import annotations

import struct

import numpy as np

from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Array

DAMAGED = "the TFLite file is truncated or damaged"


class Table:
    """A table, whose fields go by their position in the schema. A vector that is absent reads as empty."""

    __slots__ = ("_offsets", "content", "position")

    def __init__(self, content: bytes, reference: int = 0) -> None:
        """The table that the offset at `reference` points to."""
        self.content = content
        self.position: int = reference + self._unpack("<I", reference)[0]
        vtable = self.position - self._unpack("<i", self.position)[0]
        self._offsets = self._unpack(f"<{self._unpack('<H', vtable)[0] // 2}H", vtable)[2:]

    def has(self, field: int) -> bool:
        return bool(self._locate(field))

    def require_known(self, known: int, what: str) -> None:
        """Refuses any field beyond the first `known`. The schema grows only at the ends of its tables."""
        for field in range(known, len(self._offsets)):
            if self._offsets[field]:
                raise UnsupportedError(f"field {field} of {what} is newer than this reader, and may change the results")

    def scalar(self, field: int, code: str) -> int:
        """An integer with that `struct` code, whose default is 0."""
        at = self._locate(field)
        return self._unpack("<" + code, at)[0] if at else 0

    def table(self, field: int) -> Table | None:
        at = self._locate(field)
        return Table(self.content, at) if at else None

    def tables(self, field: int) -> list[Table]:
        start, count = self.span(field, 4)
        return [Table(self.content, at) for at in range(start, start + 4 * count, 4)]

    def integers(self, field: int) -> tuple[int, ...]:
        start, count = self.span(field, 4)
        return self._unpack(f"<{count}i", start)

    def array(self, field: int, dtype: str) -> Array:
        start, count = self.span(field, np.dtype(dtype).itemsize)
        return np.frombuffer(self.content, dtype, count, start)

    def blob(self, field: int) -> bytes:
        start, count = self.span(field)
        return self.content[start : start + count]

    def text(self, field: int) -> str:
        return self.blob(field).decode(errors="replace")

    def span(self, field: int, item_size: int = 1) -> tuple[int, int]:
        """Where a vector's items start, and their number."""
        at = self._locate(field)
        if not at:
            return 0, 0
        at += self._unpack("<I", at)[0]
        (count,) = self._unpack("<I", at)
        if at + 4 + count * item_size > len(self.content):
            raise FormatError(f"{DAMAGED}: a vector at byte {at} runs past the end")
        return at + 4, count

    def _locate(self, field: int) -> int:
        """0 for a field that is absent."""
        offset: int = self._offsets[field] if field < len(self._offsets) else 0
        return offset and self.position + offset

    def _unpack(self, layout: str, at: int) -> tuple[int, ...]:
        try:
            if at >= 0:
                return struct.unpack_from(layout, self.content, at)
        except struct.error:
            pass
        raise FormatError(f"{DAMAGED}: it refers to byte {at} of {len(self.content)}")
