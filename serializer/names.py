"""Arm NN's names for our enums, slots and parameters. Reading uses each table one way, and writing the other."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import TypeVar

from armnn_py.converters.recurrent import ACTIVATIONS as CELL_ACTIVATIONS
from armnn_py.errors import UnsupportedError
from armnn_py.layers import (
    ActivationFunction,
    BinaryOperation,
    ComparisonOperation,
    DataLayout,
    PadMode,
    PoolingFunction,
    ReduceOperation,
    ResizeMethod,
    ScatterFunction,
    UnaryOperation,
)
from armnn_py.serializer.schema import ENUMS

T = TypeVar("T")
E = TypeVar("E", bound=Enum)


def _alike(kind: type[E], names: Iterable[str]) -> dict[str, E]:
    """The members that Arm NN has among these names, which it only capitalizes otherwise."""
    members = {each.name.replace("_", ""): each for each in kind}
    return {name: members[name.upper()] for name in names if name.upper() in members}


ACTIVATIONS = _alike(ActivationFunction, ENUMS["ActivationFunction"])
ACTIVATION_PARAMETERS = {"Linear": "ab", "BoundedReLu": "ab", "LeakyReLu": "a", "Elu": "a"}
UNARY_ACTIVATIONS = _alike(UnaryOperation, ENUMS["ActivationFunction"])
UNARY = _alike(UnaryOperation, ENUMS["UnaryOperation"])
UNARY_LAYERS = _alike(UnaryOperation, ("Abs", "Rsqrt", "Floor"))
BINARY = _alike(BinaryOperation, ENUMS["BinaryOperation"]) | {"SqDiff": BinaryOperation.SQUARED_DIFFERENCE}
LOGICAL = _alike(BinaryOperation, ENUMS["LogicalBinaryOperation"])
BINARY_LAYERS = {
    "Addition": BinaryOperation.ADD,
    "Subtraction": BinaryOperation.SUB,
    "Multiplication": BinaryOperation.MUL,
    "Division": BinaryOperation.DIV,
    "Maximum": BinaryOperation.MAXIMUM,
    "Minimum": BinaryOperation.MINIMUM,
    "Prelu": BinaryOperation.PRELU,
}
COMPARISONS = _alike(ComparisonOperation, ENUMS["ComparisonOperation"])
REDUCTIONS = _alike(ReduceOperation, ENUMS["ReduceOperation"])
POOLINGS = _alike(PoolingFunction, ENUMS["PoolingAlgorithm"])
PAD_MODES = _alike(PadMode, ENUMS["PaddingMode"])
RESIZES = {"NearestNeighbor": ResizeMethod.NEAREST, "Bilinear": ResizeMethod.BILINEAR}
SCATTERS = _alike(ScatterFunction, ENUMS["ScatterNdFunction"])
LAYOUTS = {"NHWC": DataLayout.NHWC, "NCHW": DataLayout.NCHW, "NDHWC": DataLayout.NHWC, "NCDHW": DataLayout.NCHW}

# For depth, height and width: the suffixes of the stride and dilation, the window's size, and the two paddings.
SPATIAL_AXES = (("Z", "Depth", "Front", "Back"), ("Y", "Height", "Top", "Bottom"), ("X", "Width", "Left", "Right"))
SLICE_MASKS = {
    "beginMask": "begin_mask",
    "endMask": "end_mask",
    "ellipsisMask": "ellipsis_mask",
    "newAxisMask": "new_axis_mask",
    "shrinkAxisMask": "shrink_axis_mask",
}
BATCH_NORM_TENSORS = ("mean", "variance", "beta", "gamma")
DETECTION_FIELDS = {
    "numClasses": "classes",
    "maxDetections": "max_detections",
    "nmsScoreThreshold": "score_threshold",
    "nmsIouThreshold": "iou_threshold",
    "useRegularNms": "regular_nms",
    "detectionsPerClass": "detections_per_class",
    "maxClassesPerDetection": "classes_per_detection",
}
DETECTION_SCALES = ("scaleY", "scaleX", "scaleH", "scaleW")

GATES = ("input", "forget", "cell", "output")
LSTM_TENSORS = {
    **{f"{side}To{gate.title()}Weights": f"{side}_to_{gate}" for side in ("input", "recurrent") for gate in GATES},
    **{f"cellTo{gate.title()}Weights": f"cell_to_{gate}" for gate in GATES if gate != "cell"},
    **{"cellBias" if gate == "cell" else f"{gate}GateBias": f"{gate}_bias" for gate in GATES},
    **{f"{gate}LayerNormWeights": f"{gate}_norm" for gate in GATES},
    "projectionWeights": "projection",
    "projectionBias": "projection_bias",
}
"""The input slot of our layer for each tensor that Arm NN's holds."""
# Arm NN has no code 2, the ReLU from -1 to 1.
LSTM_ACTIVATIONS = {code: activation for code, activation in CELL_ACTIVATIONS.items() if code != 2}


def name_of(table: Mapping[T, object], ours: object) -> T | None:
    """Arm NN's first name for a value."""
    return next((name for name, value in table.items() if value == ours), None)


def spelled(table: Mapping[str, object], member: Enum) -> str:
    if (name := name_of(table, member)) is None:
        raise UnsupportedError(f"Arm NN has no {type(member).__name__}.{member.name}")
    return name
