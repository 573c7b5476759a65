"""Operators that slide a window or multiply matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.converters.building import Builder
from armnn_py.converters.tflite.node import Node, converts
from armnn_py.converters.tflite.operators.movement import dilated
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import DataType, OutputSlot, Quantization
from armnn_py.layers import BinaryOperation, PoolingFunction, ResizeMethod

_POOLINGS = {
    "AVERAGE_POOL_2D": PoolingFunction.AVERAGE,
    "MAX_POOL_2D": PoolingFunction.MAX,
    "L2_POOL_2D": PoolingFunction.L2,
}


def _sliding(node: Node, axes: str = "hw") -> dict[str, Any]:
    return {
        "stride": tuple(node.options[f"stride_{axis}"] for axis in axes),
        "dilation": tuple(node.options.get(f"dilation_{axis}_factor", 1) for axis in axes),
        "padding": node.padding,
    }


def signed_weights(node: Node, weights: OutputSlot) -> OutputSlot:
    """Early converters declared the symmetric int8 weights of a float operator as uint8."""
    info, stored = weights.info, weights.value
    if (
        stored is None
        or info.quantization is None
        or info.dtype is not DataType.UINT8
        or not node.result.dtype.is_float
    ):
        return weights
    symmetric = Quantization(info.quantization.scales, 0, info.quantization.axis)
    return node.data.network.add_constant(stored.view(np.int8), name=weights.layer.name, quantization=symmetric)


@converts("CONV_2D")
def conv_2d(node: Node) -> OutputSlot:
    operands = node.input(0), signed_weights(node, node.input(1)), node.optional(2)
    return node.activated(node.emit(layers.Convolution2d(**_sliding(node)), *operands))


@converts("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(node: Node) -> OutputSlot:
    return node.activated(node.emit(layers.DepthwiseConvolution2d(**_sliding(node))))


@converts(*_POOLINGS)
def pool_2d(node: Node) -> OutputSlot:
    size = node.options["filter_height"], node.options["filter_width"]
    return node.activated(node.emit(layers.Pooling2d(_POOLINGS[node.operator.name], size, **_sliding(node))))


@converts("CONV_3D")
def conv_3d(node: Node) -> OutputSlot:
    return node.activated(node.emit(layers.Convolution3d(**_sliding(node, "dhw"))))


@converts("TRANSPOSE_CONV")
def transpose_conv(node: Node) -> OutputSlot:
    shape, weights, x = map(node.input, range(3))
    layer = layers.TransposeConvolution2d(**_sliding(node))
    return node.activated(node.emit(layer, x, weights, node.optional(3), shape))


@converts("CONV_3D_TRANSPOSE")
def conv_3d_transpose(node: Node) -> OutputSlot:
    """A convolution with the mirrored filter over the input, spread out by the stride."""
    build, sliding = Builder(node.data), _sliding(node, "dhw")
    forward = layers.Convolution3d(**sliding)
    shape, weights, x = map(node.input, range(3))
    shape, spatial = build.cast(shape), [1, 2, 3]
    overlap = build.times(build.minus(build.extents(weights, [0, 1, 2]), 1), forward.dilation)
    spread = dilated(build, x, build.like(shape, [1, *forward.stride, 1]), build.like(x, 0))
    reached = build.plus(build.extents(spread, spatial), overlap)
    surplus = build.minus(reached, node.data.add(layers.Gather(), shape, spatial))
    cropped = build.binary(BinaryOperation.DIV, build.binary(BinaryOperation.MAXIMUM, surplus, 0), 2)
    before, after = build.minus(overlap, cropped), build.plus(build.minus(overlap, surplus), cropped)
    margins = build.concat([[0, 0]], node.data.add(layers.Stack(1), before, after), [[0, 0]])
    mirrored = build.transpose(node.data.add(layers.Reverse(), weights, [0, 1, 2]), [0, 1, 2, 4, 3])
    layer = layers.Convolution3d(dilation=forward.dilation)
    return node.activated(node.emit(layer, node.data.add(layers.Pad(), spread, margins), mirrored, node.optional(3)))


@converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(node: Node) -> OutputSlot:
    method = ResizeMethod.BILINEAR if node.operator.name == "RESIZE_BILINEAR" else ResizeMethod.NEAREST
    options = node.options
    return node.emit(
        layers.Resize(method, options.get("align_corners", False), options.get("half_pixel_centers", False))
    )


@converts("FULLY_CONNECTED")
def fully_connected(node: Node) -> list[OutputSlot]:
    x, weights, workspace = node.input(0), signed_weights(node, node.input(1)), []
    if node.options.get("quant_spec", None):
        raise UnsupportedError("it has a quant_spec, which names arithmetic that the file does not describe")
    if (weights_format := node.options.get("weights_format", 0)) not in (0, 1):
        raise UnsupportedError(f"weights format {weights_format} is not supported")
    if weights_format:
        weights = _unshuffled(weights)
        # The kernel for shuffled weights has a second output, which is its scratch space.
        workspace = [x] * (len(node.results) - 1)
    layer = layers.FullyConnected(node.options.get("keep_num_dims", False))
    return [node.activated(node.emit(layer, x, weights, node.optional(2))), *workspace]


def _unshuffled(weights: OutputSlot) -> OutputSlot:
    """Shuffled weights are stored in blocks of 4 by 16, with their sign bits flipped."""
    stored = weights.value
    if stored is None or stored.dtype != np.uint8 or stored.ndim != 2 or stored.shape[0] % 4 or stored.shape[1] % 16:
        raise FormatError(f"shuffled weights must be a uint8 constant in blocks of 4 by 16, not {weights.info}")
    blocks = stored.reshape(stored.shape[0] // 4, stored.shape[1] // 16, 4, 16) ^ 0x80
    return weights.layer.network.add_constant(blocks.swapaxes(1, 2), weights.info, weights.layer.name)


@converts("BATCH_MATMUL")
def batch_matmul(node: Node) -> OutputSlot:
    return node.emit(layers.BatchMatMul(node.options.get("adj_x", False), node.options.get("adj_y", False)))
