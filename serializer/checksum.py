"""The checksum of a whole file. It lies in bytes that no table points to, which FlatBuffers readers never look at.

A note behind the file identifier says where the checksum is, so that a file that has lost its end is known for that.
"""

from __future__ import annotations

import struct
import zlib

from armnn_py.errors import FormatError
from armnn_py.flatbuffer import Piece

_MARK = b"CRC-32 after"
_START = struct.Struct("<I4s")
"""The root table's offset and the file identifier."""
_NOTE = struct.Struct("<12sI")
"""The mark, and the number of bytes before the checksum. Its 16 bytes keep the weights aligned."""
_CHECKSUM = struct.Struct("<I")


def with_note(pieces: list[Piece]) -> list[Piece]:
    """Moves all tables back to make room. Only the root's offset counts from the start of the file."""
    tables, *blocks = pieces
    root, identifier = _START.unpack_from(tables)
    note = _NOTE.pack(_MARK, _NOTE.size + sum(map(len, pieces)))
    return [_START.pack(root + _NOTE.size, identifier) + note + tables[_START.size :], *blocks]


def with_checksum(noted: list[Piece]) -> list[Piece]:
    checksum = 0
    for piece in noted:
        checksum = zlib.crc32(piece, checksum)
    return [*noted, _CHECKSUM.pack(checksum)]


def verify(content: bytes) -> None:
    """Passes a file that has no note, such as one that Arm NN wrote."""
    if not content.startswith(_MARK, _START.size):
        return
    try:
        _, length = _NOTE.unpack_from(content, _START.size)
        (checksum,) = _CHECKSUM.unpack_from(content, length)
    except struct.error:
        raise FormatError("the .armnn file is truncated or damaged: it ends before its checksum") from None
    if zlib.crc32(memoryview(content)[:length]) != checksum:
        raise FormatError("the .armnn file is damaged: its weights or tables do not match their checksum")
