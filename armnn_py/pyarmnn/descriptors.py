"""PyArmNN's descriptor classes, made from the file format's tables: a field `fooBar` is the attribute `m_FooBar`."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from armnn_py.flatbuffer import Field
from armnn_py.pyarmnn.enums import CONSTANTS, member_name
from armnn_py.pyarmnn.errors import ArmNnError, WrongTypeError, check_type
from armnn_py.pyarmnn.tensors import ComparedByValue, PerDimension, TensorShape
from armnn_py.serializer.schema import ENUMS, LAYER_TYPES, TABLES, Record


class PermutationVector(PerDimension):
    def __init__(self, dimMappings: Sequence[int]) -> None:
        self._entries = list(dimMappings)
        if sorted(self._entries) != list(range(len(self._entries))):
            raise ArmNnError(f"{tuple(self)} is not a permutation")

    def GetSize(self) -> int:
        return len(self._entries)

    def IsInverse(self, other: PermutationVector) -> bool:
        return np.array_equal(list(other), np.argsort(self._entries))


class Attributes(ComparedByValue):
    """A C++ struct: `defaults` are its members, and `arguments` those that its constructor takes, in order."""

    defaults: ClassVar[dict[str, Any]] = {}
    arguments: ClassVar[Sequence[str]] = ()

    def __init__(self, *args: Any) -> None:
        if len(args) > len(self.arguments):
            raise WrongTypeError(f"{type(self).__name__} takes {len(self.arguments)} arguments, not {len(args)}")
        for name, value in (deepcopy(self.defaults) | dict(zip(self.arguments, args, strict=False))).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        default = self.defaults.get(name)
        if isinstance(default, float):
            check_type(value, (float, numbers.Real), name)
            value = float(np.float32(value))
        elif isinstance(default, int):
            check_type(value, (type(default), numbers.Integral, np.bool_), name)
            value = type(default)(value)
        elif isinstance(default, list | TensorShape | PermutationVector):
            check_type(value, (type(default), list, tuple, np.ndarray), name)
            value = type(default)(value)
        super().__setattr__(name, value)


class BaseDescriptor(Attributes):
    fields: ClassVar[dict[str, Field]] = {}

    def to_record(self) -> Record:
        """The descriptor as the serializer's readers take it."""
        record: Record = {}
        for name, field in self.fields.items():
            value = getattr(self, name)
            if field.is_vector:
                value = np.array(list(value), np.int64).ravel().tolist()
            record[field.name] = member_name(field.type, value) if field.type in ENUMS else value
        return record


class _Weighted(BaseDescriptor):
    m_BiasEnabled: bool

    def GetNumInputs(self) -> int:
        return 2 + self.m_BiasEnabled


class _StridedSlice(BaseDescriptor):
    m_Begin: list[int]
    m_End: list[int]
    m_Stride: list[int]
    m_BeginMask: int
    m_EndMask: int
    m_ShrinkAxisMask: int

    def GetStartForAxis(self, inputShape: TensorShape, axis: int) -> int:
        start = None if self.m_BeginMask >> axis & 1 else self.m_Begin[axis]
        extent = inputShape[axis]
        return min(max(slice(start, None, self.m_Stride[axis]).indices(extent)[0], 0), extent - 1)

    def GetStopForAxis(self, inputShape: TensorShape, axis: int, startForAxis: int) -> int:
        if self.m_ShrinkAxisMask >> axis & 1:
            return startForAxis + 1
        stop = None if self.m_EndMask >> axis & 1 else self.m_End[axis]
        return slice(None, stop, self.m_Stride[axis]).indices(inputShape[axis])[1]


_NCHW, _NHWC, _NDHWC, _NCDHW = (CONSTANTS[f"DataLayout_{name}"] for name in ("NCHW", "NHWC", "NDHWC", "NCDHW"))
_STRIDES = {"StrideX": 1, "StrideY": 1}
_NO_MARGINS = [(0, 0), (0, 0)]
_LSTM_SCALES = [f"{gate}IntermediateScale" for gate in ("Input", "Forget", "Cell", "Output")]

