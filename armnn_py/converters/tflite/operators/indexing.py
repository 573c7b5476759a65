"""Operators that read or write at positions given by another tensor."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor, indexing
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.converters.tflite.operators.convolution import signed_weights
from armnn_py.errors import FormatError
from armnn_py.graph import DataType
from armnn_py.layers import ReduceOperation, ScatterFunction

_SEGMENT_FUNCTIONS = {
    "UNSORTED_SEGMENT_SUM": ScatterFunction.ADD,
    "UNSORTED_SEGMENT_PROD": ScatterFunction.MUL,
    "UNSORTED_SEGMENT_MAX": ScatterFunction.MAX,
    "UNSORTED_SEGMENT_MIN": ScatterFunction.MIN,
}
_SUM, _MEAN, _ROOT_OF_SQUARES = range(3)
_SPARSE, _DENSE = 1, 2


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(node: TfliteOperator) -> Tensor:
    return node.emit(layers.Gather(), signed_weights(node, node.input(1)), node.input(0))


@converts("TOPK_V2")
def top_k(node: TfliteOperator) -> list[Tensor]:
    return node.builder.layer(layers.TopK(dtype=node.results[-1].dtype), *node.optionals(), output=node.results)


@converts("UNIQUE")
def unique(node: TfliteOperator) -> list[Tensor]:
    distinct, _, inverse, _ = node.builder.layer(layers.Unique(dtype=node.results[-1].dtype), *node.optionals())
    return [distinct, inverse]


@converts("ONE_HOT")
def one_hot(node: TfliteOperator) -> Tensor:
    indices, depth, on, off = node.inputs(4)
    return node.emit(layers.Select(), indexing.one_hot(indices, depth, node.options.get("axis", -1)), on, off)


@converts("SCATTER_ND")
def scatter_nd(node: TfliteOperator) -> Tensor:
    indices, updates, shape = node.inputs(3)
    return node.emit(layers.ScatterNd(ScatterFunction.ADD), updates.like(0).broadcast_to(shape), indices, updates)


@converts("SPARSE_TO_DENSE")
def sparse_to_dense(node: TfliteOperator) -> Tensor:
    indices, shape, values, default = node.inputs(4)
    rows = indices if indices.rank == 2 else indices.reshape(-1, 1)
    blank = default.reshape().broadcast_to(shape)
    return node.emit(layers.ScatterNd(), blank, rows, values.broadcast_to(rows.extent([0])))


@converts("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(node: TfliteOperator) -> Tensor:
    """The start is moved as far as it takes for the update to fit."""
    x, update, start = node.inputs(3)
    room = (x.shape - update.shape).cast(start.dtype)
    before = start.clip(0, room)
    inside = node.builder.full(update.shape, True, DataType.BOOL).pad(before, room - before)
    # The reshape tells inference what the start cannot change.
    return node.emit(layers.Select(), inside, update.pad(before, room - before), x).reshape(x.shape)


def _segments(function: ScatterFunction, rows: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    """Combines `rows` into `count` segments; `segments` says which each belongs to."""
    low, high = rows.dtype.limits if rows.dtype.is_integer else np.finfo(rows.dtype.numpy).max * np.array([-1, 1])
    neutral = {ScatterFunction.MUL: 1, ScatterFunction.MAX: low, ScatterFunction.MIN: high}.get(function, 0)
    empty = rows.like(neutral).broadcast_to(count.reshape(1), rows.extent(range(segments.rank, rows.rank)))
    return empty.apply(layers.ScatterNd(function), segments.unsqueeze(-1), rows)


@converts("SEGMENT_SUM")
def segment_sum(node: TfliteOperator) -> Tensor:
    rows, segments = node.inputs(2)
    last = node.builder.vector(segments, -1).reduce(ReduceOperation.MAX)
    return _segments(ScatterFunction.ADD, rows, segments, last + 1)


@converts(*_SEGMENT_FUNCTIONS)
def unsorted_segments(node: TfliteOperator) -> Tensor:
    """Rows with a negative segment go to a spare first one, which is then cut off."""
    rows, segments, count = node.inputs(3)
    combined = _segments(_SEGMENT_FUNCTIONS[node.kind], rows, (segments + 1).maximum(0), count + 1)
    return node.emit(layers.StridedSlice(end_mask=1), combined, [1], [0], [1])


@converts("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(node: TfliteOperator) -> Tensor:
    """Combines the weighted table rows of the entries of a sparse tensor that differ only in their last index."""
    if (combiner := node.options.get("combiner", _SUM)) not in (_SUM, _MEAN, _ROOT_OF_SQUARES):
        raise FormatError(f"{combiner} is not a combiner")
    ids, indices, dense_shape, weights, table = node.inputs(5)
    bags, bag_shape, weights = indices[:, :-1], dense_shape[:-1], weights.along(0, table.rank)

    def summed(rows: Tensor) -> Tensor:
        zeros = rows.like(0).broadcast_to(bag_shape, rows.extent(range(1, table.rank)))
        return zeros.apply(layers.ScatterNd(ScatterFunction.ADD), bags, rows)

    sums = summed(table.take(ids) * weights)
    if combiner == _SUM:
        return sums
    divisors = summed(weights) if combiner == _MEAN else summed(weights * weights).sqrt()
    is_empty = summed(weights.like(1).broadcast_to(weights.shape)).equals(0)
    return sums / divisors.unless(is_empty, 1)


@converts("HASHTABLE_LOOKUP")
def hashtable(node: TfliteOperator) -> list[Tensor]:
    rows, found = indexing.hashtable_lookup(*node.inputs(3))
    return [rows, found.cast(DataType.UINT8)]


@converts("LSH_PROJECTION")
def lsh(node: TfliteOperator) -> Tensor:
    if (kind := node.options["type"]) not in (_SPARSE, _DENSE):
        raise FormatError(f"{kind} is not a projection type")
    return indexing.lsh_projection(node.input(0), node.input(1), node.optional(2), dense=kind == _DENSE, distinct=True)


@converts("REVERSE_SEQUENCE")
def reverse_sequence(node: TfliteOperator) -> Tensor:
    return indexing.reversed_sequences(node.input(0), node.input(1), node.options["batch_dim"], node.options["seq_dim"])


@converts("MATRIX_DIAG")
def matrix_diag(node: TfliteOperator) -> Tensor:
    diagonal, size = node.input(), node.input().extent(-1)
    return node.emit(
        layers.Select(), indexing.diagonals(size, size).equals(0), diagonal.unsqueeze(-1), diagonal.like(0)
    )


@converts("MATRIX_SET_DIAG")
def matrix_set_diag(node: TfliteOperator) -> Tensor:
    x, diagonal = node.inputs(2)
    rows, columns = x.extent(-2), x.extent(-1)
    # A tall matrix has more rows than diagonal elements.
    by_row = diagonal.take(node.builder.arange(rows).minimum(columns - 1), axis=-1)
    return node.emit(layers.Select(), indexing.diagonals(rows, columns).equals(0), by_row.unsqueeze(-1), x)
