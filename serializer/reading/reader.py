"""What a reader function sees of one Arm NN layer, and the table of those functions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.operation import SourceOperation
from armnn_py.declaring import declaring
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Extents, TensorInfo
from armnn_py.serializer.names import LAYOUTS
from armnn_py.serializer.nodes import ArmnnLayer


@dataclass(frozen=True)
class Reading(SourceOperation):
    layer: ArmnnLayer
    operands: Sequence[Tensor]
    used_outputs: Collection[int]

    def __getitem__(self, field: str) -> Any:
        return self.layer.descriptor[field]

    def get(self, field: str, default: Any = None) -> Any:
        """A field that only some of the reader's kinds of layer have."""
        return self.layer.descriptor.get(field, default)

    @property
    def input_count(self) -> int:
        return len(self.operands)

    @property
    def x(self) -> Tensor:
        return self.input(0)

    @property
    def layout(self) -> layers.DataLayout:
        return LAYOUTS[self["dataLayout"]]

    @property
    def result(self) -> TensorInfo | None:
        return self.layer.outputs[0] if self.layer.outputs else None

    def optional(self, index: int) -> Tensor | None:
        return self.operands[index] if index < len(self.operands) else None

    def held(self, name: str) -> Tensor:
        """A tensor of the layer's own, as a constant."""
        if name not in self.layer.constants:
            raise FormatError(f"it lacks its {name}")
        held = self.builder.network.add(self.layer.constants[name], name=f"{self.layer.name}:{name}")
        return self.builder.tensor(held.output)


def extents_of(x: Tensor) -> Extents:
    if not x.info.shape:
        raise UnsupportedError(f"it needs an input with a known number of axes, not {x.info}")
    return x.info.shape


def integers(values: npt.ArrayLike) -> npt.NDArray[np.int32]:
    """The file keeps some negative numbers in unsigned fields."""
    return np.array(values, np.int64).astype(np.int32)


Reader: TypeAlias = Callable[[Reading], Tensor | Sequence[Tensor | None]]
"""Adds our layers for one of Arm NN's, and returns its outputs; None will do for one that is not used.

Where Arm NN copies bytes, whatever quantization the result declares, it uses `apply` in place of `emit`.
"""

READERS: dict[str, Reader] = {}
reads = declaring(READERS)
