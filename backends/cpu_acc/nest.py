"""A nest is a kernel with its tiles and loop order chosen. It becomes one function, which runs a range of tasks."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from armnn_py.backends.cpu_acc.builder import Function, Index, Value
from armnn_py.backends.cpu_acc.driver import StepField
from armnn_py.backends.cpu_acc.rendering import Axes, Point, Renderer
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering.expressions import Op, nodes
from armnn_py.backends.lowering.kernels import Kernel
from armnn_py.backends.lowering.summation import Blocks
from armnn_py.backends.lowering.views import Buffer, View
from armnn_py.forking import cached_property

_SHORTEST_TASK = 128
"""In elements. Finding a line from its number takes a division."""


class Nest(ABC):
    """Making one is quick and needs no LLVM: a warm start makes them all, to find their code by `signature`."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel = kernel
        self.target = target
        self.shape = kernel.shape + kernel.over
        self.task_axes: Axes = next(((axis,) for axis, extent in enumerate(kernel.shape) if extent > 1), ())
        """The outermost axis or two, of which each index is one task. Empty if the tasks are something else."""
        self.tasks = self.extent(self.task_axes)
        self.tile: dict[Axes, int] = {}

    def has_batch_of_lines(self) -> bool:
        """Whether the first two axes count images and their lines, which are long and follow each other in memory."""
        shape, variables = self.kernel.shape, (view for view in self.kernel.views if view.buffer.data is None)
        if len(shape) < 3 or min(shape[:2]) < 2 or self.kernel.stores[0].view.strides[1] < _SHORTEST_TASK:
            return False
        return all(0 <= (shape[1] - 1) * view.strides[1] <= view.strides[0] for view in variables)

    def make_lines_tasks(self) -> None:
        """Whole images are too few to share evenly, and too large for a band."""
        self.task_axes, self.tasks = (0, 1), self.extent((0, 1))

    def divides(self, axes: Axes) -> bool:
        """Whether each task has its own stretch of the counter over these axes."""
        return bool(self.task_axes) and self.task_axes[0] in axes

    @abstractmethod
    def emit(self, renderer: Renderer, first: Value, last: Value) -> None:
        """Writes the loops for the tasks from `first` up to `last`."""

    @property
    def views(self) -> list[View]:
        return self.kernel.views

    def task_axes_of(self, view: View) -> Axes:
        """The axes of one of `views` along which the tasks divide it. Empty if each may touch all of it."""
        return self.task_axes

    @property
    def choices(self) -> object:
        """What decides the code, besides the kernel and the target."""
        return self.tile

    @cached_property
    def arguments(self) -> dict[Buffer, int]:
        """The buffers, each with the offset of the element that the function gets the address of."""
        return {view.buffer: view.offset for view in reversed(self.views)}

    @cached_property
    def grain(self) -> int:
        """The fewest tasks that one call may run: enough to fill a tile."""
        for axes, size in self.tile.items():
            if self.divides(axes):
                return -(-size * self.tasks // self.extent(axes))
        return 1

    @cached_property
    def signature(self) -> str:
        """Equal for nests that can share their function."""
        position = {buffer: index for index, buffer in enumerate(self.arguments)}

        def describe(view: View) -> object:
            if view.buffer not in position:
                return None
            shift = view.offset - self.arguments[view.buffer]
            return position[view.buffer], view.buffer.data is None, view.buffer.size == 256, shift, view.strides

        kernel = self.kernel
        numbers = {node: number for number, node in enumerate([*nodes(kernel.terms), *kernel.epilogue])}
        expressions = [
            (
                node.op.value,
                node.dtype.value,
                [numbers[operand] for operand in node.operands],
                describe(node.detail) if node.op is Op.LOAD else node.detail,
            )
            for node in numbers
        ]
        stores = [(describe(view), numbers[value]) for view, value in kernel.stores]
        return repr((type(self).__name__, self.shape, self.task_axes, self.choices, expressions, stores))

    def function(self, name: str, declarations: set[str], linkage: str = "internal") -> str:
        k = Function(name, declarations, linkage)
        origins = {
            buffer: (k.argument(StepField.ADDRESSES + position, buffer.dtype, buffer.data is not None), offset)
            for position, (buffer, offset) in enumerate(self.arguments.items())
        }
        self.emit(Renderer(k, self.target, origins), k.step_field(StepField.FIRST), k.step_field(StepField.LAST))
        return str(k)

    def extent(self, axes: Axes) -> int:
        return math.prod([self.shape[axis] for axis in axes])

    @contextmanager
    def over_tiles(self, k: Function, groups: Sequence[Axes], first: Value, last: Value) -> Iterator[dict[Axes, Index]]:
        """Loops over these groups of axes, a tile at a time, and gives the tile's first point."""
        with ExitStack() as loops:
            point = {}
            for axes in groups:
                start, stop = Index(0), Index(self.extent(axes))
                if self.divides(axes) and self.grain < self.tasks:
                    start, stop = (Index.of(task) * (self.extent(axes) // self.tasks) for task in (first, last))
                point[axes] = loops.enter_context(k.tiles(stop, self.tile.get(axes, 1), start))
            yield point

    @contextmanager
    def over_terms(
        self, k: Function, groups: Sequence[Axes], blocks: Sequence[Blocks], totals: list[Value]
    ) -> Iterator[dict[Axes, Index]]:
        """Loops over these groups of reduced axes, each in its blocks."""
        with ExitStack() as loops:
            yield {
                axes: loops.enter_context(k.loop_in_blocks(range(self.extent(axes)), sizes, totals))
                for axes, sizes in zip(groups, blocks, strict=True)
            }


def shifted(point: Point, distances: Mapping[Axes, int]) -> dict[Axes, Index]:
    return {**point, **{axes: point.get(axes, Index()) + distance for axes, distance in distances.items()}}


def piece_starts(extent: int, size: int) -> list[int]:
    """Where pieces that cover an extent start. The last overlaps its neighbour to fit."""
    return [max(0, min(start, extent - size)) for start in range(0, extent, size)]


def best_tile(extent: int, most: int, overhead: float) -> int:
    """The size up to `most` that covers an extent most cheaply, if each tile costs its size plus `overhead`."""
    return min(range(min(extent, max(most, 1)), 0, -1), key=lambda size: -(-extent // size) * (size + overhead))
