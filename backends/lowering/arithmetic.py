"""The arithmetic of a sum of products: in what type the operands meet, and how the sum becomes the result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from armnn_py.backends.lowering.context import Lowering, Placed, decline_if, is_real
from armnn_py.backends.lowering.expressions import F32, F64, I32, I64, Expr, decode, load, parameter
from armnn_py.backends.lowering.numbers import Clamp, from_real, from_steps, real, rescaled, steps
from armnn_py.backends.lowering.views import View
from armnn_py.backends.rescaling import Rescale, per_tensor, real_bias, stored_bounds, sums_as_integers
from armnn_py.graph import Array, DataType, TensorInfo
from armnn_py.layers.elementwise import UNCLAMPED

RescaleRule = Callable[[TensorInfo, TensorInfo, TensorInfo | None, TensorInfo], Rescale]

_FLOAT32_INTEGERS = 2**24


class Arithmetic(ABC):
    """Of a layer whose inputs are the data, the weights and perhaps a bias."""

    zero = 0
    """What `data` gives for real zero."""

    def __init__(self, lowering: Lowering[Any]) -> None:
        self.lowering = lowering
        self.filter_axis: int = lowering.descriptor.filter_axis
        self.x, self.weights, self.result = lowering.input(0), lowering.input(1), lowering.output()
        self.bias = lowering.optional(2)
        self.clamp: Clamp = getattr(lowering.descriptor, "clamp", UNCLAMPED)

    @abstractmethod
    def data(self, x: Placed) -> Expr:
        """An arrangement of x, as the kernel multiplies it."""

    @abstractmethod
    def filters(self) -> View:
        """The weights as the kernel multiplies them, in their own shape."""

    @abstractmethod
    def finish(self, sums: Expr, shape: tuple[int, ...], channels: tuple[int, ...]) -> Expr:
        """The stored result. The last axes of the domain `shape`, of extents `channels`, run over the filters."""


class RealSum(Arithmetic):
    """Floats. Quantized constant weights stay narrow, and their scales apply to the sums."""

    @property
    def _weight_scales(self) -> Array | None:
        quantization, rank = self.weights.info.quantization, len(self.weights.shape)
        if quantization is None or self.weights.view.data is None or any(quantization.zero_points):
            return None
        by_filter = quantization.axis is None or (quantization.axis - self.filter_axis) % rank == 0
        narrow = self.weights.view.dtype is DataType.INT8
        return np.array(quantization.scales, np.float32) if by_filter and narrow else None

    def data(self, x: Placed) -> Expr:
        return real(x)

    def filters(self) -> View:
        view, data = self.weights.view, self.weights.view.data
        if view.dtype is F32 or self._weight_scales is not None:
            return view
        if data is None:
            return self.lowering.computed(view.shape, real(self.weights))
        return View.constant(self.weights.info.dequantize(data).astype(np.float32))

    def finish(self, sums: Expr, shape: tuple[int, ...], channels: tuple[int, ...]) -> Expr:
        if (scales := self._weight_scales) is not None:
            sums *= parameter(scales.reshape(channels if scales.size > 1 else ()), shape)
        if self.bias is not None and (stored := self.bias.view.data) is not None:
            values = real_bias(self.x.info, self.weights.info, self.bias.info, stored)
            sums += parameter(values.astype(np.float32).reshape(channels), shape)
        elif self.bias is not None:
            decline_if(not self.bias.info.dtype.is_float, "its integer bias is not a constant")
            sums += real(self.bias.at(self.bias.view.reshape(channels).broadcast_to(shape))).cast(F32)
        return from_real(sums, self.result.info, self.clamp)


class IntegerSum(Arithmetic):
    """Exact sums of stored integers less their zero points, carried in a type that cannot lose a bit of them."""

    def __init__(self, lowering: Lowering[Any], rule: RescaleRule, depthwise: bool, whole_filters: bool) -> None:
        super().__init__(lowering)
        self._rule = rule
        self._byte_origin = 128 if self.x.info.dtype is DataType.UINT8 else 0
        peak = self._largest_sum(_FLOAT32_INTEGERS if depthwise else 2**31)
        self._total_bound = peak + (0 if self.bias is None else _largest(self.bias))
        ranges = map(_step_range, (self.x.info, self.weights.info))
        if depthwise:
            # No instruction multiplies and adds integers lane by lane as fast as floats, which are exact up to 2**24.
            self.carrier = F32 if peak < _FLOAT32_INTEGERS else I32 if peak < 2**31 else F64
        elif peak >= 2**31 or any(low < -(2**15) or high >= 2**15 for low, high in ranges):
            self.carrier = F64
        elif whole_filters and self._fits_bytes():
            self.carrier = DataType.INT8
            self.zero = per_tensor(self.x.info).zero_point - self._byte_origin
        else:
            self.carrier = DataType.INT16

    def _fits_bytes(self) -> bool:
        """Bytes cannot have their zero point subtracted, so its share of the sum has to be known beforehand."""
        narrow = self.x.view.dtype.numpy.itemsize == 1 and self.weights.view.dtype is DataType.INT8
        constant = self.weights.view.data is not None and not any(per_tensor(self.weights.info).zero_points)
        return self.lowering.machine.byte_products and narrow and constant

    def _largest_sum(self, limit: int) -> int:
        """A bound on a sum's magnitude: from the types or, if that one reaches `limit`, from the weights themselves."""
        x_peak, weight_peak = (max(map(abs, _step_range(each.info))) for each in (self.x, self.weights))
        loose = x_peak * weight_peak * (self.weights.view.size // self.weights.shape[self.filter_axis])
        if loose < limit or (weights := self._weight_steps()) is None:
            return loose
        return x_peak * int(self._per_filter(abs(weights)).max())

    def _per_filter(self, values: Array) -> Array:
        by_filter = np.moveaxis(values, self.filter_axis, 0)
        return np.asarray(by_filter.reshape(len(by_filter), -1).sum(axis=1, dtype=np.int64))

    def _weight_steps(self) -> Array | None:
        data = self.weights.view.data
        return None if data is None else data - per_tensor(self.weights.info).broadcast(data.ndim)[1]

    def data(self, x: Placed) -> Expr:
        if self.carrier is DataType.INT8:
            return decode(load(x.view), self.carrier, self._byte_origin) if self._byte_origin else load(x.view)
        as_stored = x.view.dtype is self.carrier and not per_tensor(x.info).zero_point
        return load(x.view) if as_stored else steps(x, self.carrier)

    def filters(self) -> View:
        view = self.weights.view
        if view.data is None:
            return self.lowering.held(view.shape, self.data(self.weights))
        if view.dtype is DataType.INT8 and not any(per_tensor(self.weights.info).zero_points):
            return view
        return View.constant(np.asarray(self._weight_steps(), self.carrier.numpy))

    def finish(self, sums: Expr, shape: tuple[int, ...], channels: tuple[int, ...]) -> Expr:
        exact = self.lowering.needs_reference_bits(self.x, self.result)
        raw = self.result.info.quantization is None
        if sums.dtype is not F32 or exact or raw or self._total_bound >= _FLOAT32_INTEGERS:
            sums = sums.cast(I32 if self._total_bound < 2**30 else I64)
        if self.zero:
            share = -self.zero * self._per_filter(np.asarray(self.weights.view.data))
            sums += parameter(share.astype(sums.dtype.numpy).reshape(channels), shape)
        if self.bias is not None and (stored := self.bias.view.data) is not None:
            sums += parameter(stored.astype(sums.dtype.numpy).reshape(channels), shape)
        elif self.bias is not None:
            sums += load(self.bias.view.reshape(channels).broadcast_to(shape)).cast(sums.dtype)
        if raw:
            return from_real(sums.clamp(*I32.limits) if sums.dtype is I64 else sums, self.result.info, self.clamp)
        rescale = self._rule(self.x.info, self.weights.info, self.bias.info if self.bias else None, self.result.info)
        floored = stored_bounds(self.result.info, self.clamp)[0] >= per_tensor(self.result.info).zero_point
        return from_steps(rescaled(sums, rescale, shape, exact, channels, floored), self.result.info, self.clamp)


def _step_range(info: TensorInfo) -> tuple[int, int]:
    (low, high), zero_points = info.dtype.limits, per_tensor(info).zero_points
    return low - max(zero_points), high - min(zero_points)


def _largest(bias: Placed) -> int:
    data = bias.view.data
    return bias.info.dtype.limits[1] if data is None else max(int(data.max()), -int(data.min()))


def arithmetic_of(
    lowering: Lowering[Any], rule: RescaleRule, *, depthwise: bool = False, whole_filters: bool = True
) -> Arithmetic:
    """`whole_filters` says whether each sum takes in all the weights of its filter."""
    x, weights, result = (each.info for each in (lowering.input(0), lowering.input(1), lowering.output()))
    bias = lowering.optional(2)
    if sums_as_integers(x, weights, bias.info if bias else None, result, lowering.descriptor.filter_axis):
        return IntegerSum(lowering, rule, depthwise, whole_filters)
    decline_if(not is_real(x) or not is_real(weights), f"it multiplies {x} by {weights}")
    decline_if(result.quantization, "it quantizes a sum of floats")
    return RealSum(lowering)
