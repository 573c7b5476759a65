"""The form of a reference function, and the table that holds one for each layer type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from armnn_py.backends.rescaling import per_tensor, stored_bounds
from armnn_py.declaring import declaring
from armnn_py.graph import Array, DataType, Descriptor, Operand, TensorInfo
from armnn_py.layers.elementwise import UNCLAMPED


@dataclass(frozen=True, eq=False)
class Tensor(Operand):
    """An operand whose value is known."""

    value: Array

    @property
    def real(self) -> Array:
        """The real values. Floats are at least float32; plain integers stay as they are."""
        real = self.info.dequantize(self.value)
        return real.astype(np.float32) if real.dtype == np.float16 else real

    @property
    def wide(self) -> Array:
        """The real values, with floats as float64, in which a long sum loses nothing that float32 would show."""
        real = self.real
        return real.astype(np.float64) if real.dtype.kind == "f" else real

    @property
    def steps(self) -> Array:
        """The stored integers less their zero point, as int64."""
        _, zero_points = per_tensor(self.info).broadcast(self.value.ndim)
        return np.asarray(self.value.astype(np.int64) - zero_points)

    def integers(self) -> list[int]:
        return super().integers() or []

    def rearranged(self, value: Array) -> Tensor:
        """Stored elements of this tensor, in another arrangement."""
        return Tensor(self.info, value)

    def stored_as(self, info: TensorInfo) -> Array:
        """The same real values in the elements of another type."""
        return self.value if self.info.same_elements(info) else info.quantize(self.real)


def from_steps(steps: Array, result: TensorInfo, clamp: tuple[float, float] = UNCLAMPED) -> Tensor:
    """The inverse of `Tensor.steps`, saturating."""
    stored = np.clip(steps + per_tensor(result).zero_point, *stored_bounds(result, clamp))
    return Tensor(result, np.asarray(stored).astype(result.dtype.numpy))


def clamped(real: Array, clamp: tuple[float, float]) -> Array:
    if clamp == UNCLAMPED:
        return real
    # Float bounds would make floats of integers, and round the large ones.
    bounds = stored_bounds(TensorInfo((), DataType.of(real.dtype)), clamp) if real.dtype.kind in "iu" else clamp
    return np.asarray(np.clip(real, *bounds))


def clipped(real: Array, limit: float) -> Array:
    """A recurrent cell's symmetric clip, where 0 means none."""
    return clamped(real, (-limit, limit)) if limit else real


Result: TypeAlias = Tensor | Array
"""A `Tensor` holds stored elements, a bare array real values. Either is converted to the result's type if need be."""
Function: TypeAlias = Callable[..., Result | Sequence[Result]]
"""function(descriptor, type of the first result, *input tensors), which returns one result or a list of them."""

FUNCTIONS: dict[type[Descriptor], Function] = {}
reference = declaring(FUNCTIONS)
"""Declares the function that defines these layer types."""
