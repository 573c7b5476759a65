"""Operators that combine, rank or normalize the elements along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from armnn_py import layers
from armnn_py.converters.onnx.model import data_type
from armnn_py.converters.onnx.node import Node, converts
from armnn_py.converters.onnx.operators.shapes import flattened
from armnn_py.converters.onnx.values import Operand, Value
from armnn_py.graph import DataType
from armnn_py.layers import ReduceOperation, UnaryOperation
from armnn_py.layers.shapes import require

_PLAIN = {f"Reduce{operation.name.title()}": operation for operation in ReduceOperation}

Formula: TypeAlias = Callable[[Value, Operand, bool], Value]


def _log_sum_exp(x: Value, axes: Operand, keep_dims: bool) -> Value:
    def peak(keep: bool) -> Value:
        largest = x.reduce(ReduceOperation.MAX, axes, keep)
        return largest.unless(largest.is_infinite(), 0)

    return (x - peak(True)).exp().sum(axes, keep_dims).log() + peak(keep_dims)


_EXACT: dict[str, Formula] = {
    "ReduceL1": lambda x, axes, keep: abs(x).sum(axes, keep),
    "ReduceSumSquare": lambda x, axes, keep: (x * x).sum(axes, keep),
}
_REAL: dict[str, Formula] = {
    "ReduceL2": lambda x, axes, keep: (x * x).sum(axes, keep).sqrt(),
    "ReduceLogSum": lambda x, axes, keep: x.sum(axes, keep).log(),
    "ReduceLogSumExp": _log_sum_exp,
}


@converts(*_PLAIN, *_EXACT, *_REAL)
def reduce(node: Node) -> Value:
    x, listed, keep_dims = node.input(), node.parameter("axes", 1), bool(node["keepdims"])
    axes: Operand = listed
    if listed is None or listed.info.shape == (0,):
        axes = [] if node.get("noop_with_empty_axes") else None
    elif not listed.info.is_static and not node.get("noop_with_empty_axes"):
        # The list may turn out to be empty, and then it stands for all axes.
        axes = node.builder.vector(listed, node.builder.arange(x.shape.shape.where(listed.shape.equals(0), 0)))
    if node.operator in _PLAIN:
        return x.reduce(_PLAIN[node.operator], axes, keep_dims)
    if node.operator in _EXACT:
        return _EXACT[node.operator](x, axes, keep_dims)
    real = x.widened() if x.dtype.is_float else x.cast(DataType.FLOAT64)
    return _REAL[node.operator](real, axes, keep_dims).narrowed(x.dtype)


@converts("ArgMax", "ArgMin")
def arg_min_max(node: Node) -> Value:
    x, axis = node.input(), node["axis"]
    search = layers.ArgMinMax(node.operator == "ArgMax", DataType.INT64)
    last = node.get("select_last_index")
    found = x.extent(axis) - 1 - x.reversed(axis).apply(search, axis) if last else x.apply(search, axis)
    return found.unsqueeze(axis) if node["keepdims"] else found


@converts("CumSum")
def cumulative_sum(node: Node) -> Value:
    return node.builder.add(layers.CumSum(bool(node["exclusive"]), bool(node["reverse"])), *node.inputs)


@converts("TopK")
def top_k(node: Node) -> list[Value]:
    layer = layers.TopK(node["axis"], bool(node.get("largest", 1)), DataType.INT64)
    return node.builder.layer(layer, node.input(), node.parameter("k", 1) or node.input(1))


def _hardmax(x: Value, axis: int) -> Value:
    winner = x.apply(layers.ArgMinMax(dtype=DataType.INT64), axis).unsqueeze(axis)
    return x.builder.arange(x.extent(axis)).along(x.axis(axis), x.rank).equals(winner).cast(x.dtype)


_ALONG_ONE_AXIS: dict[str, Callable[[Value, int], Value]] = {
    "Softmax": lambda x, axis: x.apply(layers.Softmax(axis=axis)),
    "LogSoftmax": lambda x, axis: x.apply(layers.LogSoftmax(axis=axis)),
    "Hardmax": _hardmax,
}


@converts(*_ALONG_ONE_AXIS)
def softmax(node: Node) -> Value:
    x, axis, function = node.input(), node["axis"], _ALONG_ONE_AXIS[node.operator]
    if node.version >= 13 or axis in (-1, (x.info.rank or 0) - 1):
        return function(x, axis)
    # Earlier opsets treat all axes from `axis` on as one.
    return function(flattened(x, axis), -1).reshape(x.shape)


@converts("BatchNormalization")
def batch_normalization(node: Node) -> list[Value]:
    x, gamma, beta, mean, variance = node.inputs
    layer = layers.BatchNormalization(node["epsilon"], axis=1 if x.info.rank != 1 else 0)
    if node.get("training_mode"):
        axes = [axis for axis in range(x.rank) if axis != 1]
        centre = x.widened().reduce(ReduceOperation.MEAN, axes, keep_dims=True)
        spread = (x.widened() - centre).unary(UnaryOperation.SQUARE).reduce(ReduceOperation.MEAN, axes)
        current, momentum = (centre.reshape(-1), spread), node["momentum"]
        running = [
            old * momentum + new.cast(old.dtype) * (1 - momentum)
            for old, new in zip((mean, variance), current, strict=True)
        ]
        return [x.apply(layer, *current, beta, gamma), *running]
    if any(node.outputs[1:]):
        node.refuse("the outputs of training")
    if not node.get("spatial", 1) or x.info.rank == 1:
        return [(x - mean) / (variance + node["epsilon"]).sqrt() * gamma + beta]
    return [x.apply(layer, mean, variance, beta, gamma)]


@converts("InstanceNormalization")
def instance_normalization(node: Node) -> Value:
    x, gamma, beta = node.inputs
    layer = layers.LayerNormalization(tuple(range(2, x.rank)), node["epsilon"])
    return x.apply(layer, gamma.along(1, x.rank), beta.along(1, x.rank))


@converts("GroupNormalization")
def group_normalization(node: Node) -> Value:
    x, gamma, beta = node.inputs
    require(node["num_groups"] > 0, f"there cannot be {node['num_groups']} groups")
    groups, layer = x.reshape_from(1, node["num_groups"], -1), layers.LayerNormalization(epsilon=node["epsilon"])
    if node.version < 21:
        # That definition has one scale and one bias for each group, not for each channel.
        return groups.apply(layer, gamma.unsqueeze(1), beta.unsqueeze(1)).reshape(x.shape)
    return groups.apply(layer).reshape(x.shape) * gamma.along(1, x.rank) + beta.along(1, x.rank)


@converts("LayerNormalization")
def layer_normalization(node: Node) -> list[Value]:
    x, axis, epsilon = node.input(), node.get("axis", -1), node.get("epsilon", 1e-5)
    axes = tuple(range(axis if axis < 0 else x.axis(axis) - x.rank, 0))
    y = x.apply(layers.LayerNormalization(axes, epsilon), node.input(1), node.optional(2))
    if not any(node.outputs[1:]):
        return [y]
    x = x.cast(data_type(node["stash_type"]))
    mean = x.reduce(ReduceOperation.MEAN, axes, keep_dims=True)
    variance = (x - mean).unary(UnaryOperation.SQUARE).reduce(ReduceOperation.MEAN, axes, keep_dims=True)
    return [y, mean, (variance + epsilon).unary(UnaryOperation.RSQRT)]


@converts("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Value:
    """The standard's definition has float32 constants, and subtracts two large means to find the variance."""
    x, axes = node.input().widened(), node["axes"] or None
    centred = x - x.reduce(ReduceOperation.MEAN, axes, keep_dims=True)
    variance = centred.unary(UnaryOperation.SQUARE).reduce(ReduceOperation.MEAN, axes, keep_dims=True)
    return (centred / (variance.sqrt() + float(node.get("epsilon", 1e-9)))).narrowed(node.input().dtype)


@converts("LpNormalization")
def lp_normalization(node: Node) -> Value:
    x = node.input().widened()
    norm = node.choose("p", {1: _EXACT["ReduceL1"], 2: _REAL["ReduceL2"]})(x, node["axis"], True)
    return (x / norm.unless(norm.equals(0), 1)).narrowed(node.input().dtype)


@converts("LRN")
def local_response_normalization(node: Node) -> Value:
    size = node["size"]
    layer = layers.LocalResponseNormalization(size, node["bias"], node["alpha"] / (size or 1), node["beta"], axes=(1,))
    return node.input().apply(layer)
