"""What a converter function sees of one node, and the table of those functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeAlias, TypeVar

from armnn_py.building import Tensor
from armnn_py.converters.onnx.lists import PackedList, TensorList
from armnn_py.converters.onnx.scope import Item, Scope
from armnn_py.converters.operation import SourceOperation
from armnn_py.declaring import declaring
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Array

T = TypeVar("T")


@dataclass(frozen=True)
class OnnxNode(SourceOperation):
    scope: Scope
    version: int
    """The opset in which the definition that applies to this node was introduced."""
    items: Sequence[Item | None]
    attributes: Mapping[str, Any]
    """With the defaults of that definition."""
    outputs: Sequence[str]

    @property
    def input_count(self) -> int:
        return len(self.items)

    def optional(self, index: int) -> Tensor | None:
        item = self.items[index] if index < len(self.items) else None
        if isinstance(item, TensorList | PackedList):
            self.refuse("a sequence as an input")
        return item

    def constant(self, index: int, role: str) -> Array:
        value = self.input(index).value
        if value is None:
            self.refuse(f"{role} computed at run time")
        return value

    def parameter(self, name: str, index: int) -> Tensor | None:
        """What early opsets pass as an attribute, and later ones as an input."""
        return self.builder.constant(self.attributes[name]) if name in self.attributes else self.optional(index)

    def __getitem__(self, name: str) -> Any:
        if name not in self.attributes:
            raise FormatError(f"attribute '{name}' of {self.kind} is missing")
        return self.attributes[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def choose(self, name: str, choices: Mapping[Any, T], default: Any = None) -> T:
        """The entry for an attribute's value."""
        if (value := self.get(name, default)) not in choices:
            self.refuse(f"{name}={value!r}")
        return choices[value]

    def wants(self, output: int) -> bool:
        return output < len(self.outputs) and bool(self.outputs[output])

    def refuse(self, feature: str) -> NoReturn:
        raise UnsupportedError(f"{self.kind} with {feature} is not supported")

    def run_as(self, operator: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        """The first result of another operator with this node's attributes; `attributes` are their defaults."""
        result = CONVERTERS[operator](
            replace(self, kind=operator, items=inputs, attributes={**attributes, **self.attributes})
        )
        first = result[0] if isinstance(result, Sequence) else result
        assert isinstance(first, Tensor)
        return first


Converter: TypeAlias = Callable[[OnnxNode], Item | Sequence[Item | None]]
"""Adds the layers for one node, and returns its outputs. Those that the node does not want may be left out."""

CONVERTERS: dict[str, Converter] = {}
converts = declaring(CONVERTERS)
