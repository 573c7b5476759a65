"""Arm NN's layers that are one of ours, with the same inputs."""

from __future__ import annotations

from collections.abc import Callable

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.graph import Descriptor
from armnn_py.serializer import names
from armnn_py.serializer.reading.reader import Reading, reads

_LAYERS: dict[str, Callable[[Reading], Descriptor]] = {
    **dict.fromkeys(names.UNARY_LAYERS, lambda node: layers.ElementwiseUnary(names.UNARY_LAYERS[node.kind])),
    **dict.fromkeys(names.BINARY_LAYERS, lambda node: layers.ElementwiseBinary(names.BINARY_LAYERS[node.kind])),
    **dict.fromkeys(("Equal", "Greater"), lambda node: layers.Comparison(names.COMPARISONS[node.kind])),
    "Comparison": lambda node: layers.Comparison(names.COMPARISONS[node["operation"]]),
    "Dequantize": lambda node: layers.Dequantize(),
    "ElementwiseBinary": lambda node: layers.ElementwiseBinary(names.BINARY[node["operation"]]),
    "ElementwiseUnary": lambda node: layers.ElementwiseUnary(names.UNARY[node["operation"]]),
    "Gather": lambda node: layers.Gather(node["axis"]),
    "GatherNd": lambda node: layers.GatherNd(),
    "LogicalBinary": lambda node: layers.ElementwiseBinary(names.LOGICAL[node["operation"]]),
    "LogSoftmax": lambda node: layers.LogSoftmax(node["beta"], node["axis"]),
    "Quantize": lambda node: layers.Quantize(),
    "ReverseV2": lambda node: layers.Reverse(),
    "Shape": lambda node: layers.ShapeOf(node.result.dtype) if node.result else layers.ShapeOf(),
    "Softmax": lambda node: layers.Softmax(node["beta"], node["axis"]),
    "SpaceToDepth": lambda node: layers.SpaceToDepth(node["blockSize"], node.layout),
    "Stack": lambda node: layers.Stack(node["axis"]),
}


@reads(*_LAYERS)
def one_layer(node: Reading) -> Tensor:
    return node.emit(_LAYERS[node.kind](node))