# By layer type: the constructor's arguments, and the attributes that the file format lacks or gives another default.
# Otherwise a layout is NCHW, and any other enum 0.
_DIFFERENCES: dict[str, tuple[str, dict[str, Any]]] = {
    "Activation": ("Function A B", {}),
    "ArgMinMax": ("", {"Axis": -1}),
    "BatchMatMul": ("TransposeX TransposeY AdjointX AdjointY DataLayoutX DataLayoutY", {}),
    "BatchNormalization": ("", {"Eps": 1e-4}),
    "BatchToSpaceNd": ("BlockShape Crops", {"BlockShape": [1, 1], "Crops": _NO_MARGINS}),
    "ChannelShuffle": ("NumGroups Axis", {}),
    "Comparison": ("Operation", {}),
    "Convolution2d": ("", _STRIDES),
    "Convolution3d": ("", _STRIDES | {"StrideZ": 1, "DataLayout": _NDHWC}),
    "DepthToSpace": ("BlockSize DataLayout", {"BlockSize": 1, "DataLayout": _NHWC}),
    "DepthwiseConvolution2d": ("", _STRIDES),
    "DetectionPostProcess": ("", {"DetectionsPerClass": 1, "MaxClassesPerDetection": 1}),
    "ElementwiseBinary": ("Operation", {}),
    "ElementwiseUnary": ("Operation", {}),
    "FakeQuantization": ("", {"Min": -6.0, "Max": 6.0}),
    "Fill": ("Value", {}),
    "FullyConnected": ("", {}),
    "Gather": ("Axis", {}),
    "InstanceNormalization": ("", {"Gamma": 1.0, "Eps": 1e-12}),
    "L2Normalization": ("", {}),
    "LogicalBinary": ("Operation", {}),
    "Lstm": (
        "",
        {"ActivationFunc": 1, "TimeMajor": False, "HiddenStateZeroPoint": 0, "HiddenStateScale": 0.0}
        | dict.fromkeys(_LSTM_SCALES, 0.0),
    ),
    "Mean": ("Axis KeepDims", {}),
    "Normalization": ("", {}),
    "Pad": ("PadList PadValue PaddingMode", {}),
    "Permute": ("DimMappings", {"DimMappings": PermutationVector(())}),
    "Pooling2d": ("", {"PaddingMethod": CONSTANTS["PaddingMethod_Exclude"]}),
    "Pooling3d": ("", {"PaddingMethod": CONSTANTS["PaddingMethod_Exclude"], "DataLayout": _NCDHW}),
    "Reduce": ("", {}),
    "Reshape": ("TargetShape", {"TargetShape": TensorShape(())}),
    "Resize": ("", {"Method": CONSTANTS["ResizeMethod_NearestNeighbor"]}),
    "Slice": ("Begin Size", {}),
    "Softmax": ("", {"Beta": 1.0}),
    "SpaceToBatchNd": ("BlockShape PadList", {"BlockShape": [1, 1], "PadList": _NO_MARGINS}),
    "SpaceToDepth": ("BlockSize DataLayout", {"BlockSize": 1, "DataLayout": _NHWC}),
    "Stack": ("Axis NumInputs InputShape", {"InputShape": TensorShape(())}),
    "StandIn": ("NumInputs NumOutputs", {}),
    "StridedSlice": ("Begin End Stride", {}),
    "Tile": ("Multiples", {}),
    "Transpose": ("DimMappings", {"DimMappings": PermutationVector(())}),
    "TransposeConvolution2d": ("", {"OutputShape": [], "OutputShapeEnabled": False}),
}
_RENAMED = {
    ("Activation", "activationFunction"): "m_Function",
    ("ArgMinMax", "argMinMaxFunction"): "m_Function",
    ("FullyConnected", "transposeWeightsMatrix"): "m_TransposeWeightMatrix",
    ("Reduce", "axis"): "m_vAxis",
    ("Tile", "m_Multiples"): "m_Multiples",
}
WEIGHTS_ON_SLOTS = ("Convolution2d", "Convolution3d", "DepthwiseConvolution2d", "FullyConnected")
_BASES: dict[str, type[BaseDescriptor]] = dict.fromkeys(WEIGHTS_ON_SLOTS, _Weighted) | {"StridedSlice": _StridedSlice}


def attribute_name(field: str) -> str:
    return f"m_{field[0].upper()}{field[1:]}"


def _default(field: Field) -> Any:
    if field.type in ENUMS:
        return _NCHW if field.type == "DataLayout" else 0
    return [] if field.is_vector else field.default


def _descriptor_class(kind: str, arguments: str, differences: dict[str, Any]) -> type[Attributes]:
    listed = TABLES[f"{kind}Descriptor"] if kind in LAYER_TYPES else ()
    fields = {_RENAMED.get((kind, field.name), attribute_name(field.name)): field for field in listed}
    defaults = {name: _default(field) for name, field in fields.items()}
    defaults |= {attribute_name(name): value for name, value in differences.items()}
    members = {"fields": fields, "defaults": defaults, "arguments": list(map(attribute_name, arguments.split()))}
    return type(f"{kind}Descriptor", (_BASES.get(kind, BaseDescriptor),), members | {"__module__": __package__})


def _tensors_class(table: str) -> type[Attributes]:
    defaults = dict.fromkeys(attribute_name(field.name) for field in TABLES[table])
    return type(table, (Attributes,), {"defaults": defaults, "__module__": __package__})


DESCRIPTORS = {
    **{f"{kind}Descriptor": _descriptor_class(kind, *differences) for kind, differences in _DIFFERENCES.items()},
    **{table: _tensors_class(table) for table in ("LstmInputParams", "QuantizedLstmInputParams")},
}
DESCRIPTORS["LogSoftmaxDescriptor"] = DESCRIPTORS["SoftmaxDescriptor"]
