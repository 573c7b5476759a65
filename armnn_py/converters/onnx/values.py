"""Tensors under construction, with NumPy's operators, so that a converter reads as its operator's formula."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref import evaluate, overflows_float16
from armnn_py.backends.cpu_ref.kernel import FUNCTIONS
from armnn_py.converters.building import length_of, rank_of
from armnn_py.converters.conversion_data import ConversionData
from armnn_py.errors import ExecutionError
from armnn_py.graph import Array, DataType, Descriptor, INetwork, Layer, OutputSlot, Quantization, TensorInfo
from armnn_py.layers import BinaryOperation, ComparisonOperation, ReduceOperation, UnaryOperation
from armnn_py.layers.shapes import check_axis

Operand: TypeAlias = "Value | Array | Sequence[int] | int | None"
"""A layer's input. Python integers become int32 constants."""
Number: TypeAlias = "Value | float"
"""One side of an arithmetic operator. A constant takes the other side's element type."""
Extent: TypeAlias = "Value | Sequence[int] | int"
"""One or more entries of a vector of extents."""

END = 2**31 - 1
"""A slice bound beyond any extent."""

_SMALL = 4096


class ValueBuilder:
    """Adds layers to one network. What depends on constants alone is computed on the spot, so converters can read it.

    The shapes of the inputs are not constants, even where the file fixes them, because `compile` can override them.
    """

    def __init__(self, outer: ValueBuilder | None = None) -> None:
        """With `outer`, it builds a child network, whose layers are named after the operation being converted."""
        self.data: ConversionData = (
            ConversionData() if outer is None else replace(outer.data, network=INetwork(), output_slot_for_operand={})
        )
        self.is_child = outer is not None
        self._shaped_by_inputs: set[OutputSlot] = set()

    def input(self, info: TensorInfo, name: str | None = None) -> Value:
        slot = self.data.network.add_input(info, name)
        self._shaped_by_inputs.add(slot)
        return Value(self, slot)

    def constant(
        self,
        value: Any,
        dtype: DataType | None = None,
        quantization: Quantization | None = None,
        name: str | None = None,
    ) -> Value:
        with np.errstate(over="ignore"):
            array = np.asarray(value) if dtype is None else np.asarray(value).astype(dtype.numpy, copy=False)
        return Value(self, self.data.network.add_constant(array, name=name, quantization=quantization))

    def layer(self, descriptor: Descriptor, *operands: Operand, output: TensorInfo | None = None) -> list[Value]:
        sources = [each.slot if isinstance(each, Value) else each for each in operands]
        layer = self.data.add_layer(descriptor, *sources, output=output)
        if not isinstance(descriptor, layers.ShapeOf) and not self._shaped_by_inputs.isdisjoint(layer.sources):
            self._shaped_by_inputs.update(layer.outputs)
        if _is_worth_folding(layer):
            # A failure may lie in a branch that never runs, so it is left for the run to report.
            with suppress(ExecutionError):
                inputs = [slot.value for slot in layer.inputs]
                if not overflows_float16(inputs, values := evaluate(layer, inputs)):
                    results = zip(layer.outputs, values, strict=True)
                    return [self.constant(value, None, slot.info.quantization, layer.name) for slot, value in results]
        return [Value(self, slot) for slot in layer.outputs]

    def add(self, descriptor: Descriptor, *operands: Operand, output: TensorInfo | None = None) -> Value:
        return self.layer(descriptor, *operands, output=output)[0]

    def shape_of(self, x: Value) -> Value:
        if x.info.is_static and x.slot not in self._shaped_by_inputs:
            return self.constant(x.info.static_shape, DataType.INT64)
        return self.add(layers.ShapeOf(DataType.INT64), x)

    def vector(self, *parts: Extent) -> Value:
        """An int64 vector of numbers, scalars and vectors, one after the other."""
        pieces = [
            (part.reshape(-1) if part.info.rank != 1 else part).cast(DataType.INT64)
            if isinstance(part, Value)
            else self.constant(np.ravel(part), DataType.INT64)
            for part in parts or [()]
        ]
        return self.concat(pieces, 0)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.add(layers.Concat(axis), *parts)

    def full(self, shape: Extent, fill: float, dtype: DataType) -> Value:
        return self.constant(fill, dtype).broadcast_to(shape)

    def arange(self, count: Value | int) -> Value:
        """0, 1, ... up to `count`, as int64."""
        limit = count.cast(DataType.INT64).reshape() if isinstance(count, Value) else np.array(count, np.int64)
        return self.add(layers.Range(), np.array(0, np.int64), limit, np.array(1, np.int64))


