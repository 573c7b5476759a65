"""Folds the arithmetic of small tensors whose elements are expressions in a call's extents."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref import can_evaluate, evaluate
from armnn_py.graph import Array, DataType, InputSlot, Layer, OutputSlot, TensorInfo, is_a
from armnn_py.graph.symbols import equal, example, is_symbolic, maximum, minimum
from armnn_py.graph.traits import MovesData
from armnn_py.layers import BinaryOperation, ComparisonOperation, ReduceOperation, UnaryOperation
from armnn_py.layers.elementwise import UNCLAMPED
from armnn_py.optimizer.passes.editing import add_for
from armnn_py.optimizer.passes.ratios import NoFormulaError, Ratio

_SMALL, _LONGEST_SHAPE = 64, 8
"""In elements."""
_DEEPEST_FLOATS = 8
"""How many float layers may lie between extents and the whole number that they become."""
_ENDLESS = 2**30
"""A bound this large is there to mean that there is none."""
_WHOLE = DataType.INT32, DataType.INT64


def fold_shape_arithmetic(layer: Layer[Any]) -> bool:
    """A layer that works out a few integers from known shapes becomes their formulas."""
    try:
        if is_a(layer, layers.Range) and layer.output.info.dtype.is_float:
            return _count_in_integers(layer)
        if not layer.inputs or not layer.outputs or not all(_is_foldable(slot) for slot in layer.outputs):
            return False
        results = _results(layer, _DEEPEST_FLOATS)
    except NoFormulaError:
        return False
    for slot, elements in zip(layer.outputs, results, strict=True):
        if slot.use_count:
            constant = layer.network.add_constant(elements, slot.info)
            constant.layer.absorb(layer)
            slot.replace_uses_with(constant)
    return True


def _count_in_integers(layer: Layer[layers.Range]) -> bool:
    """A float Range between whole numbers becomes an integer one, whose length inference can tell."""
    if layer.output.info.is_known:
        return False
    bounds = [_elements(slot, _DEEPEST_FLOATS).item() for slot in layer.inputs]
    if not all(isinstance(bound, Ratio) and bound.is_whole for bound in bounds):
        return False
    whole = TensorInfo((), DataType.INT64)
    counted = add_for(layer, layers.Range(), *(layer.network.add_constant(each.numerator, whole) for each in bounds))
    layer.output.replace_uses_with(add_for(layer, layers.Cast(layer.output.info.dtype), counted))
    return True


def _is_small(info: TensorInfo) -> bool:
    return info.is_static and info.size <= _SMALL and info.quantization is None


def is_short_list(info: TensorInfo) -> bool:
    return _is_small(info) and info.dtype in _WHOLE


def works_out_integers(layer: Layer[Any], depth: int = _DEEPEST_FLOATS) -> bool:
    """Whether it is likely to fold, once the few integers from which it starts have formulas."""
    moved = _moved_inputs(layer)
    if moved is None and (type(layer.descriptor) not in _RULES or is_a(layer, layers.Comparison)):
        return False

    def is_fit(slot: InputSlot) -> bool:
        if slot.source is None or slot.formulas is not None:
            return True
        if slot not in (moved or layer.data_inputs) or not _is_small(slot.info) or slot.info.size > _LONGEST_SHAPE:
            return False
        if slot.info.dtype.is_float:
            return depth > 0 and works_out_integers(slot.source.layer, depth - 1)
        return slot.info.dtype in _WHOLE

    return all(_is_small(slot.info) for slot in layer.outputs) and all(map(is_fit, layer.inputs))


def _is_foldable(slot: OutputSlot) -> bool:
    """A truth has no formula. It costs a guard, which only a shape or a branch is worth."""
    if not _is_small(slot.info):
        return False
    is_test = slot.info.dtype is DataType.BOOL and isinstance(slot.layer.descriptor, layers.Comparison | layers.Cast)
    return slot.info.dtype in _WHOLE or (is_test and _steers(slot))


def _steers(slot: OutputSlot) -> bool:
    """Whether it leads, through scalars and short lists, to a layer's parameter or to a condition."""
    pending, seen = [slot], {slot}
    while pending:
        for use in pending.pop().consumers:
            layer = use.layer
            is_parameter = use.index >= len(layer.data_inputs) and use.info.dtype.is_integer
            if is_parameter or layer.descriptor.children or is_a(layer, layers.Range):
                return True
            # These have not been inferred for this call yet, so only their ranks can be trusted.
            following = [each for each in layer.outputs if each not in seen and (each.info.rank or 0) <= 1]
            seen.update(following)
            pending += following
    return False


