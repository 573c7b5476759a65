"""Operators that read, write or report positions."""

from __future__ import annotations

from armnn_py import layers
from armnn_py.converters.onnx.node import Node, converts
from armnn_py.converters.onnx.values import Value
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


def _places(x: Value, axis: int) -> Value:
    """Each element's own coordinate on that axis, in a shape that broadcasts against x."""
    return x.builder.arange(x.extent(axis)).along(x.axis(axis), x.rank)


def _coordinates(indices: Value, axis: int) -> Value:
    """For each index, the row of its own coordinates, with the one on `axis` replaced by the index."""
    axis = indices.axis(axis)
    columns = [
        indices.cast(DataType.INT64) if each == axis else _places(indices, each).broadcast_to(indices.shape)
        for each in range(indices.rank)
    ]
    return indices.builder.add(layers.Stack(-1), *columns)


@converts("Gather")
def gather(node: Node) -> Value:
    return node.input(0).take(node.input(1), node["axis"])


@converts("GatherND")
def gather_nd(node: Node) -> Value:
    return node.builder.add(layers.GatherNd(node.get("batch_dims", 0)), *node.inputs)


@converts("GatherElements")
def gather_elements(node: Node) -> Value:
    return node.input(0).apply(layers.GatherNd(), _coordinates(node.input(1), node["axis"]))


@converts("ScatterND", "ScatterElements", "Scatter")
def scatter(node: Node) -> Value:
    x, indices, updates = node.inputs
    rows = indices if node.operator == "ScatterND" else _coordinates(indices, node["axis"])
    layer = layers.ScatterNd(node.choose("reduction", _REDUCTIONS, "none"))
    if node.get("reduction") != "mean":
        return x.apply(layer, rows, updates)
    wide = DataType.FLOAT64 if x.dtype.is_float else DataType.UINT64 if x.dtype is DataType.UINT64 else DataType.INT64
    sums = x.cast(wide).apply(layer, rows, updates.cast(wide))
    counts = node.builder.full(x.shape, 1, wide).apply(layer, rows, node.builder.full(updates.shape, 1, wide))
    return (sums / counts if x.dtype.is_float else sums // counts).narrowed(x.dtype)


@converts("TensorScatter")
def tensor_scatter(node: Node) -> Value:
    cache, update, offsets = node.input(0), node.input(1), node.optional(2)
    axis = cache.axis(node["axis"])
    positions = node.builder.arange(update.extent(axis))
    if offsets is not None:
        positions = positions + offsets.along(0, axis + 1)
    if node.choose("mode", {"linear": False, "circular": True}):
        positions = positions % cache.extent(axis)
    return cache.apply(layers.ScatterNd(), _coordinates(positions.broadcast_to(update.shape[: axis + 1]), axis), update)


@converts("OneHot")
def one_hot(node: Node) -> Value:
    indices = node.input(0).cast(DataType.INT64).unsqueeze(node["axis"])
    depth, values = node.input(1).cast(DataType.INT64).reshape(), node.input(2)
    if node.version >= 11:
        indices = indices.unless(indices < 0, indices + depth)
    classes = node.builder.arange(depth).along(indices.axis(node["axis"]), indices.rank)
    return values.take(1).where(classes.equals(indices), values.take(0))


@converts("ReverseSequence")
def reverse_sequence(node: Node) -> Value:
    x, batch_axis = node.input(), node["batch_axis"]
    require({batch_axis, node["time_axis"]} == {0, 1}, "the batch and time axes must be the first two")
    x, lengths = x.moveaxis(batch_axis, 0), node.input(1).unsqueeze(1)
    times = node.builder.arange(x.extent(1))
    mirrored = (lengths - 1 - times).where(times < lengths, times)
    return x.apply(layers.Gather(axis=1, batch_dims=1), mirrored).moveaxis(0, batch_axis)


@converts("NonZero")
def non_zero(node: Node) -> Value:
    return node.input().apply(layers.NonZero(DataType.INT64)).transpose(1, 0)


@converts("Compress")
def compress(node: Node) -> Value:
    x = node.input() if "axis" in node.attributes else node.input().reshape(-1)
    return x.take(node.input(1).apply(layers.NonZero()).squeeze(1), node.get("axis", 0))


@converts("Unique")
def unique(node: Node) -> list[Value]:
    x = node.input() if "axis" in node.attributes else node.input().reshape(-1)
    return node.builder.layer(layers.Unique(node.get("axis", 0), bool(node["sorted"]), DataType.INT64), x)


@converts("NonMaxSuppression")
def non_max_suppression(node: Node) -> Value:
    boxes, constant = node.input(0), node.builder.constant
    if node["center_point_box"]:
        centres, halves = boxes[:, :, :2], boxes[:, :, 2:] / 2
        boxes = node.builder.concat([centres - halves, centres + halves], 2)
    limit, overlap = node.optional(2) or constant(0), node.optional(3) or constant(0, DataType.FLOAT32)
    return boxes.apply(layers.NonMaxSuppression(dtype=DataType.INT64), node.input(1), limit, overlap, node.optional(4))
