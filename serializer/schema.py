"""The tables of the .armnn format, described once. Reading and writing both follow this description."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from armnn_py.errors import UnsupportedError
from armnn_py.flatbuffer import Record as Record
from armnn_py.flatbuffer import Schema

_ENUMS = {
    "ActivationFunction": "Sigmoid TanH Linear ReLu BoundedReLu SoftReLu LeakyReLu Abs Sqrt Square Elu HardSwish Gelu",
    "ArgMinMaxFunction": "Min Max",
    "BinaryOperation": "Add Div Maximum Minimum Mul Sub SqDiff Power FloorDiv",
    "ComparisonOperation": "Equal Greater GreaterOrEqual Less LessOrEqual NotEqual",
    "DataLayout": "NHWC NCHW NDHWC NCDHW",
    "DataType": """Float16 Float32 QuantisedAsymm8 Signed32 Boolean QuantisedSymm16 QAsymmU8 QSymmS16 QAsymmS8 QSymmS8
        Signed64""",
    "LogicalBinaryOperation": "LogicalAnd LogicalOr",
    "NormalizationAlgorithmChannel": "Across Within",
    "NormalizationAlgorithmMethod": "LocalBrightness LocalContrast",
    "OutputShapeRounding": "Floor Ceiling",
    "PaddingMethod": "IgnoreValue Exclude",
    "PaddingMode": "Constant Reflect Symmetric",
    "PoolingAlgorithm": "Max Average L2",
    "ReduceOperation": "Sum Max Mean Min Prod",
    "ResizeMethod": "NearestNeighbor Bilinear",
    "ScatterNdFunction": "Update Add Sub Max Min",
    "UnaryOperation": "Abs Rsqrt Sqrt Exp Neg LogicalNot Log Sin Ceil",
}

_PADS = "padLeft,padRight,padTop,padBottom"
_CONVOLUTION = f"{_PADS},strideX,strideY:uint dilationX,dilationY:uint=1 biasEnabled:bool dataLayout:DataLayout=1"
_POOLING = "outputShapeRounding:OutputShapeRounding paddingMethod:PaddingMethod dataLayout:DataLayout"
_RESIZE = "dataLayout:DataLayout alignCorners,halfPixelCenters:bool"
_ORIGINS = "concatAxis,numViews,numDimensions:uint viewOrigins:[UintVector]"
_WEIGHTS = "weights,biases:ConstTensor"
_LSTM_PARTS = "cifgEnabled:bool=1 peepholeEnabled,projectionEnabled,layerNormEnabled:bool"
_LSTM = f"activationFunc:uint clippingThresCell,clippingThresProj:float {_LSTM_PARTS}"
_GATES = """inputToForgetWeights,inputToCellWeights,inputToOutputWeights:ConstTensor
    recurrentToForgetWeights,recurrentToCellWeights,recurrentToOutputWeights:ConstTensor
    forgetGateBias,cellBias,outputGateBias,inputToInputWeights,recurrentToInputWeights:ConstTensor"""
_NORMS = "inputLayerNormWeights,forgetLayerNormWeights,cellLayerNormWeights,outputLayerNormWeights:ConstTensor"

# In the order of the union's tags: the `LayerType` number, the descriptor's fields, and the layer's further fields.
_LAYERS: dict[str, tuple[int, str, str]] = {
    "Activation": (9, "activationFunction:ActivationFunction a,b:float", ""),
    "Addition": (0, "", ""),
    "BatchToSpaceNd": (14, "blockShape,crops:[uint] dataLayout:DataLayout", ""),
    "BatchNormalization": (23, "eps:float dataLayout:DataLayout", "mean,variance,beta,gamma:ConstTensor"),
    "Constant": (12, "", "input:ConstTensor"),
    "Convolution2d": (7, _CONVOLUTION, _WEIGHTS),
    "DepthwiseConvolution2d": (8, _CONVOLUTION, _WEIGHTS),
    "FullyConnected": (11, "biasEnabled,transposeWeightsMatrix:bool constantWeights:bool=1", _WEIGHTS),
    "Input": (1, "", ""),
    "Multiplication": (2, "", ""),
    "Output": (3, "", ""),
    "Permute": (10, "dimMappings:[uint]", ""),
    "Pooling2d": (4, f"poolType:PoolingAlgorithm {_PADS},poolWidth,poolHeight,strideX,strideY:uint {_POOLING}", ""),
    "Reshape": (5, "targetShape:[uint]", ""),
    "Softmax": (6, "beta:float axis:int=-1", ""),
    "SpaceToBatchNd": (13, "blockShape,padList:[uint] dataLayout:DataLayout", ""),
    "Division": (15, "", ""),
    "Minimum": (16, "", ""),
    "Equal": (17, "", ""),
    "Maximum": (18, "", ""),
    "Normalization": (
        19,
        """normChannelType:NormalizationAlgorithmChannel normMethodType:NormalizationAlgorithmMethod normSize:uint
        alpha,beta,k:float dataLayout:DataLayout=1""",
        "",
    ),
    "Pad": (20, "padList:[uint] padValue:float paddingMode:PaddingMode", ""),
    "Rsqrt": (21, "", ""),
    "Floor": (22, "", ""),
    "Greater": (24, "", ""),
    "ResizeBilinear": (25, f"targetWidth,targetHeight:uint {_RESIZE}", ""),
    "Subtraction": (26, "", ""),
    "StridedSlice": (
        27,
        "begin,end,stride:[int] beginMask,endMask,shrinkAxisMask,ellipsisMask,newAxisMask:int dataLayout:DataLayout",
        "",
    ),
    "Gather": (28, "axis:int", ""),
    "Mean": (29, "axis:[uint] keepDims:bool", ""),
    "Merger": (30, _ORIGINS, ""),
    "L2Normalization": (31, "dataLayout:DataLayout=1 eps:float=1e-12", ""),
    "Splitter": (32, "origins:ConcatDescriptor viewSizes:[UintVector] hasAxis:bool axis:int", ""),
    "DetectionPostProcess": (
        33,
        """maxDetections,maxClassesPerDetection,detectionsPerClass:uint nmsScoreThreshold,nmsIouThreshold:float
        numClasses:uint useRegularNms:bool scaleX,scaleY,scaleW,scaleH:float""",
        "anchors:ConstTensor",
    ),
    "Lstm": (34, _LSTM, "inputParams:LstmInputParams"),
    "QuantizedLstm": (45, "", "inputParams:QuantizedLstmInputParams"),
    "Quantize": (35, "", ""),
    "Dequantize": (36, "", ""),
    "Merge": (37, "", ""),
    "Switch": (38, "", ""),
    "Concat": (39, _ORIGINS, ""),
    "SpaceToDepth": (40, "blockSize:uint dataLayout:DataLayout", ""),
    "Prelu": (41, "", ""),
    "TransposeConvolution2d": (42, f"{_PADS},strideX,strideY:uint biasEnabled:bool dataLayout:DataLayout=1", _WEIGHTS),
    "Resize": (43, f"targetHeight,targetWidth:uint method:ResizeMethod {_RESIZE}", ""),
    "Stack": (44, "axis,numInputs:uint inputShape:[uint]", ""),
    "Abs": (46, "", ""),
    "ArgMinMax": (47, "argMinMaxFunction:ArgMinMaxFunction axis:int", ""),
    "Slice": (48, "begin,size:[uint]", ""),
    "DepthToSpace": (49, "blockSize:uint dataLayout:DataLayout", ""),
    "InstanceNormalization": (50, "gamma,beta,eps:float dataLayout:DataLayout", ""),
    "LogSoftmax": (51, "beta:float=1 axis:int=-1", ""),
    "Comparison": (52, "operation:ComparisonOperation", ""),
    "StandIn": (53, "numInputs,numOutputs:uint", ""),
    "ElementwiseUnary": (54, "operation:UnaryOperation", ""),
    "Transpose": (55, "dimMappings:[uint]", ""),
    "QLstm": (
        56,
        f"""{_LSTM_PARTS} cellClip,projectionClip,inputIntermediateScale,forgetIntermediateScale:float
        cellIntermediateScale,outputIntermediateScale:float hiddenStateZeroPoint:int hiddenStateScale:float""",
        "inputParams:QLstmInputParams",
    ),
    "Fill": (57, "value:float", ""),
    "Rank": (58, "", ""),
    "LogicalBinary": (59, "operation:LogicalBinaryOperation", ""),
    "Reduce": (60, "keepDims:bool axis:[uint] reduceOperation:ReduceOperation", ""),
    "Cast": (61, "", ""),
    "Shape": (62, "", ""),
    "UnidirectionalSequenceLstm": (63, f"{_LSTM} timeMajor:bool", "inputParams:LstmInputParams"),
    "ChannelShuffle": (64, "axis,numGroups:uint", ""),
    "Convolution3d": (
        65,
        f"""{_PADS},padFront,padBack,strideX,strideY,strideZ:uint dilationX,dilationY,dilationZ:uint=1
        biasEnabled:bool dataLayout:DataLayout=2""",
        "",
    ),
    "Pooling3d": (
        66,
        f"""poolType:PoolingAlgorithm {_PADS},padFront,padBack,poolWidth,poolHeight,poolDepth:uint
        strideX,strideY,strideZ:uint {_POOLING}""",
        "",
    ),
    "GatherNd": (67, "", ""),
    "BatchMatMul": (68, "transposeX,transposeY,adjointX,adjointY:bool dataLayoutX,dataLayoutY:DataLayout=1", ""),
    "ElementwiseBinary": (69, "operation:BinaryOperation", ""),
    "ReverseV2": (70, "", ""),
    "Tile": (71, "m_Multiples:[uint]", ""),
    "ScatterNd": (72, "m_Function:ScatterNdFunction m_InputEnabled:bool=1 m_Axis:int m_AxisEnabled:bool", ""),
}

_TABLES = {
    # The extension's slot lies far beyond any that Arm NN is likely to use.
    "SerializedGraph": """layers:[AnyLayer] inputIds,outputIds:[int] featureVersions:FeatureCompatibilityVersions
        @60 extension:Extension""",
    "Extension": "version:uint document:string arrays:[ConstTensor] seal:[uint]",
    "FeatureCompatibilityVersions": "bindingIdsScheme,weightsLayoutScheme,constantTensorsAsInputs:uint",
    "AnyLayer": "layer:Layer",
    "LayerBase": "index:uint layerName:string layerType:uint inputSlots:[InputSlot] outputSlots:[OutputSlot]",
    "BindableLayerBase": "base:LayerBase layerBindingId:int",
    "InputSlot": "index:uint connection:Connection isOverridden:bool overriddenTensorInfo:TensorInfo",
    "OutputSlot": "index:uint tensorInfo:TensorInfo",
    "TensorInfo": """dimensions:[uint] dataType:DataType quantizationScale:float=1 quantizationOffset:int
        quantizationScales:[float] quantizationDim:uint dimensionality:uint=1 dimensionSpecificity:[bool]
        isConstant:bool""",
    "ConstTensor": "info:TensorInfo data:ConstTensorData",
    "ByteData": "data:[byte]",
    "ShortData": "data:[short]",
    "IntData": "data:[int]",
    "LongData": "data:[long]",
    "UintVector": "data:[uint]",
    "LstmInputParams": f"""{_GATES} cellToInputWeights,inputGateBias,projectionWeights,projectionBias:ConstTensor
        cellToForgetWeights,cellToOutputWeights:ConstTensor {_NORMS}""",
    "QLstmInputParams": f"""{_GATES} inputGateBias,projectionWeights,projectionBias,cellToInputWeights:ConstTensor
        cellToForgetWeights,cellToOutputWeights:ConstTensor {_NORMS}""",
    "QuantizedLstmInputParams": """inputToInputWeights,inputToForgetWeights,inputToCellWeights:ConstTensor
        inputToOutputWeights,recurrentToInputWeights,recurrentToForgetWeights,recurrentToCellWeights:ConstTensor
        recurrentToOutputWeights,inputGateBias,forgetGateBias,cellBias,outputGateBias:ConstTensor""",
}

BINDABLE = ("Input", "Output")
LAYER_TYPES = {kind: number for kind, (number, _, _) in _LAYERS.items()}
ENUMS = {name: tuple(members.split()) for name, members in _ENUMS.items()}
UNIONS = {"Layer": tuple(_LAYERS), "ConstTensorData": ("ByteData", "ShortData", "IntData", "LongData")}
_RANGES = {"int": (-(2**31), 2**31 - 1), "uint": (0, 2**32 - 1), "float": (-3.4028235e38, 3.4028235e38)}


def _layer_table(kind: str, descriptor: str, further: str) -> str:
    base = "base:BindableLayerBase" if kind in BINDABLE else "base:LayerBase"
    return f"{base} descriptor:{kind}Descriptor {further}" if descriptor else f"{base} {further}"


SCHEMA = Schema(
    ".armnn",
    b"ARMN",
    _TABLES
    | {f"{kind}Descriptor": descriptor for kind, (_, descriptor, _) in _LAYERS.items()}
    | {kind: _layer_table(kind, descriptor, further) for kind, (_, descriptor, further) in _LAYERS.items()},
    unions={name: dict(enumerate(members, start=1)) for name, members in UNIONS.items()},
    enums=ENUMS,
    structs={"Connection": "II"},
)
TABLES = {name: tuple(fields.values()) for name, fields in SCHEMA.tables.items()}


def completed(table: str, record: Mapping[str, Any] | None) -> Record:
    """The record with defaults, empty vectors and empty tables for what it lacks. Real readers crash on absent ones."""
    whole: Record = {}
    for field in TABLES[table]:
        value = (record or {}).get(field.name)
        if field.is_vector:
            items = () if value is None else value
            whole[field.name] = list(items) if field.codes else [completed(field.type, item) for item in items]
        elif field.type in TABLES:
            whole[field.name] = completed(field.type, value)
        else:
            whole[field.name] = field.default if value is None else value
    return whole


def check_fits(table: str, record: Record) -> None:
    """Raises `UnsupportedError` for a number that its field cannot hold."""
    for field in TABLES[table]:
        value = record.get(field.name)
        if value is not None and field.type in _RANGES:
            low, high = _RANGES[field.type]
            for number in value if field.is_vector else [value]:
                if not low <= number <= high and math.isfinite(number):
                    raise UnsupportedError(f"Arm NN's {field.name} cannot be {number}")
