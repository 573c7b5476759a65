"""Convolutions, matrix products, pooling and resizing."""

from __future__ import annotations

from typing import Any

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.layers import DataLayout, Padding
from armnn_py.serializer import names
from armnn_py.serializer.reading.reader import Reading, integers, reads


def _axes(node: Reading) -> tuple[tuple[str, str, str, str], ...]:
    return names.SPATIAL_AXES if node.kind.endswith("3d") else names.SPATIAL_AXES[1:]


def _sliding(node: Reading) -> dict[str, Any]:
    pads = tuple((node[f"pad{before}"], node[f"pad{after}"]) for _, _, before, after in _axes(node))
    return {
        "stride": tuple(node[f"stride{axis}"] for axis, *_ in _axes(node)),
        "dilation": tuple(node.get(f"dilation{axis}", 1) for axis, *_ in _axes(node)),
        "padding": pads if any(map(any, pads)) else Padding.VALID,
        "layout": node.layout,
    }


def _weights(node: Reading) -> Tensor:
    return node.optional(1) or node.held("weights")


def _bias(node: Reading) -> Tensor | None:
    return (node.optional(2) or node.held("biases")) if node["biasEnabled"] else None


@reads("Convolution2d", "Convolution3d")
def convolution(node: Reading) -> Tensor:
    kind = layers.Convolution3d if node.kind == "Convolution3d" else layers.Convolution2d
    return node.emit(kind(**_sliding(node)), node.x, _weights(node), _bias(node))


@reads("DepthwiseConvolution2d")
def depthwise_convolution2d(node: Reading) -> Tensor:
    weights = _weights(node)
    if node.layer.old_depthwise_layout:
        moved = weights.transpose(2, 3, 1, 0)
        weights = moved.reshape(1, moved.info.static_shape[:2], -1)
    return node.emit(layers.DepthwiseConvolution2d(**_sliding(node)), node.x, weights, _bias(node))


@reads("TransposeConvolution2d")
def transpose_convolution2d(node: Reading) -> Tensor:
    """An explicit output shape is not stored, but shows in the declared result."""
    y = node.emit(layers.TransposeConvolution2d(**_sliding(node)), node.x, _weights(node), _bias(node))
    if (declared := node.result) and declared.is_static and y.info.is_static and declared.shape != y.info.shape:
        node.builder.constant(integers(declared.static_shape)).slot.connect(y.slot.layer.inputs[3])
        y.slot.layer.infer()
    return y


@reads("FullyConnected")
def fully_connected(node: Reading) -> Tensor:
    weights = _weights(node) if node["transposeWeightsMatrix"] else _weights(node).transpose(1, 0)
    return node.emit(layers.FullyConnected(), node.x, weights, _bias(node))


@reads("BatchMatMul")
def batch_mat_mul(node: Reading) -> Tensor:
    """With the channels last, the matrices lie in the two axes before them."""
    channels_last = [names.LAYOUTS[node[f"dataLayout{side}"]] is DataLayout.NHWC for side in "XY"]
    operands = []
    for index, side in enumerate("XY"):
        operand = node.input(index).moveaxis(-1, -3) if channels_last[index] else node.input(index)
        operands.append(operand.dequantized().apply(layers.Adjugate()) if node[f"adjoint{side}"] else operand)
    product = node.emit(layers.BatchMatMul(node["transposeX"], node["transposeY"]), *operands)
    return product.moveaxis(-3, -1) if any(channels_last) else product


@reads("Pooling2d", "Pooling3d")
def pooling(node: Reading) -> Tensor:
    sliding, size = _sliding(node), tuple(node[f"pool{extent}"] for _, extent, *_ in _axes(node))
    ceil_mode = node["outputShapeRounding"] == "Ceiling"
    if not any(sliding["stride"]):
        # Strides of zero ask for one window.
        _, spatial, _ = node.layout.split(node.x.info.static_shape)
        size = size if any(size) else spatial
        pads = [node[f"pad{before}"] + node[f"pad{after}"] for _, _, before, after in _axes(node)]
        sliding["stride"], ceil_mode = tuple(map(sum, zip(spatial, pads, strict=False))), False
    kind = layers.Pooling3d if node.kind == "Pooling3d" else layers.Pooling2d
    count_padding = node["paddingMethod"] == "IgnoreValue"
    return node.emit(kind(names.POOLINGS[node["poolType"]], size, ceil_mode, count_padding, **sliding))


@reads("Resize", "ResizeBilinear")
def resize(node: Reading) -> Tensor:
    method = names.RESIZES[node.get("method", "Bilinear")]
    descriptor = layers.Resize(method, node["alignCorners"], node["halfPixelCenters"], node.layout)
    return node.emit(descriptor, node.x, integers([node["targetHeight"], node["targetWidth"]]))
