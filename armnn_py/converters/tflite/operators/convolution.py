"""Operators that slide a window or multiply matrices."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.movement import dilated
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.converters.tflite.operators.plain import sliding
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import DataType, Quantization, TensorInfo


def signed_weights(node: TfliteOperator, weights: Tensor) -> Tensor:
    """Early converters declared the symmetric int8 weights of a float operator as uint8."""
    info, stored = weights.info, weights.value
    is_mislabelled = info.dtype is DataType.UINT8 and node.result.dtype.is_float
    if stored is None or info.quantization is None or not is_mislabelled:
        return weights
    symmetric = TensorInfo(None, DataType.INT8, Quantization(info.quantization.scales, 0, info.quantization.axis))
    return node.builder.stored(stored.view(np.int8), symmetric, weights.slot.layer.name)


@converts("CONV_2D")
def conv_2d(node: TfliteOperator) -> Tensor:
    operands = node.input(0), signed_weights(node, node.input(1)), node.optional(2)
    return node.activated(node.emit(layers.Convolution2d(**sliding(node)), *operands))


@converts("TRANSPOSE_CONV")
def transpose_conv(node: TfliteOperator) -> Tensor:
    shape, weights, x = node.inputs(3)
    layer = layers.TransposeConvolution2d(**sliding(node))
    return node.activated(node.emit(layer, x, weights, node.optional(3), shape))


@converts("CONV_3D_TRANSPOSE")
def conv_3d_transpose(node: TfliteOperator) -> Tensor:
    """A convolution with the mirrored filter over the input, spread out by the stride."""
    forward, spatial = layers.Convolution3d(**sliding(node, "dhw")), [1, 2, 3]
    shape, weights, x = node.inputs(3)
    spread = dilated(x, [1, *forward.stride, 1], x.like(0))
    overlap = (weights.extent([0, 1, 2]) - 1) * forward.dilation
    surplus = spread.extent(spatial) + overlap - shape.cast(DataType.INT32).take(spatial)
    cropped = surplus.maximum(0) / 2
    before, after = (node.builder.vector(0, side, 0) for side in (overlap - cropped, overlap - surplus + cropped))
    mirrored = weights.reversed(0, 1, 2).transpose(0, 1, 2, 4, 3)
    layer = layers.Convolution3d(dilation=forward.dilation)
    return node.activated(node.emit(layer, spread.pad(before, after), mirrored, node.optional(3)))


@converts("FULLY_CONNECTED")
def fully_connected(node: TfliteOperator) -> list[Tensor]:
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


def _unshuffled(weights: Tensor) -> Tensor:
    """Shuffled weights are stored in blocks of 4 by 16, with their sign bits flipped."""
    stored = weights.value
    if stored is None or stored.dtype != np.uint8 or stored.ndim != 2 or stored.shape[0] % 4 or stored.shape[1] % 16:
        raise FormatError(f"shuffled weights must be a uint8 constant in blocks of 4 by 16, not {weights.info}")
    blocks = stored.reshape(stored.shape[0] // 4, stored.shape[1] // 16, 4, 16) ^ 0x80
    return weights.builder.stored(blocks.swapaxes(1, 2).reshape(stored.shape), weights.info, weights.slot.layer.name)
