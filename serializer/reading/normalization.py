"""Layers that reduce or normalize along axes."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.errors import UnsupportedError
from armnn_py.graph import DataType
from armnn_py.layers import DataLayout
from armnn_py.serializer import names
from armnn_py.serializer.reading.reader import Reading, extents_of, integers, reads


def _channel_axis(node: Reading) -> int:
    return -1 if node.layout is DataLayout.NHWC else 1


@reads("BatchNormalization")
def batch_normalization(node: Reading) -> Tensor:
    descriptor = layers.BatchNormalization(node["eps"], _channel_axis(node))
    return node.emit(descriptor, node.x, *map(node.held, names.BATCH_NORM_TENSORS))


@reads("InstanceNormalization")
def instance_normalization(node: Reading) -> Tensor:
    _, spatial, _ = node.layout.split(range(4))
    element = node.x.dtype.numpy if node.x.dtype.is_float else np.dtype(np.float32)
    gamma, beta = (np.array(node[name], element) for name in ("gamma", "beta"))
    return node.emit(layers.LayerNormalization(spatial, node["eps"]), node.x, gamma, beta)


@reads("L2Normalization")
def l2_normalization(node: Reading) -> Tensor:
    """Arm NN puts extents of 1 ahead of a shape of fewer than four axes."""
    x, axis = node.x, _channel_axis(node)
    if axis == 1 and len(shape := extents_of(x)) < 4:
        image = x.unsqueeze(*range(4 - len(shape)))
        return node.emit(layers.L2Normalization(axis, node["eps"]), image).squeeze(*range(4 - len(shape)))
    return node.emit(layers.L2Normalization(axis, node["eps"]), x)


@reads("Normalization")
def normalization(node: Reading) -> Tensor:
    if node["normMethodType"] != "LocalBrightness":
        raise UnsupportedError("Arm NN defines no result for LocalContrast normalization")
    # Within a channel, Arm NN slides over the last two axes whatever the layout.
    axes = (_channel_axis(node),) if node["normChannelType"] == "Across" else (2, 3)
    size = node["normSize"] // 2 * 2 + 1
    return node.emit(layers.LocalResponseNormalization(size, node["k"], node["alpha"], node["beta"], axes))


@reads("Mean", "Reduce")
def reduce(node: Reading) -> Tensor:
    operation = names.REDUCTIONS[node.get("reduceOperation", "Mean")]
    axes = integers(node["axis"]) if node["axis"] else None
    return node.emit(layers.Reduce(operation, node["keepDims"]), node.x, axes)


@reads("ArgMinMax")
def arg_min_max(node: Reading) -> Tensor:
    dtype = node.result.dtype if node.result else DataType.INT32
    return node.emit(layers.ArgMinMax(node["argMinMaxFunction"] == "Max", dtype), node.x, node["axis"])
