"""A .tflite file as checked records. The numbers of the fields are their positions in the schema's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import TypeVar

from armnn_py.converters.tflite.flatbuffer import DAMAGED, Table
from armnn_py.converters.tflite.schema import Options, builtin_name
from armnn_py.converters.tflite.tensors import Tensor
from armnn_py.errors import FormatError

ABSENT = -1
"""The tensor index of an optional input that is left out."""

T = TypeVar("T")


@dataclass(frozen=True)
class Operator:
    index: int
    name: str
    """A builtin's name, such as CONV_2D, or a custom operator's own."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Options
    custom_options: bytes
    table: Table

    def require_known(self) -> None:
        self.table.require_known(14, "its Operator table")
        self.options.require_known()


@dataclass(frozen=True)
class Subgraph:
    index: int
    tensors: Sequence[Tensor]
    operators: Sequence[Operator]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def state_key(self, tensor: Tensor) -> str:
        """What a variable tensor is called among the states of a network."""
        return f"{tensor.name}:{self.index}.{tensor.index}"


@dataclass(frozen=True)
class Signature:
    """An entry point: a subgraph, and names for the tensors that go in and come out."""

    subgraph: Subgraph
    inputs: dict[str, int]
    outputs: dict[str, int]


class Model:
    def __init__(self, content: bytes) -> None:
        if content[4:8] != b"TFL3":
            raise FormatError("this is not a TFLite model: it lacks the identifier TFL3")
        self._content = memoryview(content)
        self._root = Table(content)
        self._operator_names = list(map(_operator_name, self._root.tables(1)))
        self._buffers = list(map(self._buffer, self._root.tables(4)))
        self.subgraphs = [self._subgraph(*each) for each in enumerate(self._root.tables(2))]
        if not self.subgraphs:
            raise FormatError("the TFLite model has no subgraph")
        self.signatures = {table.text(2): self._signature(table) for table in self._root.tables(7)}

    def subgraph(self, index: int) -> Subgraph:
        return _pick(self.subgraphs, index, "subgraph")

    def resized(self, index: int, shapes: Mapping[int, tuple[int, ...]]) -> Model:
        """The model with other shapes, by tensor index, in one subgraph."""
        twin, subgraph = copy(self), self.subgraphs[index]
        tensors = [each.resized(shapes[each.index]) if each.index in shapes else each for each in subgraph.tensors]
        twin.subgraphs = [replace(each, tensors=tensors) if each is subgraph else each for each in self.subgraphs]
        return twin

    def metadata(self, name: str) -> bytes | None:
        entries = {table.text(0): table.scalar(1, "I") for table in self._root.tables(6)}
        return bytes(_pick(self._buffers, entries[name], "buffer") or b"") if name in entries else None

    def _buffer(self, table: Table) -> memoryview | None:
        table.require_known(3, "a Buffer table")
        start, size = table.span(0)
        return self._content[start : start + size] if size else self._appended(table, 1)

    def _appended(self, table: Table, field: int) -> memoryview | None:
        """The bytes that a large model keeps after the flatbuffer. An offset of 1 is the writer's placeholder."""
        start, size = table.scalar(field, "Q"), table.scalar(field + 1, "Q")
        if start <= 1 or not size:
            return None
        if start + size > len(self._content):
            raise FormatError(f"{DAMAGED}: {size} bytes at offset {start} run past its {len(self._content)} bytes")
        return self._content[start : start + size]

    def _subgraph(self, index: int, table: Table) -> Subgraph:
        tensors: list[Tensor] = []
        for tensor in table.tables(0):
            buffer = tensor.scalar(2, "I")
            data = _pick(self._buffers, buffer, "buffer") if buffer else None
            tensors.append(Tensor(tensor, len(tensors), data, tensors))
        operators = [self._operator(*each) for each in enumerate(table.tables(3))]
        subgraph = Subgraph(index, tensors, operators, table.integers(1), table.integers(2))
        mentioned = {*subgraph.inputs, *subgraph.outputs}
        for operator in operators:
            mentioned.update(set(operator.inputs) - {ABSENT}, operator.outputs, operator.intermediates)
        for mention in mentioned:
            _pick(tensors, mention, "tensor")
        return subgraph

    def _operator(self, index: int, table: Table) -> Operator:
        union, field = ("BuiltinOptions2", 11) if table.scalar(11, "B") else ("BuiltinOptions", 3)
        return Operator(
            index,
            name=_pick(self._operator_names, table.scalar(0, "I"), "operator code"),
            inputs=table.integers(1),
            outputs=table.integers(2),
            intermediates=table.integers(8),
            options=Options(union, table.scalar(field, "B"), table.table(field + 1)),
            custom_options=bytes(self._appended(table, 9) or table.blob(5)),
            table=table,
        )

    def _signature(self, table: Table) -> Signature:
        subgraph = self.subgraph(table.scalar(4, "I"))
        inputs, outputs = (
            {entry.text(0): _pick(subgraph.tensors, entry.scalar(1, "I"), "tensor").index for entry in entries}
            for entries in (table.tables(0), table.tables(1))
        )
        return Signature(subgraph, inputs, outputs)


def _pick(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise FormatError(f"the TFLite model refers to {what} {index}, but there are {len(items)}")
    return items[index]


def _operator_name(code: Table) -> str:
    code.require_known(4, "an OperatorCode table")
    # Old files set only the 8-bit field, and new ones cap it at 127.
    name = builtin_name(max(code.scalar(0, "b"), code.scalar(3, "i")))
    return code.text(1) or name if name == "CUSTOM" else name
