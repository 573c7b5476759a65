"""What the scheduler knows of a program: the interval of a buffer that each task touches, and each buffer's life."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.lowering.views import Buffer, View
from armnn_py.forking import cached_property


class Pace(NamedTuple):
    """How far into a buffer each task has moved: `pitch` from line to line, and `leap` from image to image."""

    leap: int = 0
    lines: int = 1
    pitch: int = 0

    def distance(self, task: int) -> int:
        return task // self.lines * self.leap + task % self.lines * self.pitch

    def first_reaching(self, distance: int, tasks: int) -> int:
        """The first task that has moved at least so far, or the number of tasks."""
        if distance <= 0 or not self.leap:
            return 0 if distance <= 0 else tasks
        image = max(0, -(((self.lines - 1) * self.pitch - distance) // self.leap))
        line = max(0, -((image * self.leap - distance) // self.pitch)) if self.pitch else 0
        return min(tasks, image * self.lines + line)


class Access(NamedTuple):
    """The first task touches the elements from `low` up to `high`."""

    buffer: Buffer
    low: int
    high: int
    pace: Pace

    @classmethod
    def of(cls, nest: Nest, view: View, displaced: bool = False) -> Access:
        axes = nest.task_axes_of(view)
        leap = view.strides[axes[0]] if axes else 0
        pace = Pace(leap, view.shape[axes[1]], view.strides[axes[1]]) if len(axes) == 2 else Pace(leap)
        if displaced or leap < 0:
            return cls(view.buffer, 0, view.buffer.size, Pace())
        reaches = [(extent - 1) * view.strides[axis] for axis, extent in enumerate(view.shape) if axis not in axes]
        low, high = sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)
        return cls(view.buffer, view.offset + low, view.offset + high + 1, pace)

    @property
    def nbytes(self) -> int:
        return (self.high - self.low) * self.buffer.dtype.numpy.itemsize

    def interval(self, tasks: range) -> range:
        return range(self.low + self.pace.distance(tasks.start), self.high + self.pace.distance(tasks.stop - 1))

    def tasks_touching(self, interval: range, tasks: int) -> range:
        reaching = self.pace.first_reaching
        return range(reaching(interval.start - self.high + 1, tasks), reaching(interval.stop - self.low, tasks))


class Stage:
    """A nest, with as few accesses as cover what it reads and writes in the arena."""

    def __init__(self, nest: Nest, position: int) -> None:
        self.nest, self.position = nest, position

    @cached_property
    def writes(self) -> list[Access]:
        return _merged(Access.of(self.nest, view) for view, _ in self.nest.kernel.stores)

    @cached_property
    def reads(self) -> list[Access]:
        kernel = self.nest.kernel
        displaced = {node.detail for node in kernel.loads if node.operands}
        read = (view for view in self.nest.views if view.buffer.data is None and view.buffer not in kernel.writes)
        return _merged(Access.of(self.nest, view, view in displaced) for view in read)

    @cached_property
    def constant_bytes(self) -> int:
        """Of those that a usual run reads."""
        if self.nest.kernel.estimate is not None:
            return 0
        return sum(buffer.nbytes for buffer in self.nest.arguments if buffer.data is not None)


def _merged(accesses: Iterable[Access]) -> list[Access]:
    hulls: dict[tuple[Buffer, Pace], Access] = {}
    for access in accesses:
        known = hulls.get(key := (access.buffer, access.pace), access)
        hulls[key] = access._replace(low=min(access.low, known.low), high=max(access.high, known.high))
    return list(hulls.values())


class Dataflow:
    """The nests in the program's order. A position counts them; inputs begin before the first, results outlast all."""

    def __init__(self, nests: Sequence[Nest], inputs: Sequence[Buffer], results: Sequence[Buffer]) -> None:
        self.nests, self.inputs, self.results = nests, inputs, results
        self.stages = [Stage(nest, position) for position, nest in enumerate(nests)]
        self.first_use = dict.fromkeys(inputs, -1)
        self.last_use = dict(self.first_use)
        self.begun: list[list[Buffer]] = [[] for _ in nests]
        """For each position, the buffers that are first used there."""
        for position, nest in enumerate(nests):
            for buffer in (buffer for buffer in nest.arguments if buffer.data is None):
                if self.first_use.setdefault(buffer, position) == position:
                    self.begun[position].append(buffer)
                self.last_use[buffer] = position
        self.last_use.update(dict.fromkeys(results, len(nests)))

    def private(self, start: int, end: int) -> list[Buffer]:
        """The buffers that no nest outside a stretch uses."""
        return [buffer for begun in self.begun[start:end] for buffer in begun if self.last_use[buffer] < end]
