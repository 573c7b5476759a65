"""Operators that are one layer, with the node's inputs in their order."""

from __future__ import annotations

from collections.abc import Callable

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.graph import Descriptor
from armnn_py.layers import Activation, ActivationFunction, BinaryOperation, ComparisonOperation, UnaryOperation

_SAME_NAME = "Abs Neg Sign Sqrt Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Floor Ceil Round"
_UNARY = {
    **{name: UnaryOperation[name.upper()] for name in _SAME_NAME.split()},
    "Not": UnaryOperation.LOGICAL_NOT,
    "BitwiseNot": UnaryOperation.BITWISE_NOT,
}

_COMPARISONS = {
    "Equal": ComparisonOperation.EQUAL,
    "Xor": ComparisonOperation.NOT_EQUAL,
    "Greater": ComparisonOperation.GREATER,
    "GreaterOrEqual": ComparisonOperation.GREATER_OR_EQUAL,
    "Less": ComparisonOperation.LESS,
    "LessOrEqual": ComparisonOperation.LESS_OR_EQUAL,
}

_ACTIVATIONS = {
    "Relu": ActivationFunction.RELU,
    "LeakyRelu": ActivationFunction.LEAKY_RELU,
    "Elu": ActivationFunction.ELU,
    "Sigmoid": ActivationFunction.SIGMOID,
    "Tanh": ActivationFunction.TANH,
    "Softplus": ActivationFunction.SOFT_RELU,
    "HardSwish": ActivationFunction.HARD_SWISH,
}
_GELUS = {"none": ActivationFunction.GELU, "tanh": ActivationFunction.GELU_TANH}
_REMAINDERS = {0: BinaryOperation.FLOOR_MOD, 1: BinaryOperation.MOD}
_SHIFTS = {"LEFT": BinaryOperation.LEFT_SHIFT, "RIGHT": BinaryOperation.RIGHT_SHIFT}

_LAYERS: dict[str, Callable[[OnnxNode], Descriptor]] = {
    **dict.fromkeys(_UNARY, lambda node: layers.ElementwiseUnary(_UNARY[node.kind])),
    **dict.fromkeys(_COMPARISONS, lambda node: layers.Comparison(_COMPARISONS[node.kind])),
    **dict.fromkeys(_ACTIVATIONS, lambda node: Activation(_ACTIVATIONS[node.kind], a=node.get("alpha", 1.0))),
    "BitShift": lambda node: layers.ElementwiseBinary(node.choose("direction", _SHIFTS)),
    "CumSum": lambda node: layers.CumSum(bool(node["exclusive"]), bool(node["reverse"])),
    "Gather": lambda node: layers.Gather(node["axis"]),
    "GatherND": lambda node: layers.GatherNd(node.get("batch_dims", 0)),
    "Gelu": lambda node: Activation(node.choose("approximate", _GELUS)),
    "Mod": lambda node: layers.ElementwiseBinary(node.choose("fmod", _REMAINDERS)),
    "Tile": lambda node: layers.Tile(),
    "Where": lambda node: layers.Select(),
}


@converts(*_LAYERS)
def one_layer(node: OnnxNode) -> Tensor:
    return node.emit(_LAYERS[node.kind](node), *node.inputs())
