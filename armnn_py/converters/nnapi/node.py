"""What a converter function sees of one operation, and the table of those functions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from armnn_py import layers
from armnn_py.building import Argument, Tensor
from armnn_py.converters.lite_operators import FUSED_CLAMPS
from armnn_py.converters.nnapi.codes import OperandLifeTime, OperationType
from armnn_py.converters.nnapi.model import Operand, Operation
from armnn_py.converters.operation import SourceOperation
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Array, Descriptor, INetwork, OutputSlot, TensorInfo

T = TypeVar("T")


@dataclass(frozen=True)
class NnapiOperation(SourceOperation):
    operation: Operation
    operands: Sequence[Operand]
    """The model's records of the inputs."""
    results: Sequence[TensorInfo]
    """The types that the model declares for the outputs. Their shapes may be unknown."""
    slot_for: Callable[[int], OutputSlot]
    network_for: Callable[[int], INetwork]

    @property
    def input_count(self) -> int:
        return len(self.operands)

    @property
    def result(self) -> TensorInfo:
        return self.results[0]

    def has(self, index: int) -> bool:
        return index < len(self.operands) and not self.operands[index].is_absent

    def optional(self, index: int) -> Tensor | None:
        return self.builder.tensor(self.slot_for(self.operation.inputs[index])) if self.has(index) else None

    def _scalar(self, index: int, kinds: str, expected: str) -> Array:
        given = self.input(index)
        if given.info.shape != () or given.dtype.numpy.kind not in kinds:
            raise FormatError(f"input {index} must be {expected}, not {self.operands[index].type.name}")
        if given.value is None:
            raise UnsupportedError(f"input {index} must be a constant")
        return given.value

    def integer(self, index: int, default: int | None = None) -> int:
        return int(self._scalar(index, "iu", "an INT32")) if default is None or self.has(index) else default

    def number(self, index: int) -> float:
        return float(self._scalar(index, "f", "a FLOAT32 or FLOAT16"))

    def flag(self, index: int) -> bool:
        """A BOOL or INT32 that is false if left out."""
        return self.has(index) and bool(self._scalar(index, "bi", "a BOOL") > 0)

    def choice(self, index: int, options: dict[int, T], what: str) -> T:
        if (code := self.integer(index)) not in options:
            raise FormatError(f"input {index} is {code}, but {what} is one of {list(options)}")
        return options[code]

    def subgraph(self, index: int) -> INetwork:
        if self.operands[index].lifetime is not OperandLifeTime.SUBGRAPH:
            raise FormatError(f"input {index} must refer to a subgraph")
        return self.network_for(self.operands[index].location.offset)

    def activated(self, result: Tensor, index: int) -> Tensor:
        """Applies the fused activation that input `index` names."""
        return result.clamp(*self.choice(index, FUSED_CLAMPS, "a fused activation"))

    def image(self, index: int, nchw: bool) -> Tensor:
        """An input in NHWC. The optimizer cancels the transposes between one NCHW operation and the next."""
        return self.input(index).transpose(0, 2, 3, 1) if nchw else self.input(index)

    def emit_image(
        self, descriptor: Descriptor, nchw: bool, *further: Argument, activation: int | None = None
    ) -> Tensor:
        """`emit` for a layer that takes input 0 in NHWC, with the fused activation that input `activation` names."""
        result = self.emit(descriptor, self.image(0, nchw), *further)
        result = result if activation is None else self.activated(result, activation)
        return result.transpose(0, 3, 1, 2) if nchw else result


def with_an_axis(result: Tensor) -> Tensor:
    """NNAPI has no tensors of rank 0: a result that loses all its axes has shape [1]."""
    if result.info.rank is None:
        return result.broadcast_to(1)
    return result if result.rank else result.reshape(1)


def real(x: Tensor) -> Tensor:
    """The values as float32. A converter's results are brought to their declared types afterwards."""
    return x if x.info.same_elements(TensorInfo(None)) else x.apply(layers.Dequantize())


Function: TypeAlias = Callable[[NnapiOperation], Tensor | Sequence[Tensor]]
"""Adds the layers for one operation, and returns its outputs."""


@dataclass(frozen=True)
class Converter:
    function: Function
    input_counts: Collection[int]


CONVERTERS: dict[OperationType | str, Converter] = {}
MANY = 2**32


def converts(*names: str, inputs: int | Collection[int]) -> Callable[[Function], Function]:
    """Declares the converter for these operations, and how many inputs they may have."""

    def register(function: Function) -> Function:
        converter = Converter(function, (inputs,) if isinstance(inputs, int) else inputs)
        CONVERTERS.update({OperationType[name]: converter for name in names})
        return function

    return register
