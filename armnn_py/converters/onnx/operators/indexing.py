"""Operators that read, write or report positions."""

from __future__ import annotations

from armnn_py import layers
from armnn_py.building import Tensor, indexing
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.graph import DataType
from armnn_py.layers import ScatterFunction
from armnn_py.layers.shapes import require

_REDUCTIONS = {
    "none": ScatterFunction.UPDATE,
    "add": ScatterFunction.ADD,
    "mean": ScatterFunction.ADD,
    "mul": ScatterFunction.MUL,
    "max": ScatterFunction.MAX,
    "min": ScatterFunction.MIN,
}


def _coordinates(indices: Tensor, axis: int) -> Tensor:
    """For each index, the row of its own coordinates, with the one on `axis` replaced by the index."""
    axis = indices.axis(axis)
    columns = [
        indices.cast(DataType.INT64) if each == axis else indexing.places(indices, each).broadcast_to(indices.shape)
        for each in range(indices.rank)
    ]
    return indices.builder.stack(columns, -1)


@converts("GatherElements")
def gather_elements(node: OnnxNode) -> Tensor:
    return node.input(0).apply(layers.GatherNd(), _coordinates(node.input(1), node["axis"]))


@converts("ScatterND", "ScatterElements", "Scatter")
def scatter(node: OnnxNode) -> Tensor:
    x, indices, updates = node.inputs()
    rows = indices if node.kind == "ScatterND" else _coordinates(indices, node["axis"])
    layer = layers.ScatterNd(node.choose("reduction", _REDUCTIONS, "none"))
    if node.get("reduction") != "mean":
        return x.apply(layer, rows, updates)
    wide = DataType.FLOAT64 if x.dtype.is_float else DataType.UINT64 if x.dtype is DataType.UINT64 else DataType.INT64
    sums = x.cast(wide).apply(layer, rows, updates.cast(wide))
    counts = node.builder.full(x.shape, 1, wide).apply(layer, rows, node.builder.full(updates.shape, 1, wide))
    return (sums / counts if x.dtype.is_float else sums // counts).narrowed(x.dtype)


@converts("TensorScatter")
def tensor_scatter(node: OnnxNode) -> Tensor:
    cache, update, offsets = node.input(0), node.input(1), node.optional(2)
    axis = cache.axis(node["axis"])
    positions = node.builder.arange(update.extent(axis))
    if offsets is not None:
        positions = positions + offsets.along(0, axis + 1)
    if node.choose("mode", {"linear": False, "circular": True}):
        positions = positions % cache.extent(axis)
    return cache.apply(layers.ScatterNd(), _coordinates(positions.broadcast_to(update.shape[: axis + 1]), axis), update)


@converts("OneHot")
def one_hot(node: OnnxNode) -> Tensor:
    indices = node.input(0).cast(DataType.INT64)
    depth, values = node.input(1).cast(DataType.INT64).reshape(), node.input(2)
    if node.version >= 11:
        indices = indices.unless(indices < 0, indices + depth)
    return indexing.one_hot(indices, depth, node["axis"]).select(values.take(1), values.take(0))


@converts("ReverseSequence")
def reverse_sequence(node: OnnxNode) -> Tensor:
    axes = node["batch_axis"], node["time_axis"]
    require(set(axes) == {0, 1}, "the batch and time axes must be the first two")
    return indexing.reversed_sequences(node.input(0), node.input(1), *axes)


@converts("NonZero")
def non_zero(node: OnnxNode) -> Tensor:
    return node.input().apply(layers.NonZero(DataType.INT64)).transpose(1, 0)


@converts("Compress")
def compress(node: OnnxNode) -> Tensor:
    x = node.input() if "axis" in node.attributes else node.input().reshape(-1)
    return x.take(node.input(1).apply(layers.NonZero()).squeeze(1), node.get("axis", 0))


@converts("Unique")
def unique(node: OnnxNode) -> list[Tensor]:
    x = node.input() if "axis" in node.attributes else node.input().reshape(-1)
    return node.builder.layer(layers.Unique(node.get("axis", 0), bool(node["sorted"]), DataType.INT64), x)


@converts("NonMaxSuppression")
def non_max_suppression(node: OnnxNode) -> Tensor:
    boxes, constant = node.input(0), node.builder.constant
    if node["center_point_box"]:
        centres, halves = boxes[:, :, :2], boxes[:, :, 2:] / 2
        boxes = node.builder.concat([centres - halves, centres + halves], 2)
    limit, overlap = node.optional(2) or constant(0), node.optional(3) or constant(0, DataType.FLOAT32)
    return boxes.apply(layers.NonMaxSuppression(dtype=DataType.INT64), node.input(1), limit, overlap, node.optional(4))