def _elements(slot: InputSlot, depth: int) -> Array:
    """As objects: numbers and expressions, or `Ratio`s for floats, which are worked out only on demand."""
    source, info = slot.producer, slot.info
    if not _is_small(info) or info.dtype.numpy.kind == "c":
        raise NoFormulaError
    if (known := source.formulas) is not None:
        return _each(Ratio.of, known) if info.dtype.is_float else known.astype(object)
    if not (info.dtype.is_float and depth and source.layer.descriptor.computes):
        raise NoFormulaError
    return _results(source.layer, depth - 1)[source.index]


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _results(layer: Layer[Any], depth: int) -> Sequence[Array]:
    if is_a(layer, layers.ShapeOf):
        if not layer.inputs[0].info.is_known:
            raise NoFormulaError
        result = np.array(layer.inputs[0].info.static_shape, object)
    elif (moved := _moved_inputs(layer)) is not None:
        return _rearranged(layer, moved, depth)
    elif (rule := _RULES.get(type(layer.descriptor))) is not None:
        result = rule(layer, *(_elements(slot, depth) for slot in layer.data_inputs))
    else:
        raise NoFormulaError
    if (dtype := layer.output.info.dtype).is_integer:
        low, high = dtype.limits
        if not all(low <= each <= high for each in result.flat):
            raise NoFormulaError
    return [result]


def _moved_inputs(layer: Layer[Any]) -> Sequence[InputSlot] | None:
    """Those that supply the elements of the results, if the layer computes none."""
    if is_a(layer, layers.Select):
        return layer.inputs[1:]
    if is_a(layer, layers.ScatterNd) and layer.descriptor.function is layers.ScatterFunction.UPDATE:
        return layer.inputs[::2]
    moves = layer.trait(MovesData)
    return layer.data_inputs if moves and not moves.fills and can_evaluate(layer) else None


def _rearranged(layer: Layer[Any], moved: Sequence[InputSlot], depth: int) -> list[Array]:
    """CpuRef moves a ticket in the place of each element."""
    table: list[Any] = []
    operands: list[Array | None] = []
    for slot in layer.inputs:
        if slot in moved and slot.info.dtype is layer.outputs[0].info.dtype:
            elements = _elements(slot, depth)
            tickets = np.arange(len(table), len(table) + elements.size, dtype=slot.info.dtype.numpy)
            operands.append(tickets.reshape(elements.shape))
            table += elements.flat
        elif slot.source is None or (slot.value is not None and slot not in moved):
            operands.append(slot.value)
        else:
            raise NoFormulaError
    return [_each(lambda ticket: table[int(ticket)], result) for result in evaluate(layer, operands)]


