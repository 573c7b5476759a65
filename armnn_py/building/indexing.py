"""Decompositions of operators that compute with positions."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building.tensors import Tensor
from armnn_py.graph import DataType
from armnn_py.layers import ReduceOperation
from armnn_py.layers.shapes import require


def places(x: Tensor, axis: int) -> Tensor:
    """Each element's own coordinate on that axis, in a shape that broadcasts against x."""
    return x.builder.arange(x.extent(axis)).along(x.axis(axis), x.rank)


def diagonals(rows: Tensor, columns: Tensor) -> Tensor:
    """For each place in a matrix of these extents, how far it lies above the main diagonal."""
    return rows.builder.arange(columns) - rows.builder.arange(rows).unsqueeze(1)


def one_hot(indices: Tensor, depth: Tensor, axis: int) -> Tensor:
    """Whether each place along a new axis is the one that the index names."""
    indices, classes = indices.unsqueeze(axis), indices.builder.arange(depth).cast(indices.dtype)
    return indices.equals(classes if axis == -1 else classes.along(indices.axis(axis), indices.rank))


def reversed_sequences(x: Tensor, lengths: Tensor, batch_axis: int, time_axis: int) -> Tensor:
    """Reverses the first `lengths[i]` steps of sequence i, and leaves the others in place."""
    order = [batch_axis, time_axis, *(axis for axis in range(x.rank) if axis not in (batch_axis, time_axis))]
    times = x.builder.arange(x.extent(time_axis))
    lengths = lengths.cast(times.dtype).unsqueeze(1)
    mirrored = (lengths - 1 - times).where(times < lengths, times)
    taken = x.transpose(*order).apply(layers.Gather(axis=1, batch_dims=1), mirrored)
    return taken.transpose(*np.argsort(order).tolist())


def hashtable_lookup(wanted: Tensor, keys: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The row of each key that is found and stored zeros for the others, and which were found."""
    matches = wanted.unsqueeze(1).equals(keys)
    found, taken = matches.reduce(ReduceOperation.MAX, 1), rows.take(matches.apply(layers.ArgMinMax(), 1))
    zero = rows.builder.stored(np.zeros((), rows.dtype.numpy), rows.info)
    return taken.where(found.along(0, rows.rank), zero), found


def lsh_projection(seeds: Tensor, x: Tensor, weights: Tensor | None, *, dense: bool, distinct: bool) -> Tensor:
    """Seeds are [functions, bits]. The result lists every bit if `dense`, and otherwise each function's as a number.

    `distinct` gives each function a range of numbers of its own.
    """
    fits = seeds.info.rank == 2 and seeds.info.is_static and seeds.info.static_shape[1] <= 32
    require(fits, f"the seeds must be a matrix of known shape with at most 32 columns, not {seeds.info}")
    functions, width = seeds.info.static_shape
    bits = seeds.apply(layers.LshProjection(), x, weights).cast(DataType.INT32)
    if dense:
        return bits.reshape(-1)
    numbers = (bits * (1 << np.arange(width)[::-1])).sum(1)
    return numbers + (np.arange(functions) << width) if distinct else numbers
