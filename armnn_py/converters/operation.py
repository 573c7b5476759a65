"""What a converter function sees of one operation in any format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from armnn_py.building import Argument, Tensor
from armnn_py.converters.conversion_data import ConversionData
from armnn_py.errors import FormatError
from armnn_py.graph import Descriptor, TensorInfo


@dataclass(frozen=True)
class SourceOperation(ABC):
    builder: ConversionData
    kind: str
    """The format's name for the operator."""

    @property
    @abstractmethod
    def input_count(self) -> int:
        """With those that are left out."""

    @abstractmethod
    def optional(self, index: int) -> Tensor | None:
        """None for an input that is left out, or lies beyond the last."""

    @property
    def result(self) -> TensorInfo | None:
        """The type that the model declares for the first output. Its shape is a hint."""
        return None

    def input(self, index: int = 0) -> Tensor:
        if (tensor := self.optional(index)) is None:
            raise FormatError(f"input {index} is missing")
        return tensor

    def inputs(self, count: int | None = None) -> list[Tensor]:
        """The first `count`, or all. None of them may be left out."""
        return list(map(self.input, range(self.input_count if count is None else count)))

    def optionals(self, start: int = 0, stop: int | None = None) -> list[Tensor | None]:
        return list(map(self.optional, range(start, self.input_count if stop is None else stop)))

    def emit(self, descriptor: Descriptor, *arguments: Argument) -> Tensor:
        """Adds the layer that gives the result, fed by the operation's inputs unless given others."""
        return self.builder.apply(descriptor, *(arguments or self.optionals()), output=self.result)
