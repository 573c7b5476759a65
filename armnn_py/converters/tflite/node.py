"""What a converter function sees of one operator, and the table of those functions."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from armnn_py.building import Tensor
from armnn_py.converters.lite_operators import FUSED_CLAMPS
from armnn_py.converters.operation import SourceOperation
from armnn_py.converters.tflite.model import ABSENT, Operator, Options, Subgraph
from armnn_py.converters.tflite.scope import Content, Scope
from armnn_py.converters.tflite.tensors import TensorRecord
from armnn_py.declaring import declaring
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import OutputSlot, TensorInfo
from armnn_py.layers import Padding


@dataclass(frozen=True)
class TfliteOperator(SourceOperation):
    """One operator of the file, with what feeds it."""

    scope: Scope
    subgraph: Subgraph
    operator: Operator
    values: Sequence[Content | None]
    """What each input holds; None where it is left out."""
    ignores_scales: bool = False
    """Whether the operator works on stored integers, so that its results count as unquantized."""

    @property
    def input_count(self) -> int:
        return len(self.values)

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

    def flag(self, name: str) -> bool:
        """An option that is false if left out."""
        return bool(self.options.get(name, False))

    def custom_number(self, name: str, default: float | None = None) -> float:
        """One of the `flex_options`, which no schema has checked."""
        value = self.flex_options.get(name, default)
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise FormatError(f"the option '{name}' must be a number, not {value!r}")
        return value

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

    def optional(self, index: int) -> Tensor | None:
        value = self.values[index] if index < len(self.values) else None
        if isinstance(value, str):
            raise FormatError(f"input {index} is a resource, not a tensor")
        return None if value is None else self.builder.tensor(value)

    def integers(self, index: int, role: str) -> list[int]:
        given = self.input(index)
        if given.value is None:
            raise UnsupportedError(f"the {role} must be a constant")
        if not given.dtype.is_integer:
            raise FormatError(f"the {role} must be integers, not {given.info}")
        return list(given.value.ravel().tolist())

    def handle(self) -> str:
        """The key of the variable or hash table that the first input stands for."""
        if not self.values or not isinstance(self.values[0], str):
            raise FormatError("input 0 must be a resource")
        return self.values[0]

    def record(self, index: int) -> TensorRecord | None:
        """The file's record of an input."""
        present = index < len(self.operator.inputs) and self.operator.inputs[index] != ABSENT
        return self.subgraph.tensors[self.operator.inputs[index]] if present else None

    def update_variable(self, index: int, slot: OutputSlot) -> None:
        """Gives the variable tensor at input `index` a new value, for later operators and for the next call."""
        tensor = self.record(index)
        if tensor is None or not tensor.is_variable:
            raise FormatError(f"input {index} must be a variable tensor")
        if tensor.index in self.builder.output_slot_for_operand:
            # Some old models list their variables among the inputs, and then the caller keeps them.
            self.builder.define(tensor.index, slot)
        else:
            self.scope.write(self.subgraph.state_key(tensor), tensor, slot)

    @property
    def padding(self) -> Padding:
        if (code := self.options["padding"]) not in (0, 1):
            raise UnsupportedError(f"padding {code} is not supported")
        return Padding.VALID if code else Padding.SAME

    def activated(self, result: Tensor) -> Tensor:
        """Applies the operator's fused activation."""
        return result.clamp(*fused_clamp(self.options.get("fused_activation_function", 0)))


def fused_clamp(code: int) -> tuple[float, float]:
    if code not in FUSED_CLAMPS:
        raise UnsupportedError(f"fused activation {code} is not supported")
    return FUSED_CLAMPS[code]


Converted: TypeAlias = Tensor | Content
CONVERTERS: dict[str, Callable[[TfliteOperator], Converted | Sequence[Converted]]] = {}
"""Each adds the layers for one operator, and returns what its outputs hold."""
converts = declaring(CONVERTERS)
