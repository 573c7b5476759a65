"""TFLite's sparse tensor encoding: each dimension dense or compressed, in any order, with optional blocks."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from armnn_py.errors import GraphError
from armnn_py.graph.tensor import Array


@dataclass(frozen=True, eq=False)
class DimensionMetadata:
    """One level of the encoding: dense with a `dense_size`, or CSR with segments and indices."""

    dense_size: int | None = None
    array_segments: Sequence[int] | Array = ()
    array_indices: Sequence[int] | Array = ()

    @property
    def is_dense(self) -> bool:
        return self.dense_size is not None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, DimensionMetadata)
            and self.dense_size == other.dense_size
            and np.array_equal(self.array_segments, other.array_segments)
            and np.array_equal(self.array_indices, other.array_indices)
        )

    def entries(self, above: int, extent: int) -> int:
        """How many entries this level has, given the number in the level above."""
        if self.is_dense:
            if self.dense_size != extent:
                raise GraphError(f"a dense dimension of size {self.dense_size} stands for an extent of {extent}")
            return above * extent
        if len(self.array_segments) != above + 1:
            raise GraphError(f"a compressed dimension has {len(self.array_segments)} segment bounds, not {above + 1}")
        return len(self.array_indices)

    def descend(self, positions: Array, extent: int) -> Array:
        """The flat positions of this level's entries, given those of the level above."""
        if self.is_dense:
            return np.ravel(positions[:, None] * extent + np.arange(extent))
        segments, indices = np.asarray(self.array_segments, np.int64), np.asarray(self.array_indices, np.int64)
        if segments[0] != 0 or segments[-1] != len(indices) or (np.diff(segments) < 0).any():
            raise GraphError(f"a compressed dimension's segments do not rise from 0 to its {len(indices)} indices")
        if ((indices < 0) | (indices >= extent)).any():
            raise GraphError(f"a compressed dimension has an index outside its extent of {extent}")
        below: Array = np.repeat(positions, np.diff(segments)) * extent + indices
        if (np.diff(np.sort(below)) == 0).any():
            raise GraphError("a compressed dimension repeats an index within a segment")
        return below


@dataclass(frozen=True)
class Sparsity:
    """Where a sparse tensor's stored values lie in the dense one.

    `traversal_order` lists the tensor's n dimensions, then k block dimensions numbered from n, in storage order.
    Block dimension n + i divides dimension `block_map[i]`. `dim_metadata` follows `traversal_order`.
    """

    traversal_order: Sequence[int]
    block_map: Sequence[int]
    dim_metadata: Sequence[DimensionMetadata]

    def __post_init__(self) -> None:
        object.__setattr__(self, "traversal_order", tuple(map(int, self.traversal_order)))
        object.__setattr__(self, "block_map", tuple(map(int, self.block_map)))
        object.__setattr__(self, "dim_metadata", tuple(self.dim_metadata))
        if len(self.dim_metadata) != len(self.traversal_order):
            raise GraphError("sparsity needs one dim_metadata entry for each entry of traversal_order")

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The extent of each block dimension."""
        levels = dict(zip(self.traversal_order, self.dim_metadata, strict=True))
        return tuple(levels[block].dense_size or 0 for block in sorted(levels)[len(levels) - len(self.block_map) :])

    @property
    def compressed(self) -> tuple[int, ...]:
        """The dimensions that are stored as CSR."""
        levels = zip(self.traversal_order, self.dim_metadata, strict=True)
        return tuple(dimension for dimension, level in levels if not level.is_dense)

    def decode(self, values: Array, shape: Sequence[int]) -> Array:
        """The dense tensor. Elements that are not stored are 0."""
        _check_order(self.traversal_order, self.block_map, len(shape))
        dense = np.zeros(shape, values.dtype)
        stored = _in_storage_order(dense, self.traversal_order, self.block_map, self.block_shape)
        # Counted first, since a few bytes of metadata can describe billions of positions.
        count = 1
        for level, extent in zip(self.dim_metadata, stored.shape, strict=True):
            count = level.entries(count, extent)
        if values.size != count:
            raise GraphError(f"a sparse tensor has {values.size} values, but its metadata describes {count}")
        positions = np.zeros(1, np.int64)
        for level, extent in zip(self.dim_metadata, stored.shape, strict=True):
            positions = level.descend(positions, extent)
        stored.flat[positions] = values.ravel()
        return dense

    @classmethod
    def encode(
        cls,
        dense: Array,
        *,
        traversal_order: Sequence[int] | None = None,
        block_map: Sequence[int] = (),
        block_shape: Sequence[int] = (),
        compressed: Collection[int] | None = None,
    ) -> tuple[Sparsity, Array]:
        """The encoding of `dense` and the values to store.

        `compressed` names the CSR dimensions; by default, the last of the tensor's own in traversal order.
        """
        order = tuple(range(dense.ndim + len(block_map)) if traversal_order is None else traversal_order)
        _check_order(order, block_map, dense.ndim)
        compressed = order[dense.ndim - 1 : dense.ndim] if compressed is None else compressed
        if not set(compressed) <= set(range(dense.ndim)):
            raise GraphError(f"only the tensor's own {dense.ndim} dimensions can be compressed, not {compressed}")
        stored = _in_storage_order(dense, order, block_map, block_shape)
        rows, levels = stored.reshape(1, stored.size), []
        for depth, (dimension, extent) in enumerate(zip(order, stored.shape, strict=True)):
            entries = rows.reshape(len(rows), extent, math.prod(stored.shape[depth + 1 :]))
            if dimension in compressed:
                kept = entries.any(axis=2)
                segments = np.concatenate([[0], np.cumsum(np.sum(kept, axis=1))])
                levels.append(DimensionMetadata(None, segments.astype(np.int32), np.nonzero(kept)[1].astype(np.int32)))
                rows = entries[kept]
            else:
                levels.append(DimensionMetadata(extent))
                rows = entries.reshape(len(rows) * extent, entries.shape[2])
        return cls(order, block_map, levels), rows.flatten()


def _check_order(order: Sequence[int], block_map: Sequence[int], rank: int) -> None:
    if sorted(order) != list(range(rank + len(block_map))):
        raise GraphError(f"traversal order {list(order)} does not fit rank {rank} with {len(block_map)} blocks")
    if len(set(block_map)) != len(block_map) or not set(block_map) <= set(range(rank)):
        raise GraphError(f"block map {list(block_map)} does not name distinct dimensions of a rank-{rank} tensor")


def _in_storage_order(
    dense: Array, order: Sequence[int], block_map: Sequence[int], block_shape: Sequence[int]
) -> Array:
    """A view of `dense` with its blocks split off and its axes in traversal order."""
    if len(block_shape) != len(block_map):
        raise GraphError(f"block shape {list(block_shape)} does not match block map {list(block_map)}")
    blocks = {dimension: (dense.ndim + block, block_shape[block]) for block, dimension in enumerate(block_map)}
    extents: dict[int, int] = {}
    for dimension, extent in enumerate(dense.shape):
        extents[dimension] = extent
        if dimension in blocks:
            block, size = blocks[dimension]
            if size < 1 or extent % size:
                raise GraphError(f"dense blocks of {size} do not divide the extent {extent} of dimension {dimension}")
            extents[dimension], extents[block] = extent // size, size
    return dense.reshape(list(extents.values())).transpose([list(extents).index(dimension) for dimension in order])
