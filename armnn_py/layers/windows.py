"""The geometry that convolutions and pooling share: data layouts, padding and sliding windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

from armnn_py.errors import GraphError
from armnn_py.graph import Descriptor, Extents, Layer, TensorInfo
from armnn_py.graph.symbols import is_symbolic, maximum, minimum
from armnn_py.graph.traits import HasLayout
from armnn_py.layers.shapes import require

T = TypeVar("T")


class DataLayout(Enum):
    """Where the channels are. For three spatial axes these read as NDHWC and NCDHW."""

    NHWC = "NHWC"
    NCHW = "NCHW"

    def split(self, shape: Sequence[T]) -> tuple[T, tuple[T, ...], T]:
        """Batch, spatial extents and channels."""
        if self is DataLayout.NHWC:
            return shape[0], tuple(shape[1:-1]), shape[-1]
        return shape[0], tuple(shape[2:]), shape[1]

    def join(self, batch: T, spatial: Sequence[T], channels: T) -> tuple[T, ...]:
        return (batch, *spatial, channels) if self is DataLayout.NHWC else (batch, channels, *spatial)


class Padding(Enum):
    """Padding that follows from the input's size."""

    VALID = "valid"
    SAME = "same"
    """As much as makes the output ceil(input / stride) long; an odd element goes after."""
    SAME_LOWER = "same_lower"
    """The same, with an odd element before."""


Pads: TypeAlias = tuple[tuple[int, int], ...]
"""(before, after) for each spatial axis."""


@dataclass(frozen=True)
class Window:
    """A window sliding along one axis of known extent."""

    extent: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil_mode: bool = False

    @property
    def reach(self) -> int:
        """How many input elements one position spans."""
        return (self.size - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        """The extent of the output."""
        room = self.before + self.extent + self.after - self.reach
        if not self.ceil_mode:
            return room // self.stride + 1
        # A last position that would start past the input does not count.
        return minimum(-(-room // self.stride) + 1, -(-(self.before + self.extent) // self.stride))

    @property
    def overhang(self) -> int:
        """How far the last position reaches past the input. If that varies with the call, the most that it can."""
        beyond = (self.positions - 1) * self.stride + self.reach - self.before - self.extent
        if not is_symbolic(beyond):
            return max(0, beyond)
        # Only SAME padding varies, and it puts at most half of a window after the input.
        return (self.reach // 2 if is_symbolic(self.after) else self.after) + (self.stride - 1) * self.ceil_mode

    def trimmed(self) -> Window:
        """The same positions, without the first and last taps if those see only padding from every one of them."""
        if is_symbolic(self.extent):
            return self
        travel = (self.positions - 1) * self.stride
        first = min(max(0, -(-(self.before - travel) // self.dilation)), self.before // self.dilation, self.size - 1)
        last = max(first, min(self.size - 1, (self.before + self.extent - 1) // self.dilation))
        if last - first + 1 == self.size:
            return self
        before, reach = self.before - first * self.dilation, (last - first) * self.dilation + 1
        after = travel + reach - before - self.extent
        return replace(self, size=last - first + 1, before=before, after=after, ceil_mode=False)


@dataclass(frozen=True, kw_only=True)
class Sliding(Descriptor):
    """The parameters of a layer that slides a window over the spatial axes, each listed outermost first."""

    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    padding: Padding | Pads = Padding.VALID
    layout: DataLayout = DataLayout.NHWC

    spatial_rank: ClassVar[int] = 2

    def check(self) -> None:
        for name in ("stride", "dilation"):
            self._check_per_axis(name)
        require(isinstance(self.layout, DataLayout), f"layout must be a DataLayout, not {self.layout!r}")
        if not isinstance(self.padding, Padding):
            require(
                isinstance(self.padding, tuple)
                and len(self.padding) == self.spatial_rank
                and all(isinstance(pair, tuple) and len(pair) == 2 and min(pair) >= 0 for pair in self.padding),
                f"padding must be a Padding or {self.spatial_rank} (before, after) pairs, not {self.padding!r}",
            )

    def _check_per_axis(self, name: str) -> None:
        values = getattr(self, name)
        require(
            isinstance(values, tuple) and len(values) == self.spatial_rank and min(values) > 0,
            f"{type(self).__name__} needs {self.spatial_rank} positive numbers as its {name}, not {values!r}",
        )

    def window_sizes(self, *operands: Any) -> Extents:
        """The window's extents, given the layer's operands."""
        return self.layout.split(operands[1].shape)[1]

    def window(self, axis: int, extent: int, size: int) -> Window:
        """The window along one spatial axis, with its padding made explicit."""
        stride, dilation = self.stride[axis], self.dilation[axis]
        if isinstance(self.padding, Padding):
            missing = (-(-extent // stride) - 1) * stride + (size - 1) * dilation + 1 - extent
            both = 0 if self.padding is Padding.VALID else maximum(0, missing)
            before = (both + (self.padding is Padding.SAME_LOWER)) // 2
            return Window(extent, size, stride, dilation, before, both - before)
        return Window(extent, size, stride, dilation, *self.padding[axis])

    def windows(self, spatial: Sequence[int], sizes: Sequence[int]) -> tuple[Window, ...]:
        return tuple(self.window(axis, *pair) for axis, pair in enumerate(zip(spatial, sizes, strict=True)))

    def operations(self, result: TensorInfo, *operands: Any) -> int:
        """Each pixel of the result meets all the weights."""
        batch, spatial, _ = self.layout.split(result.static_shape)
        return batch * math.prod(spatial) * cast(int, operands[1].info.size)

    def slide(self, spatial: Extents, sizes: Extents) -> Extents:
        """The output's spatial extents."""
        result: list[int | None] = []
        for axis, (extent, size) in enumerate(zip(spatial, sizes, strict=True)):
            if extent is None or size is None:
                result.append(None)
            elif size > 0 and (positions := self.window(axis, extent, size).positions) > 0:
                result.append(positions)
            else:
                raise GraphError(f"a window of {size} does not fit an input extent of {extent}")
        return tuple(result)


def has_channels_first(layer: Layer[Any]) -> bool:
    return bool(layer.trait(HasLayout)) and layer.descriptor.layout is DataLayout.NCHW


def windows_of(layer: Layer[Sliding]) -> tuple[Window, ...]:
    """The windows that slide over the first input of a layer whose shapes are known."""
    descriptor = layer.descriptor
    _, spatial, _ = descriptor.layout.split(layer.inputs[0].info.static_shape)
    return descriptor.windows(spatial, [size or 1 for size in descriptor.window_sizes(*layer.operands())])
