"""Shapes, tensor types, the tensors that a run reads and fills, and quantization."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np

from armnn_py import graph
from armnn_py.graph import Array, DataType
from armnn_py.graph.tensor import round_half_away
from armnn_py.pyarmnn.enums import CONSTANTS, member_name
from armnn_py.pyarmnn.errors import ArmNnError, WrongTypeError, WrongValueError, check_index, check_type
from armnn_py.serializer.tensors import ELEMENT_TYPES, QUANTIZED_TYPES, TYPE_NAMES, per_tensor_quantization


class ComparedByValue:
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)


class PerDimension(ComparedByValue):
    """One number for each dimension."""

    _entries: list[int]

    def __getitem__(self, i: int) -> int:
        check_index(i, len(self._entries), "dimension")
        return self._entries[i]

    def __iter__(self) -> Iterator[int]:
        return iter(self._entries)


class TensorShape(PerDimension):
    def __init__(self, numDimensions: Sequence[int] | TensorShape) -> None:
        """The argument is the extents, whatever its name says."""
        try:
            self._entries = list(map(int, numDimensions))
        except (OverflowError, TypeError, ValueError):
            raise WrongTypeError(f"a shape is a tuple of whole numbers, not {numDimensions!r}") from None

    def GetNumDimensions(self) -> int:
        return len(self._entries)

    def GetNumElements(self) -> int:
        return math.prod(self._entries)

    def __setitem__(self, i: int, val: int) -> None:
        check_index(i, len(self._entries), "dimension")
        self._entries[i] = val

    def __str__(self) -> str:
        return _describe(self, f"Shape({', '.join(map(str, self))})")


class TensorInfo:
    def __init__(
        self,
        shape: TensorShape | TensorInfo | None = None,
        dataType: int = CONSTANTS["DataType_Float32"],
        quantizationScale: float = 1.0,
        quantizationOffset: int = 0,
        isConstant: bool = False,
    ) -> None:
        if isinstance(shape, TensorInfo):
            vars(self).update(vars(shape), _shape=TensorShape(shape._shape))
            return
        self.SetShape(TensorShape(()) if shape is None else shape)
        self.SetDataType(dataType)
        self.SetQuantizationScale(quantizationScale)
        self.SetQuantizationOffset(quantizationOffset)
        self.SetConstant(isConstant)

    @classmethod
    def from_ours(cls, info: graph.TensorInfo) -> Self:
        """An unknown extent is 1. PyArmNN has no scalars, so one is a vector of one element."""
        if info.dtype not in TYPE_NAMES:
            raise ArmNnError(f"PyArmNN has no type for an input or output of {info}")
        shape = TensorShape([1 if extent is None else extent for extent in info.shape or (1,)])
        pair = (info.quantization.scale, info.quantization.zero_point) if info.quantization else (1.0, 0)
        return cls(shape, CONSTANTS[f"DataType_{TYPE_NAMES[info.dtype]}"], *pair)

    def to_ours(self) -> graph.TensorInfo:
        quantization = per_tensor_quantization(self._dtype, self._scale, self._offset)
        return graph.TensorInfo(tuple(self._shape), self._dtype, quantization)

    def GetShape(self) -> TensorShape:
        return self._shape

    def SetShape(self, newShape: TensorShape) -> None:
        self._shape = TensorShape(newShape)

    def GetNumDimensions(self) -> int:
        return self._shape.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._shape.GetNumElements()

    def GetNumBytes(self) -> int:
        return self.GetNumElements() * self._dtype.numpy.itemsize

    def GetDataType(self) -> int:
        return self._type

    def SetDataType(self, type: int) -> None:
        self._dtype, self._type = ELEMENT_TYPES[member_name("DataType", type)], type

    def GetQuantizationScale(self) -> float:
        return self._scale

    def SetQuantizationScale(self, scale: float) -> None:
        self._scale = float(np.float32(scale))

    def GetQuantizationOffset(self) -> int:
        return self._offset

    def SetQuantizationOffset(self, offset: int) -> None:
        self._offset = offset

    def IsQuantized(self) -> bool:
        return self._dtype in QUANTIZED_TYPES

    def IsConstant(self) -> bool:
        return self._constant

    def SetConstant(self, IsConstant: bool = True) -> None:
        self._constant = IsConstant

    def IsTypeSpaceMatch(self, other: TensorInfo) -> bool:
        alike = (self._scale, self._offset) == (other._scale, other._offset)
        return self._type == other._type and (alike or not self.IsQuantized())

    def __str__(self) -> str:
        return _describe(
            self,
            f"DataType: {self._type}, IsQuantized: {self.IsQuantized():d}, QuantizationScale: {self._scale:f}, "
            f"QuantizationOffset: {self._offset}, IsConstant: {self._constant:d}",
        )


class _BaseTensor:
    _info: TensorInfo
    _memory: Array | None

    def _share(self, other: _BaseTensor | None) -> None:
        self._info, self._memory = (TensorInfo(other._info), other._memory) if other else (TensorInfo(), None)

    def GetInfo(self) -> TensorInfo:
        return self._info

    def GetShape(self) -> TensorShape:
        return self._info.GetShape()

    def GetDataType(self) -> int:
        return self._info.GetDataType()

    def GetNumDimensions(self) -> int:
        return self._info.GetNumDimensions()

    def GetNumElements(self) -> int:
        return self._info.GetNumElements()

    def GetNumBytes(self) -> int:
        return self._info.GetNumBytes()

    def get_memory_area(self) -> Array | None:
        return self._memory

    def as_array(self) -> Array:
        """The memory area, in the tensor's shape."""
        if self._memory is None:
            raise WrongValueError("the tensor is empty")
        return self._memory.reshape(tuple(self.GetShape()))

    def __copy__(self) -> Self:
        """It shares the memory area."""
        return type(self)(self)  # type: ignore[call-arg]

    def __str__(self) -> str:
        return _describe(self, f"DataType: {self.GetDataType()}, NumBytes: {self.GetNumBytes()}")


