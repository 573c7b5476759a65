"""Operators that compute each element from the elements at the same place."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from armnn_py import layers
from armnn_py.converters.onnx.model import data_type
from armnn_py.converters.onnx.node import Node, converts
from armnn_py.converters.onnx.values import Value
from armnn_py.graph import DataType
from armnn_py.layers import Activation, ActivationFunction, BinaryOperation, ComparisonOperation, UnaryOperation
from armnn_py.layers.shapes import require

_SAME_NAME = "Abs Neg Sign Sqrt Exp Log Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Floor Ceil Round"
_UNARY = {
    **{name: UnaryOperation[name.upper()] for name in _SAME_NAME.split()},
    "Not": UnaryOperation.LOGICAL_NOT,
    "BitwiseNot": UnaryOperation.BITWISE_NOT,
}

_BINARY = {
    "Add": BinaryOperation.ADD,
    "Sum": BinaryOperation.ADD,
    "Sub": BinaryOperation.SUB,
    "Mul": BinaryOperation.MUL,
    "Div": BinaryOperation.DIV,
    "Max": BinaryOperation.MAXIMUM,
    "Min": BinaryOperation.MINIMUM,
    "PRelu": BinaryOperation.PRELU,
    "And": BinaryOperation.LOGICAL_AND,
    "Or": BinaryOperation.LOGICAL_OR,
    "BitwiseAnd": BinaryOperation.BITWISE_AND,
    "BitwiseOr": BinaryOperation.BITWISE_OR,
    "BitwiseXor": BinaryOperation.BITWISE_XOR,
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


@converts(*_UNARY)
def unary(node: Node) -> Value:
    return node.input().unary(_UNARY[node.operator])


@converts(*_BINARY)
def binary(node: Node) -> Value:
    return reduce(lambda a, b: a.binary(_BINARY[node.operator], b), node.inputs)


@converts(*_COMPARISONS)
def comparison(node: Node) -> Value:
    return node.input(0).compare(_COMPARISONS[node.operator], node.input(1))


@converts("Mean")
def mean(node: Node) -> Value:
    return reduce(Value.__add__, node.inputs) / len(node.inputs)


@converts("Mod")
def mod(node: Node) -> Value:
    operation = node.choose("fmod", {0: BinaryOperation.FLOOR_MOD, 1: BinaryOperation.MOD})
    return node.input(0).binary(operation, node.input(1))


@converts("BitShift")
def bit_shift(node: Node) -> Value:
    operation = node.choose("direction", {"LEFT": BinaryOperation.LEFT_SHIFT, "RIGHT": BinaryOperation.RIGHT_SHIFT})
    return node.input(0).binary(operation, node.input(1))


@converts("Pow")
def power(node: Node) -> Value:
    base, exponent = node.inputs
    if base.dtype.is_float:
        return base ** exponent.cast(base.dtype)
    if exponent.dtype.is_integer and exponent.constant is not None and (exponent.constant >= 0).all():
        return base ** exponent.cast(base.dtype)
    return (base.cast(DataType.FLOAT64) ** exponent.cast(DataType.FLOAT64)).cast(base.dtype)


@converts("Reciprocal")
def reciprocal(node: Node) -> Value:
    return 1 / node.input()


@converts("Log1p")
def log1p(node: Node) -> Value:
    # The quotient makes up for what rounding 1 + x lost.
    x = node.input().widened()
    rounded = x + 1
    corrected = rounded.log() * (x / (rounded - 1))
    return x.where(rounded.equals(1) | rounded.equals(math.inf), corrected).narrowed(node.input().dtype)


@converts("Expm1")
def expm1(node: Node) -> Value:
    # Unlike exp(x) - 1, this product does not cancel near zero.
    x = node.input().widened()
    return ((x / 2).apply(Activation(ActivationFunction.TANH)) * (x.exp() + 1)).narrowed(node.input().dtype)


@converts("IsNaN")
def is_nan(node: Node) -> Value:
    return node.input().compare(ComparisonOperation.NOT_EQUAL, node.input())


@converts("IsInf")
def is_inf(node: Node) -> Value:
    x = node.input()
    # Nothing equals NaN.
    positive = math.inf if node["detect_positive"] else math.nan
    negative = -math.inf if node["detect_negative"] else math.nan
    return x.equals(positive) | x.equals(negative)


@converts("Where")
def where(node: Node) -> Value:
    return node.builder.add(layers.Select(), *node.inputs)


@converts("Cast")
def cast(node: Node) -> Value:
    return replace(node.input(), narrow_type=None).cast(data_type(node["to"]))


@converts("CastLike")
def cast_like(node: Node) -> Value:
    return node.input(0).cast(node.input(1).dtype)


@converts("BitCast")
def bit_cast(node: Node) -> Value:
    x, dtype = node.input(), data_type(node["to"])
    require(dtype.numpy.itemsize == x.dtype.numpy.itemsize, f"{x.dtype.value} and {dtype.value} differ in width")
    return x.apply(layers.Bitcast(dtype))


@converts(*_ACTIVATIONS)
def activation(node: Node) -> Value:
    return node.input().apply(Activation(_ACTIVATIONS[node.operator], a=node.get("alpha", 1.0)))


@converts("Gelu")
def gelu(node: Node) -> Value:
    function = node.choose("approximate", {"none": ActivationFunction.GELU, "tanh": ActivationFunction.GELU_TANH})
    return node.input().apply(Activation(function))


@converts("HardSigmoid")
def hard_sigmoid(node: Node) -> Value:
    line = node.input().apply(Activation(ActivationFunction.LINEAR, node["alpha"], node["beta"]))
    return line.apply(Activation.clamping(0, 1))


@converts("Selu")
def selu(node: Node) -> Value:
    return node.input().apply(Activation(ActivationFunction.ELU, node["alpha"])) * float(node["gamma"])


@converts("Clip")
def clip(node: Node) -> Value:
    x, low, high = node.input(), node.parameter("min", 1), node.parameter("max", 2)
    least = np.array(-math.inf) if low is None else low.constant
    greatest = np.array(math.inf) if high is None else high.constant
    if x.dtype.is_float and least is not None and greatest is not None and least.size == greatest.size == 1:
        return x.apply(Activation.clamping(least.item(), greatest.item()))
    x = x if low is None else x.maximum(low.reshape())
    return x if high is None else x.minimum(high.reshape())


@converts("Dropout")
def dropout(node: Node) -> list[Value]:
    x = node.input()
    is_training = node.optional(2) is not None and node.constant(2, "training_mode").any()
    if is_training and (node.optional(1) is None or node.constant(1, "a ratio").any()):
        node.refuse("training_mode")
    mask_type = DataType.BOOL if node.version >= 10 else x.dtype
    return [x, node.builder.full(x.shape, 1, mask_type)] if node.wants(1) else [x]
