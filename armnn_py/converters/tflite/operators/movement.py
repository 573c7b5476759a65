"""Operators that move elements."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.movement import dilated
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.errors import FormatError
from armnn_py.graph import DataType

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@converts("RESHAPE")
def reshape(node: TfliteOperator) -> Tensor:
    shape = node.optional(1)
    if shape is not None and shape.info.rank in (1, None) and shape.dtype is DataType.INT32:
        return node.emit(layers.Reshape())
    # Old files give the shape as an option, with [0] for a scalar.
    stated = node.options.get("new_shape", [])
    return node.emit(layers.Reshape(), node.input(0), [] if stated == [0] else stated)


@converts("SQUEEZE")
def squeeze(node: TfliteOperator) -> Tensor:
    return node.emit(layers.Squeeze(), node.input(0), node.options.get("squeeze_dims", None))


@converts("UNPACK")
def unpack(node: TfliteOperator) -> list[Tensor]:
    axis, results = node.options.get("axis", 0), node.results
    parts = node.input().split(len(results), axis)
    return [part.apply(layers.Squeeze(), [axis], output=result) for part, result in zip(parts, results, strict=True)]


@converts("SPLIT")
def split(node: TfliteOperator) -> list[Tensor]:
    axis, x = node.inputs(2)
    return node.builder.layer(layers.Split(len(node.results)), x, axis, output=node.results)


@converts("SPLIT_V")
def split_v(node: TfliteOperator) -> list[Tensor]:
    x, sizes, axis = node.inputs(3)
    return node.builder.layer(layers.Split(len(node.results)), x, axis, sizes, output=node.results)


@converts("STRIDED_SLICE")
def strided_slice(node: TfliteOperator) -> Tensor:
    layer = layers.StridedSlice(*(node.options.get(mask, 0) for mask in _MASKS))
    x, begin, end, strides = node.inputs(4)
    if node.flag("offset"):
        end = end.cast(DataType.INT32) + _first_indices(layer, x, begin.cast(DataType.INT32), strides)
    return node.emit(layer, x, begin, end, strides)


def _first_indices(layer: layers.StridedSlice, x: Tensor, begin: Tensor, strides: Tensor) -> Tensor:
    """Where each entry's slice really starts, after its mask, its sign and clamping."""
    bits = 1 << np.arange(begin.length)
    takes_axis = (bits & (layer.ellipsis_mask | layer.new_axis_mask)) == 0
    after_ellipsis = np.cumsum(bits & layer.ellipsis_mask) > 0
    axes = np.cumsum(takes_axis) - 1 - np.where(after_ellipsis, takes_axis.sum(), 0)
    extents, backward = x.shape.take((axes * takes_axis).tolist()), strides < 0
    start = begin.unless(begin < 0, begin + extents).clip(backward.select(-1, 0), extents.unless(backward, extents - 1))
    is_masked = x.builder.constant((bits & layer.begin_mask) != 0)
    return start.unless(is_masked, (extents - 1).where(backward, 0))


@converts("RANK")
def rank(node: TfliteOperator) -> Tensor:
    return node.input().shape.extent(0)


@converts("FILL")
def fill(node: TfliteOperator) -> Tensor:
    return node.emit(layers.BroadcastTo(), node.input(1), node.input(0))


@converts("ZEROS_LIKE")
def zeros_like(node: TfliteOperator) -> Tensor:
    return node.builder.stored(node.result.quantize(0), node.result).broadcast_to(node.input().shape)


@converts("BROADCAST_ARGS")
def broadcast_args(node: TfliteOperator) -> Tensor:
    both = node.builder.full(node.input(0), False, DataType.BOOL).broadcast_to(node.input(1))
    return node.emit(layers.ShapeOf(node.result.dtype), both)


@converts("DILATE")
def dilate(node: TfliteOperator) -> Tensor:
    x, dilations, fill = node.inputs(3)
    if dilations.value is not None and (dilations.value < 1).any():
        raise FormatError(f"the dilations {dilations.value} must be positive")
    return dilated(x, dilations, fill)
