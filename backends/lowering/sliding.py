"""A sliding window is a view: over an image with its border in place, every tap is a fixed stride away."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armnn_py.backends.lowering.context import Lowering, Placed
from armnn_py.backends.lowering.expressions import Expr
from armnn_py.backends.lowering.views import View
from armnn_py.layers import DataLayout
from armnn_py.layers.windows import Window


def channels_last(x: Placed, layout: DataLayout) -> Placed:
    return x if layout is DataLayout.NHWC else x.at(x.view.move_axes_last([1]))


def bordered(
    lowering: Lowering[Any], shape: Sequence[int], value: Expr, windows: Sequence[Window], fill: float = 0
) -> View:
    """The image `value`, with room for every position of the windows. Fusion has its producer write it there."""
    margins = [(0, 0), *((each.before, each.overhang) for each in windows), (0, 0)]
    # Pixels a large power of two apart share few cache sets, and a window's would evict each other.
    size, line = value.dtype.numpy.itemsize, lowering.machine.costs.line_bytes
    return lowering.padded(shape, value, margins, fill, gap=line // size * (shape[-1] * size % (16 * line) == 0))


def taps(image: View, windows: Sequence[Window]) -> View:
    """A bordered image as [batch, *positions, channels, *taps]."""
    batch, *pitches, channel = image.strides
    shape = [image.shape[0], *(each.positions for each in windows), image.shape[-1], *(each.size for each in windows)]
    moves = [pitch * each.stride for pitch, each in zip(pitches, windows, strict=True)]
    reaches = [pitch * each.dilation for pitch, each in zip(pitches, windows, strict=True)]
    return image.restrided(shape, [batch, *moves, channel, *reaches])
