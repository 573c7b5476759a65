"""The StableHLO operators for which TFLite has kernels, and its own REDUCE_WINDOW."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.movement import dilated, padded_or_cropped, window_taps
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.layers import BinaryOperation, ScatterFunction

T = TypeVar("T")

_ELEMENTWISE = {
    "STABLEHLO_ADD": BinaryOperation.ADD,
    "STABLEHLO_MULTIPLY": BinaryOperation.MUL,
    "STABLEHLO_MAXIMUM": BinaryOperation.MAXIMUM,
    "STABLEHLO_MINIMUM": BinaryOperation.MINIMUM,
    "STABLEHLO_AND": BinaryOperation.BITWISE_AND,
    "STABLEHLO_OR": BinaryOperation.BITWISE_OR,
    "STABLEHLO_SHIFT_LEFT": BinaryOperation.LEFT_SHIFT,
}
_REDUCERS = {
    **{name: _ELEMENTWISE[f"STABLEHLO_{name}"] for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM", "AND", "OR")},
    **{name: BinaryOperation[name] for name in ("MUL", "LOGICAL_AND", "LOGICAL_OR")},
}
_SCATTERS = {
    "": ScatterFunction.UPDATE,
    "ADD": ScatterFunction.ADD,
    "MULTIPLY": ScatterFunction.MUL,
    "MAXIMUM": ScatterFunction.MAX,
    "MINIMUM": ScatterFunction.MIN,
}
_WINDOW_FUNCTIONS = dict(enumerate(("ADD", "MUL", "MINIMUM", "MAXIMUM", "LOGICAL_AND", "LOGICAL_OR"), start=1))


@converts(*_ELEMENTWISE)
def elementwise(node: TfliteOperator) -> Tensor:
    return node.emit(layers.ElementwiseBinary(_ELEMENTWISE[node.kind]))


def _computation(node: TfliteOperator, option: str, meanings: Mapping[str, T]) -> T:
    """What the subgraph that combines two elements does. As in TFLite, it may hold no more than one operator."""
    body = node.scope.resources.model.subgraph(node.options[option])
    name = ", ".join(operator.name.removeprefix("STABLEHLO_") for operator in body.operators)
    if name not in meanings:
        raise UnsupportedError(f"elements cannot be combined by [{name}]")
    return meanings[name]


def _per_axis(node: TfliteOperator, option: str, rank: int, default: int) -> list[int]:
    values: list[int] = node.options.get(option, [default] * rank)
    if len(values) != rank:
        raise FormatError(f"the option '{option}' needs {rank} numbers, not {values}")
    return values


def _axes(node: TfliteOperator, option: str, rank: int) -> list[int]:
    axes: list[int] = node.options.get(option, [])
    if len(set(axes) & set(range(rank))) != len(axes):
        raise FormatError(f"the option '{option}' needs distinct axes below {rank}, not {axes}")
    return axes


def _padded(x: Tensor, fill: Tensor, dilations: list[int], before: list[int], after: list[int]) -> Tensor:
    """Dilates, then pads. A negative amount crops."""
    if min(dilations, default=1) < 1:
        raise FormatError(f"the dilations {dilations} must be positive")
    return padded_or_cropped(dilated(x, dilations, fill) if max(dilations, default=1) > 1 else x, before, after, fill)


@converts("STABLEHLO_PAD")
def pad(node: TfliteOperator) -> Tensor:
    x, fill = node.inputs(2)
    gaps, before, after = (
        _per_axis(node, option, x.rank, 0) for option in ("interior_padding", "edge_padding_low", "edge_padding_high")
    )
    return _padded(x, fill, [gap + 1 for gap in gaps], before, after)


def _reduce_windows(operation: BinaryOperation, x: Tensor, initial: Tensor, *geometry: Sequence[int]) -> Tensor:
    """Reduces along one axis after the other. `geometry` is the window's sizes, strides and dilations."""
    rank = x.rank
    if any(len(values) != rank or min(values, default=1) < 1 for values in geometry):
        raise FormatError(f"a window's sizes, strides and dilations are {rank} positive numbers each, not {geometry}")
    for axis, (size, stride, _) in enumerate(zip(*geometry, strict=True)):
        if size > 1 or stride > 1:
            along = ([value if each == axis else 1 for each, value in enumerate(values)] for values in geometry)
            x = reduce(lambda a, b: a.binary(operation, b), window_taps(x, *along))
    return x.binary(operation, initial.reshape())