def _is_worth_folding(layer: Layer[Any]) -> bool:
    """Large weights stay in their smallest form, and quantized ones stay quantized."""
    sources = [source for source in layer.sources if source is not None]
    if type(layer.descriptor) not in FUNCTIONS or isinstance(layer.descriptor, layers.Dequantize):
        return False
    if any(source.value is None for source in sources):
        return False
    allowance = max(_SMALL, sum(source.info.nbytes for source in sources))
    return all(not slot.info.is_static or slot.info.nbytes <= allowance for slot in layer.outputs)


@dataclass(frozen=True, eq=False)
class Value:
    builder: ValueBuilder
    slot: OutputSlot
    narrow_type: str | None = None
    """The name of the type, such as UINT4, from which this constant was widened."""

    @property
    def info(self) -> TensorInfo:
        return self.slot.info

    @property
    def dtype(self) -> DataType:
        return self.info.dtype

    @property
    def constant(self) -> Array | None:
        return self.slot.value

    @property
    def extents(self) -> tuple[int | None, ...]:
        """What inference knows of the shape. It may choose between equivalent layers, but is not a parameter."""
        return self.info.shape or (None,) * self.rank

    @property
    def rank(self) -> int:
        return rank_of(self.slot)

    @property
    def length(self) -> int:
        return length_of(self.slot)

    def axis(self, axis: int) -> int:
        """The axis counted from the front."""
        return check_axis(axis, self.rank if axis < 0 else self.info.rank)

    @property
    def shape(self) -> Value:
        return self.builder.shape_of(self)

    def extent(self, axis: int) -> Value:
        return self.shape.take(axis)

    def apply(self, descriptor: Descriptor, *operands: Operand, output: TensorInfo | None = None) -> Value:
        return self.builder.add(descriptor, self, *operands, output=output)

    def like(self, number: Number) -> Value:
        return number if isinstance(number, Value) else self.builder.constant(number, self.dtype)

    def cast(self, dtype: DataType) -> Value:
        return self if dtype is self.dtype else self.apply(layers.Cast(dtype))

    def widened(self) -> Value:
        """In float32 or wider, for formulas of several steps."""
        return self if self.dtype is DataType.FLOAT64 else self.cast(DataType.FLOAT32)

    def narrowed(self, dtype: DataType) -> Value:
        """The result of such a formula in its operator's type. Unlike a model's own cast, it need not round."""
        return self if dtype is self.dtype else self.apply(layers.Cast(dtype, rounds=dtype is not DataType.FLOAT16))

    def unary(self, operation: UnaryOperation) -> Value:
        return self.apply(layers.ElementwiseUnary(operation))

    def binary(self, operation: BinaryOperation, other: Number) -> Value:
        return self.apply(layers.ElementwiseBinary(operation), self.like(other))

    def compare(self, operation: ComparisonOperation, other: Number) -> Value:
        return self.apply(layers.Comparison(operation), self.like(other))

    def __add__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.ADD, other)

    def __sub__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.SUB, other)

    def __rsub__(self, other: Number) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.MUL, other)

    def __truediv__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.DIV, other)

    def __rtruediv__(self, other: Number) -> Value:
        return self.like(other) / self

    def __floordiv__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.FLOOR_DIV, other)

    def __mod__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.FLOOR_MOD, other)

    def __pow__(self, other: Number) -> Value:
        return self.binary(BinaryOperation.POWER, other)

    def __neg__(self) -> Value:
        return self.unary(UnaryOperation.NEG)

    def __abs__(self) -> Value:
        return self.unary(UnaryOperation.ABS)

    def __lt__(self, other: Number) -> Value:
        return self.compare(ComparisonOperation.LESS, other)

    def __le__(self, other: Number) -> Value:
        return self.compare(ComparisonOperation.LESS_OR_EQUAL, other)

    def __gt__(self, other: Number) -> Value:
        return self.compare(ComparisonOperation.GREATER, other)

    def __ge__(self, other: Number) -> Value:
        return self.compare(ComparisonOperation.GREATER_OR_EQUAL, other)

    def __and__(self, other: Value) -> Value:
        return self.binary(BinaryOperation.LOGICAL_AND, other)

    def __or__(self, other: Value) -> Value:
        return self.binary(BinaryOperation.LOGICAL_OR, other)

    def equals(self, other: Number) -> Value:
        return self.compare(ComparisonOperation.EQUAL, other)

    def maximum(self, other: Number) -> Value:
        return self.binary(BinaryOperation.MAXIMUM, other)

    def minimum(self, other: Number) -> Value:
        return self.binary(BinaryOperation.MINIMUM, other)

    def clip(self, low: Number, high: Number) -> Value:
        return self.maximum(low).minimum(high)

    def floor(self) -> Value:
        return self.unary(UnaryOperation.FLOOR)

    def ceil(self) -> Value:
        return self.unary(UnaryOperation.CEIL)

    def exp(self) -> Value:
        return self.unary(UnaryOperation.EXP)

    def log(self) -> Value:
        return self.unary(UnaryOperation.LOG)

    def sqrt(self) -> Value:
        return self.unary(UnaryOperation.SQRT)

    def is_infinite(self) -> Value:
        return abs(self).equals(math.inf)

    def where(self, condition: Value, otherwise: Number) -> Value:
        """This value where the condition holds."""
        return condition.apply(layers.Select(), self, self.like(otherwise))

    def unless(self, condition: Value, instead: Number) -> Value:
        return self.like(instead).where(condition, self)

    def reduce(self, operation: ReduceOperation, axes: Operand = None, keep_dims: bool = False) -> Value:
        return self.apply(layers.Reduce(operation, keep_dims), [axes] if isinstance(axes, int) else axes)

    def sum(self, axes: Operand = None, keep_dims: bool = False) -> Value:
        return self.reduce(ReduceOperation.SUM, axes, keep_dims)

    def product(self) -> Value:
        return self.reduce(ReduceOperation.PROD)

    def reshape(self, *extents: Extent) -> Value:
        return self.apply(layers.Reshape(), self.builder.vector(*extents))

    def reshape_from(self, axis: int, *extents: Extent) -> Value:
        """Keeps the axes before `axis`, and gives the rest these extents."""
        if extents == (-1,) and not (self.info.shape and all(self.info.shape)):
            # In a tensor that may be empty, "whatever is left" has no value.
            return self.reshape(self.shape[:axis], self.shape[axis:].product())
        return self.apply(layers.Reshape(copy_zeros=True), self.builder.vector([0] * axis, *extents))

    def unsqueeze(self, *axes: int) -> Value:
        return self.apply(layers.ExpandDims(), axes) if axes else self

    def squeeze(self, *axes: int) -> Value:
        return self.apply(layers.Squeeze(), axes)

    def along(self, axis: int, rank: int) -> Value:
        """A vector, shaped to broadcast along that axis of a tensor of that rank."""
        return self.unsqueeze(*range(1, rank - axis))

    def transpose(self, *order: int) -> Value:
        return self if order == tuple(range(len(order))) else self.apply(layers.Transpose(), order)

    def moveaxis(self, source: int, destination: int) -> Value:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.transpose(*order)

    def broadcast_to(self, *extents: Extent) -> Value:
        return self.apply(layers.BroadcastTo(), self.builder.vector(*extents))

    def reversed(self, *axes: int) -> Value:
        return self.apply(layers.Reverse(), axes)

    def take(self, indices: Operand, axis: int = 0) -> Value:
        return self.apply(layers.Gather(axis), indices)

    def __getitem__(self, index: slice | tuple[slice, ...]) -> Value:
        """Forward slices of the leading axes. A bound may be a `Value`."""
        spans = index if isinstance(index, tuple) else (index,)
        begin = self.builder.vector(*(0 if span.start is None else span.start for span in spans))
        end = self.builder.vector(*(END if span.stop is None else span.stop for span in spans))
        return self.apply(layers.StridedSlice(), begin, end, [span.step or 1 for span in spans])

    def pad(
        self, before: Extent, after: Extent, descriptor: layers.Pad | None = None, fill: Value | None = None
    ) -> Value:
        paddings = self.builder.add(layers.Stack(1), self.builder.vector(before), self.builder.vector(after))
        return self.apply(descriptor or layers.Pad(), paddings, fill)
