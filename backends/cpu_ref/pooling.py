"""Pooling and resizing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, clamped, from_steps, reference
from armnn_py.backends.cpu_ref.windows import channels_last, in_layout, padded, taps
from armnn_py.backends.rescaling import fixed_point_samples, has_integer_kernel, per_tensor, resizes_in_fixed_point
from armnn_py.backends.sampling import linear_samples, nearest_samples, window_counts
from armnn_py.graph import Array, TensorInfo
from armnn_py.graph.tensor import round_half_away
from armnn_py.layers import PoolingFunction, ResizeMethod
from armnn_py.layers.pooling import Pooling
from armnn_py.layers.windows import Window


def _combine(operation: np.ufunc, x: Array, windows: Sequence[Window], fill: float) -> Array:
    """One axis at a time, so that a large window takes the sum of its sides in steps, and not their product."""
    windows = [window.trimmed() for window in windows]
    x = padded(x.astype(np.float64), windows, fill)
    for axis, window in enumerate(windows, start=1):
        lines = reduce(operation, (seen for _, seen in taps(x.swapaxes(1, axis), [window])))
        x = lines.swapaxes(1, axis)
    return x


@reference(layers.Pooling2d, layers.Pooling3d)
def pooling(layer: Pooling, result: TensorInfo, x: Tensor) -> Result:
    real = channels_last(x.real, layer.layout)
    windows = layer.windows(real.shape[1:-1], layer.size)
    counts = window_counts(windows, layer.count_padding)[..., None]
    if layer.function is PoolingFunction.MAX:
        pooled = _combine(np.maximum, real, windows, -np.inf)
    elif layer.function is PoolingFunction.L2:
        pooled = np.sqrt(_combine(np.add, np.square(real, dtype=np.float64), windows, 0) / counts)
    elif has_integer_kernel(x.info) and x.info.same_elements(result):
        # TFLite rounds the mean of the stored values, so the zero point decides which way a tie goes.
        zero_point = per_tensor(result).zero_point
        stored = _combine(np.add, channels_last(x.steps, layer.layout), windows, 0) / counts + zero_point
        return from_steps(in_layout(round_half_away(stored) - zero_point, layer.layout), result, layer.clamp)
    else:
        pooled = _combine(np.add, real, windows, 0) / counts
    return in_layout(clamped(pooled, layer.clamp), layer.layout)


@reference(layers.Resize)
def resize(layer: layers.Resize, result: TensorInfo, x: Tensor, size: Tensor) -> Result:
    if layer.method is ResizeMethod.NEAREST:
        image = channels_last(x.value, layer.layout)
        for axis, length in enumerate(size.integers(), start=1):
            image = image.take(nearest_samples(layer, image.shape[axis], length), axis)
        return x.rearranged(in_layout(image, layer.layout))
    if resizes_in_fixed_point(x.info, result):
        stored = _bilinear(layer, x.value.astype(np.float64), size, fixed_point_samples)
        return x.rearranged(round_half_away(stored).astype(x.value.dtype))
    return _bilinear(layer, x.real if x.real.dtype.kind == "f" else x.real.astype(np.float64), size, linear_samples)


def _bilinear(layer: layers.Resize, x: Array, size: Tensor, samples: Callable[..., Sequence[Array]]) -> Array:
    image = channels_last(x, layer.layout)
    for axis, length in enumerate(size.integers(), start=1):
        below, above, weight = samples(layer, image.shape[axis], length)
        low, high = image.take(below, axis), image.take(above, axis)
        image = low + (high - low) * weight.reshape(-1, *[1] * (3 - axis))
    return in_layout(image, layer.layout)
