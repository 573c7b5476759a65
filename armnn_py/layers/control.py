"""Layers that run child networks, and the placeholder for an operation that only a plug-in knows.

The shapes of a child's inputs are hints: it is inferred and compiled for the values that reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from armnn_py.errors import GraphError
from armnn_py.forking import cached_property
from armnn_py.graph import DataType, Descriptor, INetwork, Layer, Operand, OutputSlot, Shape, State, TensorInfo
from armnn_py.graph.symbols import maximum, minimum
from armnn_py.layers.elementwise import BinaryOperation, Comparison, ComparisonOperation, ElementwiseBinary
from armnn_py.layers.shapes import is_single, require, unknown

_REMEMBERED = 64


def either(a: TensorInfo, b: TensorInfo) -> TensorInfo:
    """The type of a value that may come from both: it keeps the extents on which they agree."""
    require(a.dtype is b.dtype, f"a value is {a.dtype.value} on one path and {b.dtype.value} on the other")
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return a.with_shape(None)
    return a.with_shape([x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)])


def argument_slots(network: INetwork) -> list[OutputSlot]:
    """What a run is given: the inputs, and then the states by key."""
    states = sorted(network.layers_of(State), key=lambda layer: layer.descriptor.key)
    return [layer.output for layer in network.inputs] + [layer.output for layer in states]


def result_slots(network: INetwork) -> list[OutputSlot]:
    return [layer.inputs[0].producer for layer in network.outputs]


def result_types(network: INetwork) -> list[TensorInfo]:
    return [slot.info for slot in result_slots(network)]


def child_names(descriptor: Descriptor) -> list[str]:
    """The fields that hold its children, in their order."""
    return [each.name for each in fields(descriptor) if isinstance(getattr(descriptor, each.name), INetwork)]


def with_children(descriptor: Descriptor, change: Callable[[INetwork], INetwork]) -> Descriptor:
    return replace(descriptor, **{name: change(getattr(descriptor, name)) for name in child_names(descriptor)})


def reshaped(network: INetwork, shapes: Sequence[Shape]) -> INetwork:
    """A copy of the network whose inputs have these shapes. The other slots' are not inferred yet."""
    network = network.copy()
    for layer, shape in zip(network.inputs, shapes, strict=True):
        layer.output.info = layer.output.info.with_shape(shape)
    return network


@dataclass(frozen=True, eq=False)
class ControlFlow(Descriptor):
    def check(self) -> None:
        for child in self.children:
            require(isinstance(child, INetwork), f"{type(self).__name__} takes two networks, not {child!r}")
            require(not child.layers_of(State), "a child network cannot have state; pass it in and out as a value")

    @cached_property
    def _inferred(self) -> dict[tuple[INetwork, tuple[Shape, ...]], list[TensorInfo]]:
        """Without this, each level of nesting would multiply the work of inference."""
        return {}

    def _results(self, child: INetwork, values: Sequence[TensorInfo]) -> list[TensorInfo]:
        require(len(child.inputs) == len(values), f"a child takes {len(child.inputs)} values, not {len(values)}")
        for layer, value in zip(child.inputs, values, strict=True):
            require(layer.output.info.dtype is value.dtype, f"{layer} takes {layer.output.info}, not {value}")
        key = child, tuple(value.shape for value in values)
        if (results := self._inferred.get(key)) is None:
            try:
                fitted = reshaped(*key)
                fitted.infer_shapes()
                results = [info.with_shape(info.shape) for info in result_types(fitted)]
            except GraphError:
                # The condition may be there to keep just these shapes away from the child.
                results = [info.with_shape(unknown(info.rank)) for info in result_types(child)]
            if len(self._inferred) >= _REMEMBERED:
                self._inferred.clear()
            self._inferred[key] = results
        return results


