"""Checks one subgraph's records and converts its operations in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.conversion_data import ConversionData, array_of, bytes_at
from armnn_py.converters.nnapi import operations  # noqa: F401  (fills CONVERTERS)
from armnn_py.converters.nnapi.codes import OperandLifeTime, OperandType
from armnn_py.converters.nnapi.model import Operand, Operation, Subgraph
from armnn_py.converters.nnapi.node import CONVERTERS, NnapiOperation
from armnn_py.errors import Error, FormatError, LimitError, UnsupportedError, restated
from armnn_py.graph import Array, INetwork, Origin, OutputSlot, TensorInfo, format_shape
from armnn_py.graph.statements import contradict


class SubgraphConversion:
    """Faults in the records raise `FormatError`. An operation that fails is noted, and a `StandIn` takes its place."""

    def __init__(
        self, subgraph: Subgraph, number: int, data: ConversionData, network_for: Callable[[int], INetwork]
    ) -> None:
        """`number` is 0 for the main subgraph, and 1 more than its index for a referenced one."""
        self.data = data
        self.failures: dict[int, Error] = {}
        """By the index of the operation."""
        self._subgraph = subgraph
        self._number = number
        self._network_for = network_for
        self._types: dict[int, TensorInfo] = {}
        self._values: dict[int, Array] = {}
        for index, operand in enumerate(subgraph.operands):
            with restated(f"operand {index}", raised=FormatError):
                self._read_operand(index, operand)
        self._check_flow()

        for position, index in enumerate(subgraph.input_indexes):
            self._define(index, data.network.add_input(self._types[index], f"input_{position}"))
        for index, operation in enumerate(subgraph.operations):
            self._convert_or_stand_in(index, operation)
        for index in subgraph.output_indexes:
            data.network.add_output(data.output_slot_for_operand.get(index) or self._slot(index))

    @property
    def network(self) -> INetwork:
        """Raises one error that lists every operation that failed."""
        if self.failures:
            kinds = set(map(type, self.failures.values()))
            gravest = next((kind for kind in (FormatError, LimitError) if kind in kinds), UnsupportedError)
            raise gravest("\n".join(map(str, self.failures.values())))
        return self.data.network

    def _read_operand(self, index: int, operand: Operand) -> None:
        if not isinstance(operand.type, OperandType) or not isinstance(operand.lifetime, OperandLifeTime):
            raise FormatError("its type must be an OperandType, and its lifetime an OperandLifeTime")
        if operand.is_absent or operand.lifetime is OperandLifeTime.SUBGRAPH:
            return
        self._types[index], where = operand.info, operand.location
        if operand.lifetime is OperandLifeTime.CONSTANT_REFERENCE:
            self._values[index] = self.data.read_array(where.pool_index, where.offset, where.length, operand.info)
        elif operand.lifetime is OperandLifeTime.CONSTANT_COPY:
            stored = bytes_at(memoryview(self._subgraph.operand_values), where.offset, where.length, "operandValues")
            self._values[index] = array_of(stored, operand.info)

    def _check_flow(self) -> None:
        """Every operand that is read has been written before, and only once."""
        subgraph, written = self._subgraph, set(self._values)

        def check(reader: str, reads: Sequence[int] = (), writes: Sequence[int] = (), optional: bool = False) -> None:
            for index in (*reads, *writes):
                if index not in range(len(subgraph.operands)):
                    raise FormatError(f"{reader} refers to operand {index}, but there are {len(subgraph.operands)}")
                if index not in self._types and (index in writes or not optional):
                    raise FormatError(f"{reader} needs operand {index}, which has no value")
            if unwritten := (set(reads) & self._types.keys()) - written:
                raise FormatError(f"{reader} reads operand {min(unwritten)} before anything writes it")
            for index in writes:
                if index in written:
                    raise FormatError(f"{reader} writes operand {index}, which already has a value")
                written.add(index)

        check("the list of inputs", writes=subgraph.input_indexes)
        for index, operation in enumerate(subgraph.operations):
            check(f"operation '{operation.name}:{index}'", operation.inputs, operation.outputs, optional=True)
        check("the list of outputs", reads=subgraph.output_indexes)

    def _convert_or_stand_in(self, index: int, operation: Operation) -> None:
        scope = f"{operation.name}:{index}", Origin(operation.name, self._number, operator=index)
        declared = [self._types[output] for output in operation.outputs]
        try:
            with self.data.converting(*scope):
                results = self._convert(operation, declared)
        except Error as error:
            self.failures[index] = error
            # It reads the inputs, so that the operations before it are still judged as they would run.
            sources = [self._slot(each) for each in operation.inputs if each in self._types]
            with self.data.converting(*scope):
                results = self.data.add_layer(layers.StandIn(len(declared)), *sources, output=declared).outputs
        for output, slot in zip(operation.outputs, results, strict=True):
            self._define(output, slot)

    def _convert(self, operation: Operation, declared: Sequence[TensorInfo]) -> Sequence[OutputSlot]:
        if operation.type not in CONVERTERS:
            raise UnsupportedError("it has no converter")
        converter = CONVERTERS[operation.type]
        if len(operation.inputs) not in converter.input_counts or not declared:
            raise FormatError(f"no form of it has {len(operation.inputs)} inputs and {len(declared)} outputs")
        operands = [self._subgraph.operands[index] for index in operation.inputs]
        node = NnapiOperation(self.data, operation.name, operation, operands, declared, self._slot, self._network_for)
        converted = converter.function(node)
        results = [converted] if isinstance(converted, Tensor) else converted
        if len(results) != len(declared):
            raise FormatError(f"it gives {len(results)} outputs, not {len(declared)}")
        return [self._as_declared(*pair) for pair in zip(results, operation.outputs, strict=True)]

    def _as_declared(self, result: Tensor, index: int) -> OutputSlot:
        declared = self._types[index]
        if contradict(result.info.shape, declared.shape):
            shapes = format_shape(result.info.shape), format_shape(declared.shape)
            raise FormatError(f"it gives shape {shapes[0]}, but operand {index} is declared as {shapes[1]}")
        return result.converted(declared).slot

    def _slot(self, index: int) -> OutputSlot:
        """The slot of an operand. A constant is added when it is first read."""
        if index in self._values and index not in self.data.output_slot_for_operand:
            self._define(
                index, self.data.network.add_constant(self._values[index], self._types[index], f"operand_{index}")
            )
        return self.data.slot_for(index)

    def _define(self, index: int, slot: OutputSlot) -> None:
        self.data.define(index, slot, Origin(f"operand_{index}", self._number, tensor=index))
