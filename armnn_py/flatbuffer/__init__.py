"""FlatBuffers, for every format that is one. A format describes its tables once, and is read and written by that."""

from armnn_py.flatbuffer.reading import Table
from armnn_py.flatbuffer.schema import Field, Schema
from armnn_py.flatbuffer.writing import Piece, Record, encode

__all__ = ["Field", "Piece", "Record", "Schema", "Table", "encode"]
