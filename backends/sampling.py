"""Which input pixels each output pixel of a pooling or a resize draws on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from armnn_py.graph import Array
from armnn_py.graph.tensor import round_half_away
from armnn_py.layers import Resize
from armnn_py.layers.windows import Window


def window_counts(windows: Sequence[Window], count_padding: bool) -> Array:
    """The divisor of a mean at each position of the windows; at least 1."""

    def along(window: Window) -> Array:
        starts = np.arange(window.positions) * window.stride - window.before
        first, end = (-window.before, window.extent + window.after) if count_padding else (0, window.extent)
        taps_below = (np.clip(-((starts - bound) // window.dilation), 0, window.size) for bound in (end, first))
        return np.asarray(np.subtract(*taps_below))

    return np.maximum(reduce(np.multiply.outer, map(along, windows)), 1)


def step_ratio(resize: Resize, extent: int, size: int) -> tuple[int, int]:
    """So many input pixels span so many output pixels."""
    return (extent - 1, size - 1) if resize.align_corners and size > 1 else (extent, size)


def _step(resize: Resize, extent: int, size: int) -> np.float32:
    """In float32, as in TFLite: a position that lands on a pixel must land on the same side of it."""
    span, steps = step_ratio(resize, extent, size)
    return np.float32(span) / np.float32(steps)


def nearest_samples(resize: Resize, extent: int, size: int) -> Array:
    """The input index for each of `size` output positions."""
    if resize.exact_nearest:
        # One division of exact numbers gives a whole or half number wherever the true quotient is one.
        span, steps = step_ratio(resize, extent, size)
        positions = (np.arange(size) + 0.5 * resize.half_pixel_centers) * span / steps
    else:
        positions = (np.arange(size, dtype=np.float32) + 0.5 * resize.half_pixel_centers) * _step(resize, extent, size)
    nearest = round_half_away(positions) if resize.align_corners else np.floor(positions)
    return np.asarray(np.clip(nearest, 0, extent - 1), np.int32)


def linear_samples(resize: Resize, extent: int, size: int) -> tuple[Array, Array, Array]:
    """For each output position: the input indices below and above it, and the weight of the one above."""
    offset = 0.5 * resize.half_pixel_centers
    positions = (np.arange(size, dtype=np.float32) + offset) * _step(resize, extent, size) - offset
    positions = np.clip(positions, 0, extent - 1)
    below = np.floor(positions)
    return below.astype(np.int32), np.ceil(positions).astype(np.int32), positions - below
