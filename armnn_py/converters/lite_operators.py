"""The operators that TFLite and NNAPI define alike, and mostly name alike. Each importer takes those that it has."""

from __future__ import annotations

import math

from armnn_py import layers
from armnn_py.graph import Descriptor
from armnn_py.layers import (
    Activation,
    ActivationFunction,
    BinaryOperation,
    ComparisonOperation,
    PoolingFunction,
    ReduceOperation,
    ResizeMethod,
    UnaryOperation,
)
from armnn_py.layers.elementwise import UNCLAMPED

FUSED_CLAMPS = dict(enumerate((UNCLAMPED, (0.0, math.inf), (-1.0, 1.0), (0.0, 6.0))))
"""By the code of a fused activation: none, ReLU, ReLU1 and ReLU6."""

LAYERS: dict[str, Descriptor] = {
    **{each.name: layers.ElementwiseUnary(each) for each in UnaryOperation},
    **{each.name: layers.ElementwiseBinary(each) for each in BinaryOperation},
    **{each.name.replace("_OR_", "_"): layers.Comparison(each) for each in ComparisonOperation},
    **{name: Activation(ActivationFunction[name]) for name in ("RELU", "ELU", "TANH", "HARD_SWISH")},
    **dict.fromkeys(("RELU1", "RELU_N1_TO_1"), Activation.clamping(-1.0, 1.0)),
    **dict.fromkeys(("REVERSE", "REVERSE_V2"), layers.Reverse()),
    **dict.fromkeys(("SELECT", "SELECT_V2"), layers.Select()),
    **dict.fromkeys(("PAD", "PADV2"), layers.Pad()),
    "POW": layers.ElementwiseBinary(BinaryOperation.POWER),
    "RELU6": Activation.clamping(0.0, 6.0),
    "RELU_0_TO_1": Activation.clamping(0.0, 1.0),
    "LOGISTIC": Activation(ActivationFunction.SIGMOID),
    "QUANTIZE": layers.Quantize(),
    "DEQUANTIZE": layers.Dequantize(),
    "EXPAND_DIMS": layers.ExpandDims(),
    "RESHAPE": layers.Reshape(),
    "SLICE": layers.Slice(),
    "TILE": layers.Tile(),
    "TRANSPOSE": layers.Transpose(),
}
"""For operators that are one layer without parameters."""

REDUCTIONS = {
    "MEAN": ReduceOperation.MEAN,
    "REDUCE_PROD": ReduceOperation.PROD,
    **dict.fromkeys(("SUM", "REDUCE_SUM"), ReduceOperation.SUM),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_ANY"), ReduceOperation.MAX),
    **dict.fromkeys(("REDUCE_MIN", "REDUCE_ALL"), ReduceOperation.MIN),
}
POOLINGS = {f"{function.name}_POOL_2D": function for function in PoolingFunction}
RESIZES = {"RESIZE_BILINEAR": ResizeMethod.BILINEAR, "RESIZE_NEAREST_NEIGHBOR": ResizeMethod.NEAREST}