class Tensor(_BaseTensor):
    """A flat memory area for an output."""

    def __init__(self, source: TensorInfo | Tensor | None = None, data: Array | None = None) -> None:
        """The area is always the tensor's own. PyArmNN takes any `data`, so it is copied there only if it fits."""
        if isinstance(source, TensorInfo):
            self._info, self._memory = TensorInfo(source), np.zeros(source.GetNumElements(), source._dtype.numpy)
            if isinstance(data, np.ndarray) and (data.size, data.dtype) == (self._memory.size, self._memory.dtype):
                self._memory[:] = data.ravel()
        elif isinstance(source, Tensor | None):
            self._share(source)
        else:
            raise WrongValueError(f"a Tensor is made from a TensorInfo or a Tensor, not from {type(source).__name__}")

    def fill(self, values: Array, may_resize: bool) -> None:
        """With `may_resize`, the tensor takes the shape of the values."""
        if may_resize:
            self._info.SetShape(TensorShape(values.shape or (1,)))
            if self._memory is None or self._memory.size != values.size:
                self._memory = np.empty(values.size, self._info._dtype.numpy)
        if self._memory is None or (self._memory.size, self._memory.dtype) != (values.size, values.dtype):
            raise ArmNnError(f"{self} cannot hold an output of {values.dtype}{list(values.shape)}")
        self._memory[:] = values.ravel()


class ConstTensor(_BaseTensor):
    """A read-only view of an array. As in 20.08, the type need not be marked constant."""

    def __init__(
        self, source: TensorInfo | Tensor | ConstTensor | None = None, input_data: Array | None = None
    ) -> None:
        if isinstance(source, _BaseTensor | None) and input_data is None:
            self._share(source)
            return
        if not isinstance(source, TensorInfo) or input_data is None:
            raise WrongValueError("a ConstTensor is made from a TensorInfo and an array, or from another tensor")
        check_type(input_data, np.ndarray, "the data")
        if input_data.dtype != source._dtype.numpy:
            raise WrongTypeError(f"the data must be {source._dtype.value}, not {input_data.dtype}")
        if input_data.size != source.GetNumElements():
            raise WrongValueError(f"the tensor needs {source.GetNumElements()} elements, not {input_data.size}")
        self._info, self._memory = TensorInfo(source), input_data.view()
        self._info.SetConstant()
        self._memory.flags.writeable = False

    def to_ours(self) -> graph.Constant:
        """A copy, as Arm NN's layers take. As there, a layer objects to an empty tensor only when it is optimized."""
        if self._memory is None:
            return graph.Constant(graph.TensorInfo((0,), constant=True), np.zeros(0, np.float32))
        return graph.Constant(self._info.to_ours().as_constant(), copy(self.as_array()))


def _describe(value: TensorShape | TensorInfo | _BaseTensor, details: str) -> str:
    sizes = f"NumDimensions: {value.GetNumDimensions()}, NumElements: {value.GetNumElements()}"
    return f"{type(value).__name__}{{{details}, {sizes}}}"


BindingInfo: TypeAlias = tuple[int, TensorInfo]


def make_input_tensors(
    inputs_binding_info: Sequence[BindingInfo], input_data: Sequence[Array]
) -> list[tuple[int, ConstTensor]]:
    if len(inputs_binding_info) != len(input_data):
        raise WrongValueError(f"there are {len(inputs_binding_info)} bindings, but {len(input_data)} arrays")
    pairs = zip(inputs_binding_info, input_data, strict=True)
    return [(binding_id, ConstTensor(info, data)) for (binding_id, info), data in pairs]


def make_output_tensors(outputs_binding_info: Sequence[BindingInfo]) -> list[tuple[int, Tensor]]:
    return [(binding_id, Tensor(info)) for binding_id, info in outputs_binding_info]


def workload_tensors_to_ndarray(workload_tensors: Sequence[tuple[int, Tensor | ConstTensor]]) -> list[Array]:
    return [tensor.as_array() for _, tensor in workload_tensors]


def _limits(dtype: str) -> tuple[int, int]:
    if dtype not in ("uint8", "int8", "int16", "int32"):
        raise WrongValueError(f"a quantized type is 'uint8', 'int8', 'int16' or 'int32', not {dtype!r}")
    return DataType(dtype).limits


def quantize(value: Any, scale: float, offset: int, target_dtype: str) -> int:
    """Halves round away from zero."""
    low, high = _limits(target_dtype)
    if not scale or math.isnan(value):
        raise WrongValueError(f"{value} cannot be quantized with a scale of {scale}")
    return int(np.clip(round_half_away(np.asarray(np.float32(value) / np.float32(scale))) + offset, low, high))


def dequantize(value: int, scale: float, offset: float, from_dtype: str) -> float:
    low, high = _limits(from_dtype)
    if not low <= value <= high:
        raise WrongValueError(f"{value} is outside the range of {from_dtype}")
    return float(np.float32(int(value) - offset) * np.float32(scale))
