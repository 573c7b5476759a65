"""Tables of indices, weights and counts that follow from extents.

For numbers they are constants, from the functions that CpuRef uses. For expressions a kernel works out the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armnn_py.backends import rescaling, sampling
from armnn_py.backends.lowering.context import Lowering
from armnn_py.backends.lowering.expressions import F32, I32, I64, Expr, Op, constant, load, parameter, select
from armnn_py.backends.lowering.kernels import Store
from armnn_py.backends.lowering.numbers import round_half_away
from armnn_py.backends.lowering.views import View
from armnn_py.graph import DataType
from armnn_py.graph.symbols import is_symbolic, maximum, minimum
from armnn_py.layers import PadMode, Resize
from armnn_py.layers.windows import Window


def _vary(*extents: int) -> bool:
    return any(map(is_symbolic, extents))


def pad_sources(lowering: Lowering[Any], mode: PadMode, extent: int, start: int, count: int) -> View:
    """Which element of an axis stands at each of so many places from `start`. They may lie outside it."""
    if not _vary(extent, start, count):
        before, name = max(0, -start), mode.name.lower()
        padded = np.pad(np.arange(extent, dtype=np.int32), (before, max(0, start + count - extent)), name)  # type: ignore[call-overload]
        return View.constant(padded[before + start :][:count])
    place = load(lowering.positions(count)) + start
    if mode is PadMode.EDGE:
        return lowering.computed((count,), place.clamp(0, extent - 1))
    period = {PadMode.WRAP: extent, PadMode.SYMMETRIC: 2 * extent, PadMode.REFLECT: maximum(2 * extent - 2, 1)}[mode]
    rest = place - place / period * period
    phase = select(rest < 0, rest + period, rest)
    way_back = (period - (mode is PadMode.SYMMETRIC)) - phase
    return lowering.computed((count,), phase if mode is PadMode.WRAP else phase.min(way_back))


def window_counts(lowering: Lowering[Any], windows: Sequence[Window], dtype: DataType, shape: tuple[int, ...]) -> Expr:
    """The divisor of a pooling's mean, over a domain with the channels last."""
    count_padding = lowering.descriptor.count_padding
    if not _vary(*(window.extent for window in windows)):
        return parameter(sampling.window_counts(windows, count_padding).astype(dtype.numpy)[..., None], shape)

    def along(axis: int, window: Window) -> Expr:
        start = load(lowering.positions(window.positions)) * window.stride - window.before
        first, end = (-window.before, window.extent + window.after) if count_padding else (0, window.extent)
        below_end, below_first = (
            ((bound - start).clamp(0, window.reach) + (window.dilation - 1)) / window.dilation for bound in (end, first)
        )
        taps = lowering.computed((window.positions,), (below_end - below_first).cast(dtype))
        return load(taps.repeat_over([1] * (len(windows) - axis)).broadcast_to(shape))

    first, *others = (along(*each) for each in enumerate(windows))
    return math.prod(others, start=first).max(1)


def _step_ratio(resize: Resize, extent: int, size: int) -> tuple[int, int]:
    """`sampling.step_ratio`, which leaves it to the run whether the size is 1."""
    corner = minimum(1, size - 1) if resize.align_corners else 0
    return extent - corner, size - corner


def _scaled_positions(lowering: Lowering[Resize], extent: int, size: int) -> Expr:
    span, steps = _step_ratio(lowering.descriptor, extent, size)
    centres = load(lowering.positions(size)).cast(F32) + 0.5 * lowering.descriptor.half_pixel_centers
    return centres * (constant(span, F32) / steps)


def nearest_samples(lowering: Lowering[Resize], extent: int, size: int) -> View:
    """The input index for each of `size` output positions."""
    resize = lowering.descriptor
    if not _vary(extent, size):
        return View.constant(sampling.nearest_samples(resize, extent, size))
    if resize.exact_nearest:
        span, steps = _step_ratio(resize, extent, size)
        halves = load(lowering.positions(size)).cast(I64) * 2 + int(resize.half_pixel_centers)
        nearest = (halves * span + steps * int(resize.align_corners)) / (2 * steps)
    else:
        position = _scaled_positions(lowering, extent, size)
        nearest = round_half_away(position) if resize.align_corners else position.apply(Op.FLOOR)
    return lowering.computed((size,), nearest.cast(I32).clamp(0, extent - 1))


def linear_samples(lowering: Lowering[Resize], extent: int, size: int, weights: DataType) -> list[View]:
    """The input indices below and above each output position, and the weight of the one above.

    Integer weights are those of the fixed-point kernel, in 1024ths.
    """
    resize = lowering.descriptor
    if not _vary(extent, size):
        rule, unit = (sampling.linear_samples, 1) if weights.is_float else (rescaling.fixed_point_samples, 1024)
        *ends, fractions = rule(resize, extent, size)
        return list(map(View.constant, (*ends, np.asarray(fractions * unit, weights.numpy))))
    if weights.is_float:
        position = (_scaled_positions(lowering, extent, size) - 0.5 * resize.half_pixel_centers).clamp(0, extent - 1)
        below, above = position.apply(Op.FLOOR), position.apply(Op.CEIL)
        fraction = position - below
    else:
        span, steps = _step_ratio(resize, extent, size)
        step = (1024 * span + steps // 2) // steps
        shift = step // 2 - 512 if resize.half_pixel_centers else 0
        position = (load(lowering.positions(size)).cast(I64) * step + shift).clamp(0, 1024 * (extent - 1))
        below, above, fraction = position >> 10, (position + 1023) >> 10, position & 1023
    values = below.cast(I32), above.cast(I32), fraction.cast(weights)
    stores = [Store(View.temporary(value.dtype, (size,)), value) for value in values]
    lowering.map_all(stores)
    return [store.view for store in stores]
