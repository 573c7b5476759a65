"""Operators that read an image at computed, fractional positions."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.converters.onnx.operators.resize import cubic_weight
from armnn_py.converters.onnx.operators.windows import Geometry, raveled
from armnn_py.graph import DataType, Descriptor

Taps: TypeAlias = list[tuple[Tensor, Tensor]]
"""The whole positions that a fractional one draws on along one axis, each with its weight."""


def _nearest(position: Tensor) -> Taps:
    return [(position.round(), position.like(1))]


def _linear(position: Tensor) -> Taps:
    below = position.floor()
    return [(below, 1 - (position - below)), (below + 1, position - below)]


def _cubic(position: Tensor) -> Taps:
    places = [position.floor() + offset for offset in range(-1, 3)]
    return [(place, cubic_weight(abs(position - place), -0.75)) for place in places]


_MODES: dict[str, Callable[[Tensor], Taps]] = {
    "nearest": _nearest,
    "linear": _linear,
    "bilinear": _linear,
    "cubic": _cubic,
    "bicubic": _cubic,
}


def _sample(x: Tensor, taps: Sequence[Taps]) -> Tensor:
    """[n, channels, *spatial] at positions [n, points] gives [n, channels, points]. Outside, the image is zero."""
    extents, pixels = [x.extent(2 + axis) for axis in range(len(taps))], x.reshape_from(2, -1)
    guarded = [
        [
            (place.where(is_inside, 0).cast(DataType.INT64), weight.where(is_inside, 0))
            for place, weight in along
            for is_inside in [(place >= 0) & (place < extent.cast(place.dtype))]
        ]
        for along, extent in zip(taps, extents, strict=True)
    ]

    def term(corner: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        places, weights = zip(*corner, strict=True)
        taken = pixels.apply(layers.Gather(axis=2, batch_dims=1), raveled(places, extents))
        weight: Tensor = reduce(Tensor.__mul__, weights)
        return taken * weight.unsqueeze(1).cast(x.dtype)

    return reduce(Tensor.__add__, map(term, itertools.product(*guarded)))


@converts("GridSample")
def grid_sample(node: OnnxNode) -> Tensor:
    x, grid, aligned = node.input(0).widened(), node.input(1).widened(), bool(node["align_corners"])
    mode, count = node.choose("mode", _MODES), x.rank - 2
    padding = node.choose("padding_mode", {name: name for name in ("zeros", "border", "reflection")})

    def confined(position: Tensor, extent: Tensor) -> Tensor:
        if padding == "reflection":
            low, span = (0, (extent - 1).maximum(1)) if aligned else (-0.5, extent)
            position = span - abs((position - low) % (span * 2) - span) + low
        return position if padding == "zeros" else position.clip(0, extent - 1)

    def taps(axis: int) -> Taps:
        # The grid lists the innermost axis first, each from -1 to 1.
        share = (grid.reshape_from(1, -1, count).take(count - 1 - axis, 2) + 1) / 2
        extent = x.extent(2 + axis).cast(grid.dtype)
        position = share * (extent - 1) if aligned else share * extent - 0.5
        if mode is not _cubic:
            return mode(confined(position, extent))
        return [(confined(place, extent), weight) for place, weight in mode(position)]

    sampled = _sample(x, [taps(axis) for axis in range(count)])
    return sampled.reshape(x.shape[:2], grid.shape[1:-1]).narrowed(node.input(0).dtype)


@converts("DeformConv")
def deform_conv(node: OnnxNode) -> Tensor:
    x, weights, offsets = (node.input(index).widened() for index in range(3))
    bias, mask, groups, offset_groups = node.optional(3), node.optional(4), node["group"], node["offset_group"]
    geometry = Geometry.of(node, x.rank - 2)
    sizes, positions, planes = weights.shape[2:], offsets.shape[2:], x.extent(0) * offset_groups
    shifts = offsets.reshape(planes, sizes.product(), geometry.rank, -1)

    def taps(axis: int) -> Taps:
        regular = geometry.window_major_places(axis, x.extent(2 + axis), positions.take(axis), sizes.take(axis))
        regular = regular.broadcast_to(sizes, positions).reshape(-1).cast(x.dtype)
        return _linear(shifts.take(axis, 2).reshape(planes, -1) + regular)

    columns = _sample(x.reshape(planes, -1, x.shape[2:]), [taps(axis) for axis in range(geometry.rank)])
    if mask is not None:
        columns = columns * mask.widened().reshape(planes, 1, -1)
    filters = weights.reshape(groups, -1, weights.shape[1:].product())
    y = filters @ columns.reshape(x.extent(0), groups, -1, positions.product())
    y = y.reshape(x.extent(0), -1, positions)
    return (y if bias is None else y + bias.widened().along(1, x.rank)).narrowed(node.input(0).dtype)


def _pool_regions(layer: Descriptor, x: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
    return x.moveaxis(1, -1).apply(layer, boxes, images).moveaxis(-1, 1)


@converts("RoiAlign")
def roi_align(node: OnnxNode) -> Tensor:
    modes = {"half_pixel": True, "output_half_pixel": False}
    layer = layers.RoiAlign(
        (node["output_height"], node["output_width"]),
        (node["spatial_scale"],) * 2,
        (node["sampling_ratio"],) * 2,
        half_pixel=node.choose("coordinate_transformation_mode", modes, "output_half_pixel"),
        maximum=node.choose("mode", {"avg": False, "max": True}),
    )
    return _pool_regions(layer, *node.inputs())


@converts("MaxRoiPool")
def max_roi_pool(node: OnnxNode) -> Tensor:
    x, rows = node.inputs()
    layer = layers.RoiPooling(node["pooled_shape"], (node["spatial_scale"],) * 2)
    return _pool_regions(layer, x, rows[:, 1:], rows.take(0, 1).cast(DataType.INT64))