@dataclass(frozen=True, eq=False)
class If(ControlFlow):
    """Runs one of two networks on `values`."""

    then_branch: INetwork
    else_branch: INetwork

    @property
    def children(self) -> tuple[INetwork, ...]:
        return self.then_branch, self.else_branch

    @property
    def output_count(self) -> int:
        return len(self.then_branch.outputs)

    def infer(self, condition: Operand, *values: Operand) -> Sequence[TensorInfo]:
        require(is_single(condition.shape), f"the condition must be one element, not {condition.info}")
        require(len(self.else_branch.outputs) == self.output_count, "the branches differ in their number of results")
        then, otherwise = (self._results(branch, [value.info for value in values]) for branch in self.children)
        merged = list(map(either, then, otherwise))
        return merged if condition.value is None else then if condition.value.item() else otherwise


@dataclass(frozen=True, eq=False)
class While(ControlFlow):
    """Replaces `values` by the body's results for as long as the condition's one result is true."""

    condition: INetwork
    body: INetwork
    stacked: int = 0
    """How many further results the body has. Each is stacked over the rounds, along a new first axis."""

    @property
    def children(self) -> tuple[INetwork, ...]:
        return self.condition, self.body

    @property
    def output_count(self) -> int:
        return len(self.body.outputs)

    def infer(self, *values: Operand) -> Sequence[TensorInfo]:
        """The results keep the extents that no number of rounds can change."""
        count = self.output_count - self.stacked
        require(self.stacked >= 0 and len(values) == count, f"the body gives {count} values, not {len(values)}")
        types = [value.info.with_shape(value.shape) for value in values]
        while (widened := list(map(either, types, self._results(self.body, types)))) != types:
            types = widened
        verdicts = self._results(self.condition, types)
        require(len(verdicts) == 1 and is_single(verdicts[0].shape), "the condition must give one element")
        rows, rounds = self._results(self.body, types)[count:], self.rounds(values) if self.stacked else None
        return types + [row.with_shape(None if row.shape is None else (rounds, *row.shape)) for row in rows]

    def keeps(self, index: int) -> bool:
        """Whether the body passes that value on as it is."""
        return self.body.outputs[index].inputs[0].source is self.body.inputs[index].output

    def counts(self, index: int) -> bool:
        """Whether the body adds 1 to that value."""
        step = result_slots(self.body)[index].layer
        if step.descriptor != ElementwiseBinary(BinaryOperation.ADD) or not _is_plain_integer(step.output.info):
            return False
        return step.sources[0] is self.body.inputs[index].output and _number(step.operands()[1]) == 1

    def rounds(self, values: Sequence[Operand | None]) -> int | None:
        """Their number, if the condition is that each of some counters is below its limit, and all these are known."""
        position = {each: at for at, each in enumerate(self.condition.inputs)}

        def until_false(test: Layer[Any]) -> int | None:
            if test.descriptor == ElementwiseBinary(BinaryOperation.LOGICAL_AND):
                a, b = (until_false(slot.producer.layer) for slot in test.inputs)
                return None if a is None or b is None else minimum(a, b)
            if test.descriptor != Comparison(ComparisonOperation.LESS):
                return None
            counter, limit = (position.get(slot.producer.layer) for slot in test.inputs)
            if counter is None or not self.counts(counter) or not (limit is None or self.keeps(limit)):
                return None
            start, end = _number(values[counter]), _number(test.operands()[1] if limit is None else values[limit])
            return None if start is None or end is None else maximum(0, end - start)

        return until_false(result_slots(self.condition)[0].layer)


def _number(operand: Operand | None) -> int | None:
    elements = operand.extents() if operand is not None and _is_plain_integer(operand.info) else None
    return elements[0] if elements is not None and len(elements) == 1 else None


def _is_plain_integer(info: TensorInfo) -> bool:
    return info.dtype in (DataType.INT32, DataType.INT64) and info.quantization is None


@dataclass(frozen=True)
class StandIn(Descriptor):
    """An operation that no built-in backend runs. Its results have the types stated for them."""

    outputs: int = 1
    opaque = True

    @property
    def output_count(self) -> int:
        return self.outputs

    def infer(self, *operands: Operand) -> Sequence[TensorInfo]:
        return [TensorInfo(None)] * self.outputs
