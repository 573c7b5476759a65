"""What ONNX Runtime's optimizer makes of standard operators. Published models are often saved after it has run."""

from __future__ import annotations

import math
from dataclasses import replace

from armnn_py import layers
from armnn_py.building import Tensor, formulas
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.converters.onnx.operators.products import matrix_product
from armnn_py.graph import DataType
from armnn_py.layers import Activation, ActivationFunction
from armnn_py.layers.shapes import require

# The activations that are fused, with the names of their parameters in order.
_PARAMETERS = {
    "Relu": (),
    "Sigmoid": (),
    "Tanh": (),
    "Softplus": (),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}


def _plus(x: Tensor, *terms: Tensor | None) -> Tensor:
    return sum(filter(None, terms), x)


@converts("com.microsoft.FusedConv")
def fused_conv(node: OnnxNode) -> Tensor:
    y = _plus(node.run_as("Conv", node.input(0), node.input(1), node.optional(2)), node.optional(3))
    if not node.get("activation"):
        return y
    parameters = dict(zip(node.choose("activation", _PARAMETERS), node.get("activation_params", ()), strict=True))
    return replace(node, attributes=parameters).run_as(node["activation"], y)


@converts("com.microsoft.FusedGemm")
def fused_gemm(node: OnnxNode) -> Tensor:
    y = node.run_as("Gemm", node.input(0), node.input(1), node.optional(2), alpha=1, beta=1, transA=0, transB=0)
    parameters = {name: node[f"activation_{name}"] for name in node.choose("activation", _PARAMETERS)}
    return replace(node, attributes=parameters).run_as(node["activation"], y)


@converts("com.microsoft.FusedMatMul")
def fused_mat_mul(node: OnnxNode) -> Tensor:
    def operand(index: int, letter: str) -> Tensor:
        x = node.input(index).moveaxis(0, -2) if node.get(f"transBatch{letter}") else node.input(index)
        return x.moveaxis(-1, -2) if node.get(f"trans{letter}") and x.rank > 1 else x

    product, alpha = matrix_product(operand(0, "A"), operand(1, "B")), node.get("alpha", 1.0)
    return product if alpha == 1 else product * alpha


@converts("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(node: OnnxNode) -> Tensor:
    function = ActivationFunction.GELU_TANH if "Fast" in node.kind else ActivationFunction.GELU
    return _plus(node.input(0), node.optional(1)).apply(Activation(function))


@converts("com.microsoft.QuickGelu")
def quick_gelu(node: OnnxNode) -> Tensor:
    x, alpha = node.input(), node.get("alpha", 1.702)
    return x * (x if alpha == 1 else x * alpha).sigmoid()


def _root_mean_square_normalized(x: Tensor, gamma: Tensor, axis: int, epsilon: float) -> Tensor:
    axes = list(range(axis if axis < 0 else axis - x.rank, 0))
    return formulas.root_mean_square_normalized(x.widened(), axes, epsilon).narrowed(gamma.dtype) * gamma


@converts("SimplifiedLayerNormalization")
def simplified_layer_normalization(node: OnnxNode) -> Tensor:
    return _root_mean_square_normalized(node.input(0), node.input(1), node.get("axis", -1), node.get("epsilon", 1e-5))


@converts("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def skip_layer_normalization(node: OnnxNode) -> list[Tensor | None]:
    if node.wants(1) or node.wants(2):
        node.refuse("the outputs of training")
    simplified, gamma, epsilon = "Simplified" in node.kind, node.input(2), node.get("epsilon", 1e-12)
    total = _plus(node.input(0), node.optional(3 if simplified else 4), node.input(1))
    if simplified:
        return [_root_mean_square_normalized(total, gamma, -1, epsilon), None, None, total]
    return [total.apply(layers.LayerNormalization(epsilon=epsilon), gamma, node.optional(3)), None, None, total]


def _unpacked(packed: Tensor, bits: int, rows: int) -> Tensor:
    """Rows of bytes as rows of the numbers that they hold, the lowest bits first."""
    places = packed.builder.constant(range(0, 8, bits), DataType.UINT8)
    return ((packed.reshape(rows, -1, 1) >> places) & ((1 << bits) - 1)).reshape(rows, -1)


@converts("com.microsoft.MatMulNBits")
def mat_mul_n_bits(node: OnnxNode) -> Tensor:
    """Weights of few bits with a scale for each block of a row. They are multiplied as floats."""
    if node.optional(4) is not None or node.get("weight_prepacked"):
        node.refuse("reordered weights")
    bits, units, depth, size = node.choose("bits", {2: 2, 4: 4, 8: 8}, 4), node["N"], node["K"], node["block_size"]
    require(size > 0, f"blocks cannot have size {size}")
    blocks, scales, given = math.ceil(depth / size), node.input(2).reshape(units, -1, 1), node.optional(3)
    if given is None:
        zero_points = scales.like(2 ** (bits - 1))
    else:
        listed = given.reshape(units, -1) if given.dtype.is_float else _unpacked(given, bits, units)
        zero_points = listed[:, :blocks].cast(scales.dtype).unsqueeze(2)
    steps = _unpacked(node.input(1), bits, units).reshape(units, blocks, size).cast(scales.dtype)
    weights = ((steps - zero_points) * scales).reshape(units, -1)[:, :depth]
    return node.input(0).apply(layers.FullyConnected(keep_dims=True), weights, node.optional(5))