@converts("REDUCE_WINDOW")
def reduce_window(node: TfliteOperator) -> Tensor:
    function = node.options["reduce_function"]
    if function not in _WINDOW_FUNCTIONS:
        raise FormatError(f"{function} is not a function to reduce by")
    geometry = (node.integers(index, "window's geometry") for index in (2, 3, 4))
    operation = _REDUCERS[_WINDOW_FUNCTIONS[function]]
    return _reduce_windows(operation, node.input(0), node.input(1), *geometry)


@converts("STABLEHLO_REDUCE_WINDOW")
def padded_reduce_window(node: TfliteOperator) -> Tensor:
    x, initial = node.inputs(2)
    dilations, *geometry = (
        _per_axis(node, option, x.rank, 1)
        for option in ("base_dilations", "window_dimensions", "window_strides", "window_dilations")
    )
    margins = _per_axis(node, "padding", 2 * x.rank, 0)
    x = _padded(x, initial, dilations, margins[::2], margins[1::2])
    return _reduce_windows(_computation(node, "body_subgraph_index", _REDUCERS), x, initial, *geometry)


def _starts(node: TfliteOperator, map_option: str) -> Tensor:
    """The index vectors along a last axis, with one entry for each axis of the operand: 0 where the map has none."""
    indices, rank = node.input(1), node.input(0).rank
    mapped, vector_axis = _axes(node, map_option, rank), node.options["index_vector_dim"]
    indices = (indices.unsqueeze(-1) if vector_axis == indices.rank else indices).moveaxis(vector_axis, -1)
    with_zero = indices.pad([0] * indices.rank, [0] * (indices.rank - 1) + [1])
    return with_zero.take([mapped.index(axis) if axis in mapped else -1 for axis in range(rank)], axis=-1)


def _boxes(starts: Tensor, sizes: Sequence[int]) -> Tensor:
    """The coordinates of every element in the box at each start: [*batch, *sizes, rank]."""
    return starts.unsqueeze(*range(-len(sizes) - 1, -1)) + np.moveaxis(np.indices(sizes), 0, -1)


def _batch_first(window_axes: Sequence[int], rank: int) -> list[int]:
    return [*(axis for axis in range(rank) if axis not in window_axes), *window_axes]


@converts("STABLEHLO_GATHER")
def gather(node: TfliteOperator) -> Tensor:
    """A box that would leave the operand is moved inside."""
    x, starts = node.input(0), _starts(node, "start_index_map")
    sizes, collapsed = _per_axis(node, "slice_sizes", x.rank, 1), _axes(node, "collapsed_slice_dims", x.rank)
    if min(sizes, default=0) < 0:
        raise FormatError(f"the slice sizes {sizes} cannot be negative")
    starts = starts.clip(0, (x.shape - sizes).cast(starts.dtype))
    boxes = x.apply(layers.GatherNd(), _boxes(starts, sizes)).squeeze(*(axis - len(sizes) for axis in collapsed))
    return boxes.transpose(*np.argsort(_batch_first(_axes(node, "offset_dims", boxes.rank), boxes.rank)).tolist())


@converts("STABLEHLO_SCATTER")
def scatter(node: TfliteOperator) -> Tensor:
    """Updates outside the operand land in a border around it, which is then cut off."""
    x, updates = node.input(0), node.input(2)
    rank, window_axes = x.rank, _axes(node, "update_window_dims", updates.rank)
    updates = updates.transpose(*_batch_first(window_axes, updates.rank))
    updates = updates.unsqueeze(*(axis - rank for axis in _axes(node, "inserted_window_dims", rank)))
    sizes = updates.info.with_shape((updates.info.shape or ())[-rank:]).static_shape
    places = _boxes(_starts(node, "scatter_dims_to_operand_dims"), sizes)
    places = places.clip(-1, x.shape.cast(places.dtype)) + 1
    layer = layers.ScatterNd(_computation(node, "update_computation_subgraph_index", _SCATTERS))
    bordered = x.pad([1] * rank, [1] * rank).apply(layer, places, updates)
    return node.emit(layers.Slice(), bordered, [1] * rank, x.shape)
