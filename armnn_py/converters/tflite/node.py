"""What a converter function sees of one operator, and the table of those functions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from armnn_py.converters.conversion_data import FUSED_CLAMPS, ConversionData
from armnn_py.converters.tflite.model import ABSENT, Operator, Options, Subgraph
from armnn_py.converters.tflite.scope import Scope, Value
from armnn_py.converters.tflite.tensors import Tensor
from armnn_py.errors import ArgumentError, FormatError, UnsupportedError
from armnn_py.graph import Descriptor, OutputSlot, Source, TensorInfo
from armnn_py.layers import Padding


@dataclass(frozen=True)
class Node:
    """One operator of the file, with the slots that feed it."""

    data: ConversionData
    scope: Scope
    subgraph: Subgraph
    operator: Operator
    values: Sequence[Value | None]
    """What each input holds; None where it is left out."""
    ignores_scales: bool = False
    """Whether the operator works on stored integers, so that its results count as unquantized."""

    @property
    def inputs(self) -> list[OutputSlot | None]:
        return list(map(self.optional, range(len(self.values))))

    @property
    def options(self) -> Options:
        return self.operator.options

    @property
    def custom_options(self) -> bytes:
        return self.operator.custom_options

    @property
    def flex_options(self) -> dict[str, Any]:
        """The custom options, where they are a FlexBuffers map."""
        from flatbuffers import flexbuffers

        try:
            return dict(flexbuffers.Loads(self.custom_options)) if self.custom_options else {}
        except (ArithmeticError, AssertionError, LookupError, RecursionError, TypeError, ValueError, struct.error):
            raise FormatError("its custom options are not a FlexBuffers map") from None

    @property
    def intermediates(self) -> list[TensorInfo]:
        """The types of the operator's inner values, which carry the scales of an integer LSTM."""
        return [self.subgraph.tensors[index].info for index in self.operator.intermediates]

    @property
    def results(self) -> list[TensorInfo]:
        """The types that the file declares for the outputs. Their shapes are hints."""
        declared = [self.subgraph.tensors[index].info for index in self.operator.outputs]
        return [TensorInfo(info.shape, info.dtype) for info in declared] if self.ignores_scales else declared

    @property
    def result(self) -> TensorInfo:
        if not self.operator.outputs:
            raise FormatError("it has no output")
        return self.results[0]

    def input(self, index: int) -> OutputSlot:
        slot = self.optional(index)
        if slot is None:
            raise FormatError(f"input {index} is missing")
        return slot

    def optional(self, index: int) -> OutputSlot | None:
        value = self.values[index] if index < len(self.values) else None
        if isinstance(value, str):
            raise FormatError(f"input {index} is a resource, not a tensor")
        return value

    def handle(self) -> str:
        """The key of the variable or hash table that the first input stands for."""
        if not self.values or not isinstance(self.values[0], str):
            raise FormatError("input 0 must be a resource")
        return self.values[0]

    def tensor(self, index: int) -> Tensor | None:
        """The file's record of an input."""
        present = index < len(self.operator.inputs) and self.operator.inputs[index] != ABSENT
        return self.subgraph.tensors[self.operator.inputs[index]] if present else None

    def update_variable(self, index: int, slot: OutputSlot) -> None:
        """Gives the variable tensor at input `index` a new value, for later operators and for the next call."""
        tensor = self.tensor(index)
        if tensor is None or not tensor.is_variable:
            raise FormatError(f"input {index} must be a variable tensor")
        if tensor.index in self.data.output_slot_for_operand:
            # Some old models list their variables among the inputs, and then the caller keeps them.
            self.data.define(tensor.index, slot)
        else:
            self.scope.write(self.subgraph.state_key(tensor), tensor, slot)

    @property
    def padding(self) -> Padding:
        if (code := self.options["padding"]) not in (0, 1):
            raise UnsupportedError(f"padding {code} is not supported")
        return Padding.VALID if code else Padding.SAME

    def emit(self, descriptor: Descriptor, *sources: Source) -> OutputSlot:
        """Adds the layer that gives the operator's result, fed by the operator's inputs unless given others."""
        return self.data.add(descriptor, *(sources or self.inputs), output=self.result)

    def activated(self, slot: OutputSlot) -> OutputSlot:
        """Applies the operator's fused activation."""
        code = self.options.get("fused_activation_function", 0)
        if code not in range(len(FUSED_CLAMPS)):
            raise UnsupportedError(f"fused activation {code} is not supported")
        return self.data.clamp(slot, FUSED_CLAMPS[code])


Converter: TypeAlias = Callable[[Node], Value | Sequence[Value]]
"""Adds the layers for one operator, and returns the slot for each of its outputs."""

C = TypeVar("C", bound=Callable[..., Any])
CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[C], C]:
    """Declares the converter for these operators: builtins, custom operators or composites. The latest one counts."""
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError('a converter is declared with the names of its operators, as in @converts("MyOperator")')

    def register(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register
