"""Elementwise operations. Most are one layer with no parameters to read."""

from __future__ import annotations

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.lite_operators import LAYERS
from armnn_py.converters.nnapi.node import NnapiOperation, converts
from armnn_py.graph import DataType
from armnn_py.layers import Activation, ActivationFunction

_UNARY = "ABS DEQUANTIZE EXP FLOOR LOG LOGICAL_NOT NEG QUANTIZE RSQRT SIN SQRT"
_ACTIVATIONS = "HARD_SWISH LOGISTIC RELU RELU1 RELU6 TANH"
_BINARY = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM NOT_EQUAL POW PRELU"


@converts(*_UNARY.split(), *_ACTIVATIONS.split(), inputs=1)
@converts(*_BINARY.split(), inputs=2)
@converts("SELECT", inputs=3)
def one_layer(node: NnapiOperation) -> Tensor:
    return node.emit(LAYERS[node.kind])


@converts("ADD", "SUB", "MUL", "DIV", inputs=3)
def arithmetic(node: NnapiOperation) -> Tensor:
    floors = node.kind == "DIV" and node.result.dtype is DataType.INT32
    return node.activated(node.emit(LAYERS["FLOOR_DIV" if floors else node.kind], *node.inputs(2)), 2)


@converts("ELU", inputs=2)
def elu(node: NnapiOperation) -> Tensor:
    return node.emit(Activation(ActivationFunction.ELU, node.number(1)), node.input(0))


@converts("CAST", inputs=1)
def cast(node: NnapiOperation) -> Tensor:
    """Unlike C's conversion, it saturates on the way to uint8."""
    x = node.input()
    if node.result.dtype is DataType.UINT8 and x.info.quantization is None:
        x = x.clip(*DataType.UINT8.limits)
    return node.emit(layers.Cast(node.result.dtype), x)
