"""The two forms of an ONNX sequence. A network has only tensors, so neither form becomes part of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from armnn_py import layers
from armnn_py.building import GraphBuilder, Tensor
from armnn_py.errors import UnsupportedError
from armnn_py.graph import DataType
from armnn_py.layers import ReduceOperation
from armnn_py.layers.shapes import check_axis


@dataclass(frozen=True)
class TensorList:
    """A sequence whose length is known when the model is loaded. It costs nothing to run."""

    tensors: tuple[Tensor, ...]
    dtype: DataType

    def mapped(self, function: Callable[[Tensor], Tensor]) -> TensorList:
        return replace(self, tensors=tuple(map(function, self.tensors)))

    def packed(self, builder: GraphBuilder) -> PackedList:
        if not self.tensors:
            return PackedList(builder.full(0, 0, self.dtype), builder.full([0, 0], 0, DataType.INT64), None)
        elements = builder.concat([tensor.reshape(tensor.shape.product()) for tensor in self.tensors], 0)
        rank = common_rank(*(tensor.rank for tensor in self.tensors))
        return PackedList(elements, builder.stack([tensor.shape for tensor in self.tensors]), rank)


@dataclass(frozen=True)
class PackedList:
    """A sequence of any length, as two tensors. Its tensors have one rank."""

    elements: Tensor
    """Those of each tensor, one tensor after the other."""
    shapes: Tensor
    """A row of extents for each tensor."""
    rank: int | None
    """None if the sequence started empty, and nothing is known to have been inserted."""

    @classmethod
    def split(cls, x: Tensor, axis: int, sizes: Tensor, keep_axis: bool) -> PackedList:
        axis, rows = x.axis(axis), _packed_rows(x.shape[: x.axis(axis)].product(), sizes).reshape(-1)
        _, order = x.builder.layer(layers.TopK(largest=False), rows, rows.extent(0))
        elements = x.reshape(rows.extent(0), x.shape[axis + 1 :].product()).take(order).reshape(x.shape.product())
        shapes = sizes.unsqueeze(1).where(x.builder.arange(x.rank).equals(axis), x.shape)
        kept = [each for each in range(x.rank) if keep_axis or each != axis]
        return cls(elements, shapes.take(kept, 1), len(kept))

    def mapped(self, function: Callable[[Tensor], Tensor]) -> PackedList:
        return replace(self, elements=function(self.elements), shapes=function(self.shapes))

    def packed(self, builder: GraphBuilder) -> PackedList:
        return self

    @property
    def length(self) -> Tensor:
        return self.shapes.extent(0)

    def _offset(self, position: Tensor) -> Tensor:
        return self.shapes[:position].reduce(ReduceOperation.PROD, 1).sum()

    def _shape(self, position: Tensor | int) -> Tensor:
        shape = self.shapes.take(position)
        return shape if self.rank is None else shape.reshape(self.rank)

    def at(self, position: Tensor) -> Tensor:
        start, shape = self._offset(position), self._shape(position)
        return self.elements[start : start + shape.product()].reshape(shape)

    def with_rank(self, rank: int | None) -> PackedList:
        """An empty sequence of unknown rank has no columns yet."""
        if self.rank is not None or rank is None:
            return self
        return PackedList(self.elements, self.shapes.reshape(self.length, rank), rank)

    def extended(self, appended: PackedList) -> PackedList:
        """By plain concatenations, of which the optimizer makes the stacked results of a loop."""
        rank, concat = common_rank(self.rank, appended.rank), self.elements.builder.concat
        shapes = concat([self.with_rank(rank).shapes, appended.shapes], 0)
        return PackedList(concat([self.elements, appended.elements], 0), shapes, rank)

    def spliced(self, start: Tensor, stop: Tensor, inserted: PackedList) -> PackedList:
        """With the tensors of `inserted` in place of those from `start` up to `stop`."""
        rank, concat = common_rank(self.rank, inserted.rank), self.elements.builder.concat
        # An empty sequence of unknown rank has no columns yet.
        own, new = (
            each.shapes if rank is None else each.shapes.reshape(each.length, rank) for each in (self, inserted)
        )
        parts = [self.elements[: self._offset(start)], inserted.elements, self.elements[self._offset(stop) :]]
        return PackedList(concat(parts, 0), concat([own[:start], *[new] * (rank is not None), own[stop:]], 0), rank)

    def stacked(self, axis: int) -> Tensor:
        whole = self.elements.reshape(self.length, self._shape(0))
        return whole.moveaxis(0, axis) if axis else whole

    def joined(self, axis: int) -> Tensor:
        axis, first = check_axis(axis, self.rank), self._shape(0)
        before, sizes, after = first[:axis], self.shapes.take(axis, 1), first[axis + 1 :]
        rows = _packed_rows(before.product(), sizes)
        return (
            self.elements.reshape(rows.shape.product(), after.product()).take(rows).reshape(before, sizes.sum(), after)
        )


def common_rank(*ranks: int | None) -> int | None:
    known = {rank for rank in ranks if rank is not None}
    if len(known) > 1:
        raise UnsupportedError(f"a sequence that changes at run time must hold one rank, not {sorted(known)}")
    return known.pop() if known else None


def _packed_rows(outer: Tensor, sizes: Tensor) -> Tensor:
    """Where each row of a tensor [outer, sum of sizes, row] lies once its parts along the middle axis are packed."""
    arange = sizes.builder.arange
    places, ends = arange(sizes.sum()), sizes.apply(layers.CumSum(), 0)
    part = (places.unsqueeze(1) >= ends).cast(DataType.INT64).sum(1)
    size, start = sizes.take(part), (ends - sizes).take(part)
    return start * outer + arange(outer).unsqueeze(1) * size + (places - start)
