"""Pooling and resizing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.backends.lowering.context import Lowering, decline_if, is_real, lowers
from armnn_py.backends.lowering.expressions import F32, F64, I32, I64, Expr, Op, decode, keeping_nan, load, parameter
from armnn_py.backends.lowering.numbers import (
    converted,
    from_real,
    from_steps,
    real,
    round_half_away,
    rounding_shift,
    steps,
)
from armnn_py.backends.lowering.sliding import bordered, channels_last, taps
from armnn_py.backends.lowering.views import View
from armnn_py.backends.rescaling import (
    fixed_point_samples,
    has_integer_kernel,
    per_tensor,
    resizes_in_fixed_point,
    stored_bounds,
)
from armnn_py.backends.sampling import linear_samples, nearest_samples, window_counts
from armnn_py.graph import Array, DataType
from armnn_py.layers import PoolingFunction, ResizeMethod
from armnn_py.layers.elementwise import UNCLAMPED
from armnn_py.layers.windows import windows_of


@lowers(layers.Pooling2d, layers.Pooling3d)
def pooling(lowering: Lowering[Any]) -> None:
    layer, windows = lowering.descriptor, windows_of(lowering.layer)
    x, result = channels_last(lowering.input(), layer.layout), channels_last(lowering.output(), layer.layout)
    decline_if(not is_real(x.info), f"it pools {x.info.dtype.value}")
    quantized, keeps_type = has_integer_kernel(x.info), x.info.same_elements(result.info)
    if layer.function is not PoolingFunction.MAX and not (quantized and keeps_type):
        lowering.decline_unless_exact_is_optional()
    zero_point, is_l2 = per_tensor(x.info).zero_point, layer.function is PoolingFunction.L2

    def seen(value: Expr, fill: float) -> View:
        trimmed = [window.trimmed() for window in windows]
        return taps(bordered(lowering, x.shape, value, trimmed, fill), trimmed)

    def counts(dtype: np.dtype) -> Expr:
        return parameter(window_counts(windows, layer.count_padding)[..., None].astype(dtype), result.shape)

    def largest(stored: Expr) -> Expr:
        if not (quantized and keeps_type):
            value = decode(stored, F32, zero_point) * per_tensor(x.info).scale if quantized else stored
            return from_real(value, result.info, layer.clamp)
        return stored if layer.clamp == UNCLAMPED else stored.clamp(*stored_bounds(result.info, layer.clamp))

    def integer_mean(sums: Expr) -> Expr:
        if not keeps_type:
            return real_mean(sums.cast(F32) * per_tensor(x.info).scale)
        # The rounded quotient of two floats that hold integers is exact while the dividend keeps a spare bit.
        small = math.prod(layer.size) * 2 * 256**x.view.dtype.numpy.itemsize < 2**23
        divisor = counts((F32 if small else F64).numpy)
        stored = round_half_away((sums.cast(divisor.dtype) + divisor * zero_point) / divisor)
        return from_steps(stored - zero_point, result.info, layer.clamp)

    def real_mean(sums: Expr) -> Expr:
        mean = sums / counts(F32.numpy)
        return from_real(mean.apply(Op.SQRT) if is_l2 else mean, result.info, layer.clamp)

    if layer.function is PoolingFunction.MAX:
        image = seen(load(x.view), x.info.dtype.limits[0]) if quantized else seen(real(x), -math.inf)
        lowering.reduce(keeping_nan(Op.MAX, image.dtype), load(image), result.view, largest)
    elif quantized and layer.function is PoolingFunction.AVERAGE:
        carrier = I32 if math.prod(layer.size) * 256**x.view.dtype.numpy.itemsize < 2**31 else I64
        lowering.reduce(Op.ADD, steps(x.at(seen(load(x.view), zero_point)), carrier), result.view, integer_mean)
    else:
        decline_if(result.info.quantization, "it quantizes a sum of floats")
        value = load(seen(real(x), 0))
        lowering.reduce(Op.ADD, value * value if is_l2 else value, result.view, real_mean)


def sampled(image: View, axis: int, indices: Array) -> tuple[View, Expr]:
    """The view and the displacement that load `image.take(indices, axis)`."""
    shape = (*image.shape[:axis], len(indices), *image.shape[axis + 1 :])
    displacements = (indices * image.strides[axis]).astype(np.int32).reshape(-1, *[1] * (len(shape) - 1 - axis))
    return image.along(axis, slice(1)).broadcast_to(shape), parameter(displacements, shape)


@lowers(layers.Resize)
def resize(lowering: Lowering[layers.Resize]) -> None:
    layer = lowering.descriptor
    x, result = channels_last(lowering.input(), layer.layout), channels_last(lowering.output(), layer.layout)
    (_, height, width, _), (_, new_height, new_width, _) = x.shape, result.shape
    if layer.method is ResizeMethod.NEAREST:
        image = lowering.held(x.shape, converted(x, result.info))
        rows, columns = nearest_samples(layer, height, new_height), nearest_samples(layer, width, new_width)
        down = parameter((rows * image.strides[1]).astype(np.int32)[:, None, None], result.shape)
        across = parameter((columns * image.strides[2]).astype(np.int32)[:, None], result.shape)
        corner = image.pick(slice(None), slice(1), slice(1)).broadcast_to(result.shape)
        lowering.map(result.view, load(corner, down + across))
        return

    decline_if(not is_real(x.info), f"it interpolates {x.info.dtype.value}")
    fixed = resizes_in_fixed_point(x.info, result.info)

    def interpolated(image: View, axis: int, size: int) -> Expr:
        below, above, weight = (fixed_point_samples if fixed else linear_samples)(layer, image.shape[axis], size)
        (view, to_low), (_, to_high) = sampled(image, axis, below), sampled(image, axis, above)
        low, high, weight = load(view, to_low), load(view, to_high), weight.reshape(-1, *[1] * (3 - axis))
        if not fixed:
            return low + (high - low) * parameter(weight, view.shape)
        low, high = (each.cast(I32 if x.view.dtype is DataType.INT8 else I64) for each in (low, high))
        return (low << 10) + (high - low) * parameter((weight * 2**10).astype(low.dtype.numpy), view.shape)

    # Rows first, as CpuRef does, so that quantized results round alike.
    tall = interpolated(lowering.held(x.shape, load(x.view) if fixed else real(x)), 1, new_height)
    wide = interpolated(lowering.computed((x.shape[0], new_height, *x.shape[2:]), tall), 2, new_width)
    lowering.map(
        result.view, rounding_shift(wide, 20).cast(result.view.dtype) if fixed else from_real(wide, result.info)
    )
