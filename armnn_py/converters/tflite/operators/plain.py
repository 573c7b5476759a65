"""Operators that are one layer, with the operator's inputs in their order and then its fused activation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.lite_operators import LAYERS, POOLINGS, REDUCTIONS, RESIZES
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.graph import Descriptor
from armnn_py.layers import Activation, ActivationFunction, PadMode, UnaryOperation

_SHARED = """
    ABS ATAN2 BITWISE_XOR CEIL COS DEQUANTIZE DIV ELU EQUAL EXP EXPAND_DIMS FLOOR FLOOR_DIV FLOOR_MOD GREATER
    GREATER_EQUAL HARD_SWISH LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG
    NOT_EQUAL PAD PADV2 POW PRELU QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 REVERSE_V2 ROUND RSQRT SELECT_V2 SIGN
    SIN SLICE SQRT SQUARE SQUARED_DIFFERENCE TANH TILE TRANSPOSE
"""
_WITHOUT_OPTIONS: dict[str, Descriptor] = {
    **{name: LAYERS[name] for name in _SHARED.split()},
    "BATCH_TO_SPACE_ND": layers.BatchToSpaceNd(),
    "BROADCAST_TO": layers.BroadcastTo(),
    "COMPLEX_ABS": layers.ElementwiseUnary(UnaryOperation.ABS),
    "GATHER_ND": layers.GatherNd(),
    "L2_NORMALIZATION": layers.L2Normalization(),
    "LOG_SOFTMAX": layers.LogSoftmax(),
    "RANGE": layers.Range(),
    "SPACE_TO_BATCH_ND": layers.SpaceToBatchNd(),
}


def sliding(node: TfliteOperator, axes: str = "hw") -> dict[str, Any]:
    return {
        "stride": tuple(node.options[f"stride_{axis}"] for axis in axes),
        "dilation": tuple(node.options.get(f"dilation_{axis}_factor", 1) for axis in axes),
        "padding": node.padding,
    }


def _pooling(node: TfliteOperator) -> Descriptor:
    size = node.options["filter_height"], node.options["filter_width"]
    return layers.Pooling2d(POOLINGS[node.kind], size, **sliding(node))


def _resize(node: TfliteOperator) -> Descriptor:
    return layers.Resize(RESIZES[node.kind], node.flag("align_corners"), node.flag("half_pixel_centers"))


def _local_response_normalization(node: TfliteOperator) -> Descriptor:
    radius, bias, alpha, beta = (node.options[name] for name in ("radius", "bias", "alpha", "beta"))
    return layers.LocalResponseNormalization(2 * radius + 1, bias, alpha, beta)


_WITH_OPTIONS: dict[str, Callable[[TfliteOperator], Descriptor]] = {
    **dict.fromkeys(POOLINGS, _pooling),
    **dict.fromkeys(RESIZES, _resize),
    **dict.fromkeys(
        REDUCTIONS.keys() - {"REDUCE_SUM"}, lambda node: layers.Reduce(REDUCTIONS[node.kind], node.flag("keep_dims"))
    ),
    "ARG_MAX": lambda node: layers.ArgMinMax(True, node.result.dtype),
    "ARG_MIN": lambda node: layers.ArgMinMax(False, node.result.dtype),
    "BATCH_MATMUL": lambda node: layers.BatchMatMul(node.flag("adj_x"), node.flag("adj_y")),
    "BITCAST": lambda node: layers.Bitcast(node.result.dtype),
    "CAST": lambda node: layers.Cast(node.result.dtype),
    "CONCATENATION": lambda node: layers.Concat(node.options.get("axis", 0)),
    "CONV_3D": lambda node: layers.Convolution3d(**sliding(node, "dhw")),
    "CUMSUM": lambda node: layers.CumSum(node.flag("exclusive"), node.flag("reverse")),
    "DEPTH_TO_SPACE": lambda node: layers.DepthToSpace(node.options["block_size"]),
    "DEPTHWISE_CONV_2D": lambda node: layers.DepthwiseConvolution2d(**sliding(node)),
    "GATHER": lambda node: layers.Gather(node.options.get("axis", 0), node.options.get("batch_dims", 0)),
    "GELU": lambda node: Activation(ActivationFunction["GELU_TANH" if node.flag("approximate") else "GELU"]),
    "LEAKY_RELU": lambda node: Activation(ActivationFunction.LEAKY_RELU, node.options.get("alpha", 0.0)),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalization,
    "MIRROR_PAD": lambda node: layers.Pad(PadMode.SYMMETRIC if node.flag("mode") else PadMode.REFLECT),
    "PACK": lambda node: layers.Stack(node.options.get("axis", 0)),
    "REAL": lambda node: layers.Cast(node.result.dtype),
    "SHAPE": lambda node: layers.ShapeOf(node.result.dtype),
    "SOFTMAX": lambda node: layers.Softmax(node.options["beta"]),
    "SPACE_TO_DEPTH": lambda node: layers.SpaceToDepth(node.options["block_size"]),
    "WHERE": lambda node: layers.NonZero(node.result.dtype),
}


@converts(*_WITHOUT_OPTIONS, *_WITH_OPTIONS)
def one_layer(node: TfliteOperator) -> Tensor:
    return node.activated(node.emit(_WITHOUT_OPTIONS.get(node.kind) or _WITH_OPTIONS[node.kind](node)))
