"""Operations that look inside boxes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.nnapi.node import NnapiOperation, converts, real
from armnn_py.errors import FormatError
from armnn_py.graph import DataType
from armnn_py.layers import PadMode, ReduceOperation

# Over a 3x3 neighbourhood: the centre, and the central differences for d/dx, d/dy, d2/dx2, d2/dy2 and d2/dxdy.
_VALUE, _SLOPE, _CURVE = (0.0, 1.0, 0.0), (-0.5, 0.0, 0.5), (1.0, -2.0, 1.0)
_DOWN, _ACROSS = (_VALUE, _VALUE, _SLOPE, _VALUE, _CURVE, _SLOPE), (_VALUE, _SLOPE, _VALUE, _CURVE, _VALUE, _SLOPE)
_STENCILS = np.array([np.outer(*pair).ravel() for pair in zip(_DOWN, _ACROSS, strict=True)], np.float32)
_LONGEST_STEP = 1.5


def _size_and_scales(node: NnapiOperation) -> tuple[tuple[int, int], tuple[float, float]]:
    down, across = node.number(5), node.number(6)
    if not (down > 0 and across > 0):
        raise FormatError(f"the ratios {down} and {across} must be positive")
    return (node.integer(3), node.integer(4)), (1 / down, 1 / across)


@converts("ROI_ALIGN", inputs=10)
def roi_align(node: NnapiOperation) -> Tensor:
    layer = layers.RoiAlign(*_size_and_scales(node), (node.integer(7), node.integer(8)))
    return node.emit_image(layer, node.flag(9), *node.optionals(1, 3))


@converts("ROI_POOLING", inputs=8)
def roi_pooling(node: NnapiOperation) -> Tensor:
    return node.emit_image(layers.RoiPooling(*_size_and_scales(node)), node.flag(7), *node.optionals(1, 3))


@converts("HEATMAP_MAX_KEYPOINT", inputs=3)
def heatmap_max_keypoint(node: NnapiOperation) -> Sequence[Tensor]:
    """Finds each square map's peak, refines it on the quadratic through its neighbours, and places it in the box."""
    maps, concat = real(node.image(0, node.flag(2))).transpose(0, 3, 1, 2), node.builder.concat
    side = maps.extent(2)
    peak = maps.reshape(maps.extent([0, 1]), side * side).apply(layers.ArgMinMax(), 2).unsqueeze(2)
    row, column = peak / side, peak % side
    mirrored = maps.pad([0, 0, 1, 1], [0, 0, 1, 1], mode=PadMode.REFLECT)
    around = concat([row, column], 2).unsqueeze(2) + list(np.ndindex(3, 3))
    neighbours = mirrored.apply(layers.GatherNd(batch_dims=2), around)
    tolerance = 1e-3 if node.input(0).dtype is DataType.FLOAT16 else 1e-5
    score, step = _summit(neighbours.apply(layers.FullyConnected(keep_dims=True), _STENCILS), tolerance)

    fraction = (concat([column, row], 2).cast(DataType.FLOAT32) + step + 0.5) / side.cast(DataType.FLOAT32)
    low, high = real(node.input(1)).unsqueeze(1).split(2, -1)
    return score.squeeze(2), fraction * (high - low) + low


def _summit(derivatives: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """The value after one Newton step of limited length, and that step. A flat quadratic takes none."""
    value, slope, curve, twist = derivatives.split(4, 2, [1, 2, 2, 1])
    diagonal = curve.reduce(ReduceOperation.PROD, 2, keep_dims=True)
    determinant = diagonal - twist * twist
    is_flat = abs(determinant) < (diagonal + 1) * tolerance
    step = ((twist * slope.reversed(2) - curve.reversed(2) * slope) / determinant).unless(is_flat, 0)
    excess = abs(step).reduce(ReduceOperation.MAX, 2, keep_dims=True) / _LONGEST_STEP
    step = step / excess.maximum(1)
    bend = curve * step + twist * step.reversed(2)
    return value + ((slope + bend * 0.5) * step).sum(2, keep_dims=True), step
