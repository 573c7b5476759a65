"""Layers that make a sequence, or work along one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from armnn_py.graph import DataType, Descriptor, Operand, Shape, TensorInfo
from armnn_py.layers.shapes import check_axis, is_single, one_extent, one_integer, require, with_extent


@dataclass(frozen=True)
class Range(Descriptor):
    """start, start + step, and so on, up to but without `limit`."""

    def infer_shape(self, start: Operand, limit: Operand, step: Operand) -> Shape:
        for bound in (start, limit, step):
            require(is_single(bound.shape), f"the bounds and the step are single numbers, not {bound.info}")
        if all(bound.dtype.is_integer for bound in (start, limit, step)):
            return (self._count(start.extents(), limit.extents(), step.integers()),)
        if start.value is None or limit.value is None or step.value is None:
            return (None,)
        first, end, stride = (value.reshape(()) for value in (start.value, limit.value, step.value))
        require(stride != 0, "the step cannot be 0")
        # In the operands' own precision, which decides whether a last element is just inside the limit.
        count = (end - first) / stride
        require(math.isfinite(count), f"the range from {first} to {end} by {stride} has no end")
        return (max(0, math.ceil(count)),)

    @staticmethod
    def _count(start: list[int] | None, limit: list[int] | None, step: list[int] | None) -> int | None:
        if start is None or limit is None or step is None:
            return None
        require(step[0] != 0, "the step cannot be 0")
        count = -((start[0] - limit[0]) // step[0])
        return count if count >= 0 else 0


@dataclass(frozen=True)
class CumSum(Descriptor):
    """The running sum along `axis`."""

    exclusive: bool = False
    """Whether each sum leaves out its own element."""
    reverse: bool = False

    def infer_shape(self, x: Operand, axis: Operand) -> Shape:
        if (along := one_integer(axis, "the axis")) is not None:
            check_axis(along, x.rank)
        return x.shape


@dataclass(frozen=True)
class FourierTransform(Descriptor):
    """The discrete Fourier transform along `axis`, of x cropped or padded with zeros to `length`.

    The result is complex. With `onesided`, a real signal has only the first length // 2 + 1 frequencies,
    and the inverse takes those and gives real numbers.
    """

    axis: int = -1
    inverse: bool = False
    onesided: bool = False

    def infer(self, x: Operand, length: Operand) -> Sequence[TensorInfo]:
        extent = one_extent(length, "the length")
        require(extent is None or extent > 0, f"the length must be positive, not {extent}")
        if self.onesided and not self.inverse:
            require(x.dtype.numpy.kind != "c", "a one-sided transform takes real numbers")
            extent = None if extent is None else extent // 2 + 1
        double = x.dtype in (DataType.FLOAT64, DataType.COMPLEX128)
        if self.onesided and self.inverse:
            dtype = DataType.FLOAT64 if double else DataType.FLOAT32
        else:
            dtype = DataType.COMPLEX128 if double else DataType.COMPLEX64
        return [TensorInfo(None if x.shape is None else with_extent(x.shape, self.axis, extent), dtype)]
