"""Layers that pick elements by their values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_py.graph import DataType, Descriptor, Operand, TensorInfo
from armnn_py.graph.traits import Indices
from armnn_py.layers.shapes import check_axis, check_indexable, one_extent, require, with_extent


@dataclass(frozen=True)
class TopK(Descriptor):
    """The `k` largest, or smallest, elements along `axis`, in order, and their indices. Ties keep their order."""

    axis: int = -1
    largest: bool = True
    dtype: DataType = DataType.INT32

    traits = (Indices((1,)),)
    output_count = 2

    def infer(self, x: Operand, k: Operand) -> Sequence[TensorInfo]:
        count, shape = one_extent(k, "k"), x.shape
        if shape is not None:
            extent = shape[check_axis(self.axis, x.rank)]
            fits = count is None or (count >= 0 and (extent is None or count <= extent))
            require(fits, f"{count} elements cannot be taken from axis {self.axis} of {x.info}")
            check_indexable(extent, self.dtype)
            shape = with_extent(shape, self.axis, count)
        return [x.info.with_shape(shape), TensorInfo(shape, self.dtype)]


@dataclass(frozen=True)
class NonZero(Descriptor):
    """The coordinates of the elements that are not zero, one row each, in row-major order."""

    dtype: DataType = DataType.INT64

    traits = (Indices(),)

    def infer(self, x: Operand) -> Sequence[TensorInfo]:
        for extent in x.shape or ():
            check_indexable(extent, self.dtype)
        return [TensorInfo((None, x.rank), self.dtype)]


@dataclass(frozen=True)
class Unique(Descriptor):
    """The distinct slices along `axis`, in the order in which they first occur unless `sorted`.

    Further results: where each first occurs, which of them each slice of x is, and how often each occurs.
    """

    axis: int = 0
    sorted: bool = False
    dtype: DataType = DataType.INT32

    traits = (Indices((1, 2, 3)),)
    output_count = 4

    def infer(self, x: Operand) -> Sequence[TensorInfo]:
        distinct = x.info.with_shape(None if x.shape is None else with_extent(x.shape, self.axis, None))
        for_distinct = TensorInfo((None,), self.dtype)
        slices = None if x.shape is None else x.shape[self.axis]
        check_indexable(slices, self.dtype)
        return [distinct, for_distinct, TensorInfo((slices,), self.dtype), for_distinct]
