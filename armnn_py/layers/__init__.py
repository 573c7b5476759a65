"""The layer types: one frozen dataclass each, with its parameters, checks and shape inference."""

from armnn_py.layers.control import If, StandIn, While
from armnn_py.layers.convolution import (
    BatchMatMul,
    Convolution2d,
    Convolution3d,
    DepthwiseConvolution2d,
    FullyConnected,
    TransposeConvolution2d,
)
from armnn_py.layers.dataflow import Adjugate, Merge, Switch
from armnn_py.layers.detection import DetectionPostProcess, NonMaxSuppression
from armnn_py.layers.elementwise import (
    Activation,
    ActivationFunction,
    BinaryOperation,
    Cast,
    Comparison,
    ComparisonOperation,
    Dequantize,
    ElementwiseBinary,
    ElementwiseUnary,
    Quantize,
    Select,
    UnaryOperation,
)
from armnn_py.layers.hashing import LshProjection
from armnn_py.layers.indexing import Gather, GatherNd, ScatterFunction, ScatterNd
from armnn_py.layers.normalization import (
    BatchNormalization,
    L2Normalization,
    LayerNormalization,
    LocalResponseNormalization,
    LogSoftmax,
    Softmax,
)
from armnn_py.layers.pooling import Pooling2d, Pooling3d, PoolingFunction, Resize, ResizeMethod
from armnn_py.layers.qlstm import QLstm
from armnn_py.layers.random import RandomBits
from armnn_py.layers.recurrent import Gru, Lstm, QuantizedLstm, Rnn
from armnn_py.layers.reduction import ArgMinMax, Reduce, ReduceOperation
from armnn_py.layers.regions import RoiAlign, RoiPooling
from armnn_py.layers.reshaping import (
    BatchToSpaceNd,
    Bitcast,
    DepthToSpace,
    ExpandDims,
    Reshape,
    ShapeOf,
    SpaceToBatchNd,
    SpaceToDepth,
    Squeeze,
    Transpose,
)
from armnn_py.layers.selection import NonZero, TopK, Unique
from armnn_py.layers.sequences import CumSum, FourierTransform, Range
from armnn_py.layers.slicing import BroadcastTo, Concat, Pad, PadMode, Reverse, Slice, Split, Stack, StridedSlice, Tile
from armnn_py.layers.windows import DataLayout, Padding

__all__ = [
    "Activation",
    "ActivationFunction",
    "Adjugate",
    "ArgMinMax",
    "BatchMatMul",
    "BatchNormalization",
    "BatchToSpaceNd",
    "BinaryOperation",
    "Bitcast",
    "BroadcastTo",
    "Cast",
    "Comparison",
    "ComparisonOperation",
    "Concat",
    "Convolution2d",
    "Convolution3d",
    "CumSum",
    "DataLayout",
    "DepthToSpace",
    "DepthwiseConvolution2d",
    "Dequantize",
    "DetectionPostProcess",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "ExpandDims",
    "FourierTransform",
    "FullyConnected",
    "Gather",
    "GatherNd",
    "Gru",
    "If",
    "L2Normalization",
    "LayerNormalization",
    "LocalResponseNormalization",
    "LogSoftmax",
    "LshProjection",
    "Lstm",
    "Merge",
    "NonMaxSuppression",
    "NonZero",
    "Pad",
    "PadMode",
    "Padding",
    "Pooling2d",
    "Pooling3d",
    "PoolingFunction",
    "QLstm",
    "Quantize",
    "QuantizedLstm",
    "RandomBits",
    "Range",
    "Reduce",
    "ReduceOperation",
    "Reshape",
    "Resize",
    "ResizeMethod",
    "Reverse",
    "Rnn",
    "RoiAlign",
    "RoiPooling",
    "ScatterFunction",
    "ScatterNd",
    "Select",
    "ShapeOf",
    "Slice",
    "Softmax",
    "SpaceToBatchNd",
    "SpaceToDepth",
    "Split",
    "Squeeze",
    "Stack",
    "StandIn",
    "StridedSlice",
    "Switch",
    "Tile",
    "TopK",
    "Transpose",
    "TransposeConvolution2d",
    "UnaryOperation",
    "Unique",
    "While",
]