def _extreme(at_once: Callable[[int, int], int], by_formula: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def extreme(a: int, b: int) -> int:
        is_endless = any(not is_symbolic(each) and abs(example(each)) >= _ENDLESS for each in (a, b))
        return at_once(a, b) if is_endless else by_formula(a, b)

    return extreme


def _floor_divided(a: int, b: int) -> int:
    if equal(b, 0):
        raise NoFormulaError
    return a // b


def _truncated(a: int, b: int) -> int:
    return _floor_divided(a, b) if (a >= 0) == (b >= 0) else -_floor_divided(-a, b)


def _power(a: int, b: int) -> int:
    if is_symbolic(b) or not 0 <= b <= 4:
        raise NoFormulaError
    return math.prod([a] * b)


_BINARY: dict[BinaryOperation, Callable[[int, int], int]] = {
    BinaryOperation.ADD: operator.add,
    BinaryOperation.SUB: operator.sub,
    BinaryOperation.MUL: operator.mul,
    BinaryOperation.DIV: _truncated,
    BinaryOperation.FLOOR_DIV: _floor_divided,
    BinaryOperation.MOD: lambda a, b: a - _truncated(a, b) * b,
    BinaryOperation.FLOOR_MOD: lambda a, b: a - _floor_divided(a, b) * b,
    BinaryOperation.POWER: _power,
    BinaryOperation.MAXIMUM: _extreme(max, maximum),
    BinaryOperation.MINIMUM: _extreme(min, minimum),
}
_UNARY: dict[UnaryOperation, Callable[[int], int]] = {
    UnaryOperation.NEG: operator.neg,
    UnaryOperation.ABS: abs,
    UnaryOperation.SQUARE: lambda a: a * a,
}
_COMPARISONS: dict[ComparisonOperation, Callable[[int, int], bool]] = {
    ComparisonOperation.EQUAL: equal,
    ComparisonOperation.NOT_EQUAL: lambda a, b: not equal(a, b),
    ComparisonOperation.GREATER: operator.gt,
    ComparisonOperation.GREATER_OR_EQUAL: operator.ge,
    ComparisonOperation.LESS: operator.lt,
    ComparisonOperation.LESS_OR_EQUAL: operator.le,
}
_REDUCTIONS: dict[ReduceOperation, Callable[[int, int], int]] = {
    ReduceOperation.SUM: operator.add,
    ReduceOperation.PROD: operator.mul,
    ReduceOperation.MAX: _BINARY[BinaryOperation.MAXIMUM],
    ReduceOperation.MIN: _BINARY[BinaryOperation.MINIMUM],
}


def _on_integers(layer: Layer[Any], functions: dict[Any, Any]) -> Any:
    if layer.descriptor.operation not in functions or not all(slot.info.dtype in _WHOLE for slot in layer.data_inputs):
        raise NoFormulaError
    return functions[layer.descriptor.operation]


def _are_floats(layer: Layer[Any]) -> bool:
    dtype = layer.output.info.dtype
    return dtype.is_float and all(slot.info.dtype is dtype for slot in layer.inputs)


def _binary(layer: Layer[layers.ElementwiseBinary], a: Array, b: Array) -> Array:
    if layer.descriptor.clamp != UNCLAMPED:
        raise NoFormulaError
    if _are_floats(layer):
        return _each(lambda x, y: x.combined(layer.descriptor.operation, y, layer.output.info.dtype), a, b)
    return _each(_on_integers(layer, _BINARY), a, b)


def _unary(layer: Layer[layers.ElementwiseUnary], x: Array) -> Array:
    if _are_floats(layer):
        return _each(lambda each: each.transformed(layer.descriptor.operation), x)
    return _each(_on_integers(layer, _UNARY), x)


def _comparison(layer: Layer[layers.Comparison], a: Array, b: Array) -> Array:
    return _each(_on_integers(layer, _COMPARISONS), a, b)


def _cast(layer: Layer[layers.Cast], x: Array) -> Array:
    before, after = layer.inputs[0].info.dtype, layer.output.info.dtype
    if after.is_float:
        return _each(lambda each: (each if before.is_float else Ratio(each)).stored_as(after), x)
    if after is DataType.BOOL:
        return _each(lambda each: not equal(each.numerator if before.is_float else each, 0), x)
    return _each(lambda each: _truncated(each.numerator, each.denominator), x) if before.is_float else x


def _reduce(layer: Layer[layers.Reduce], x: Array) -> Array:
    function, axes = _on_integers(layer, _REDUCTIONS), layers.Reduce.reduced_axes(x.ndim, layer.operands()[1])
    if axes is None or not x.size:
        raise NoFormulaError
    rows = np.moveaxis(x, axes, range(len(axes))).reshape(-1, layer.output.info.size).T
    return np.array([reduce(function, row) for row in rows], object).reshape(layer.output.info.static_shape)


_RULES: dict[type, Callable[..., Array]] = {
    layers.ElementwiseBinary: _binary,
    layers.ElementwiseUnary: _unary,
    layers.Comparison: _comparison,
    layers.Cast: _cast,
    layers.Reduce: _reduce,
}
