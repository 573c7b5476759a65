"""Proves that a schedule computes what its kernels would, one after another, each buffer in memory of its own.

It shares no reasoning with the scheduler: it reads the kernels' views, and follows the steps through the arena's
addresses. A program stores each element once, so it is enough to show that

1. every task that stores an element that a step reads has run, in the same chunk or before the last barrier;
2. it stored that element at the address at which the step looks for it, or a slide has moved it there;
3. nothing else has been put at that address since;
4. between two barriers, an address that several chunks use stands for one element of one buffer.

Several chunks may run the same task, and then store the same bytes in the same place.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.scheduling.steps import Place, Schedule, Slide, Step, steps_in
from armnn_py.backends.lowering.views import Buffer, View
from armnn_py.errors import BackendError
from armnn_py.graph import Array, joined_name
from armnn_py.graph.symbols import example

_MOST_CANDIDATES = 10_000
"""That NumPy tries in search of an element common to two views. After that it answers that there may be one."""


class ScheduleError(BackendError):
    """The proof failed."""


def verify(schedule: Schedule, nests: Sequence[Nest], inputs: Sequence[Buffer], results: Sequence[Buffer]) -> None:
    footprints = {nest: _Footprints.of(nest) for nest in nests}
    stores = _stores_by_buffer(footprints, inputs, results)
    arena = _Arena(schedule, stores)
    for buffer in inputs:
        arena.claim(buffer, Place(buffer), range(buffer.nbytes))
    for phase in schedule.phases:
        arena.barrier()
        for arena.chunk, chunk in enumerate(phase):
            for step in chunk:
                if isinstance(step, Slide):
                    arena.move(step)
                elif isinstance(step, Step):
                    _run(step, footprints[step.nest], arena)
    arena.barrier()
    for buffer in (buffer for buffer in results if buffer.data is None and buffer.size):
        if fault := arena.read(_Footprint.whole(buffer), range(1), Place(buffer)):
            raise ScheduleError(f"the schedule is unsafe: the caller {fault}")


def verify_slots(schedule: Schedule, inputs: Sequence[Buffer], results: Sequence[Buffer]) -> None:
    """For a schedule in symbols, which runs each kernel whole in a phase of its own, so only its arena can be wrong.

    Buffers that start at one address take turns there, and must end before the next such address.
    """
    offsets = schedule.memory.offsets
    # After a slot that is empty in this call, the next has the same address, and the sort keeps them in order.
    starts = sorted(dict.fromkeys([*offsets.values(), schedule.memory.size]), key=example)
    following = dict(pairwise(starts))
    if any(buffer.nbytes > following.get(start, start) - start for buffer, start in offsets.items()):
        raise ScheduleError("the schedule is unsafe: a buffer leaves its slot")
    holder = {offsets[buffer]: buffer for buffer in inputs if buffer.size != 0}

    def is_lost(buffer: Buffer) -> bool:
        return buffer.data is None and buffer.size != 0 and holder.get(offsets[buffer]) != buffer

    for nest in (next(steps_in(phase)).nest for phase in schedule.phases):
        holder.update({offsets[buffer]: buffer for buffer in nest.kernel.writes})
        if any(map(is_lost, nest.arguments)):
            raise _unsafe(nest, "uses bytes that were never written, or have been overwritten")
    if any(map(is_lost, results)):
        raise ScheduleError("the schedule is unsafe: a result is overwritten")


def _run(step: Step, footprints: _Footprints, arena: _Arena) -> None:
    nest, tasks = step.nest, range(step.first, step.last)
    if tasks.start < 0 or tasks.stop > nest.tasks or len(tasks) < min(nest.grain, nest.tasks):
        raise _unsafe(nest, f"cannot run tasks {step.first} to {step.last} alone")
    # Stores first, since they may come before the loads of a later task, and must not land on what those need.
    for store in footprints.stores:
        arena.write(store, tasks, step.place(store.view.buffer))
    for load in footprints.loads:
        if fault := arena.read(load, tasks, step.place(load.view.buffer)):
            raise _unsafe(nest, f"in tasks {step.first} to {step.last} {fault}")


def _unsafe(nest: Nest, fault: str) -> ScheduleError:
    return ScheduleError(f"the schedule is unsafe: the kernel of '{joined_name(nest.kernel.layers)}' {fault}")


# What tasks touch


@dataclass(frozen=True, eq=False)
class _Footprint:
    """A view of which each task touches one index along `axes`."""

    view: View
    axes: tuple[int, ...]
    tasks: int
    anywhere: bool = False
    """Whether an index moves the view at run time, to any element of the buffer that is stored."""

    @classmethod
    def whole(cls, buffer: Buffer) -> _Footprint:
        return cls(View.whole(buffer, (buffer.size,)), (), 1)

    def boxes(self, tasks: range) -> list[View]:
        """The parts of the view that these tasks touch."""
        if not self.axes or len(tasks) == self.tasks:
            return [self.view]
        if len(self.axes) == 1:
            return [self._box(tasks)]
        lines = self.view.shape[self.axes[1]]
        (top, first), (bottom, last) = divmod(tasks.start, lines), divmod(tasks.stop - 1, lines)
        if top == bottom:
            return [self._box(range(top, top + 1), range(first, last + 1))]
        parts = (top, top + 1, first, lines), (top + 1, bottom, 0, lines), (bottom, bottom + 1, 0, last + 1)
        return [self._box(range(a, b), range(c, d)) for a, b, c, d in parts if a < b]

    def _box(self, *indices: range) -> View:
        buffer, shape, strides, offset = self.view
        extents = list(shape)
        for axis, taken in zip(self.axes, indices, strict=True):
            extents[axis] = len(taken)
            offset += taken.start * strides[axis]
        return View(buffer, tuple(extents), strides, offset)


class _Footprints(NamedTuple):
    loads: list[_Footprint]
    stores: list[_Footprint]

    @classmethod
    def of(cls, nest: Nest) -> _Footprints:
        stored = [view for view, _ in nest.kernel.stores]
        loaded = [view for view in nest.views if view.buffer.data is None and view not in stored]
        moved = {node.detail for node in nest.kernel.loads if node.operands}
        return cls(
            [_Footprint(view, nest.task_axes_of(view), nest.tasks, view in moved) for view in loaded],
            [_Footprint(view, nest.task_axes_of(view), nest.tasks) for view in stored],
        )


def _span(views: Sequence[View]) -> range:
    """From the first byte of their buffer that the views touch to the last."""
    lows, highs = [], []
    for _, shape, strides, offset in views:
        low = high = offset
        for extent, stride in zip(shape, strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        lows.append(low)
        highs.append(high + 1)
    unit = views[0].dtype.numpy.itemsize
    return range(min(lows) * unit, max(highs) * unit)


def _marks(view: View, block: Array) -> Array:
    """The view of a block that has a bool for each element of its buffer."""
    extents = [extent if stride else 1 for extent, stride in zip(view.shape, view.strides, strict=True)]
    return np.ndarray(extents, np.bool_, block, view.offset, view.strides)


def _meet(ours: Sequence[View], theirs: Sequence[View]) -> bool:
    """Whether they have an element in common."""
    if not _common(_span(ours), _span(theirs)):
        return False
    untouched = np.empty(ours[0].buffer.size, np.bool_)
    pairs = ((_marks(a, untouched), _marks(b, untouched)) for a in ours for b in theirs)
    return any(np.may_share_memory(a, b, _MOST_CANDIDATES) for a, b in pairs)  # type: ignore[arg-type]


def _stores_by_buffer(
    footprints: dict[Nest, _Footprints], inputs: Sequence[Buffer], results: Sequence[Buffer]
) -> dict[Buffer, list[_Footprint]]:
    """Checks on the way that no element is stored twice, and that each one that is read is stored."""
    stores: dict[Buffer, list[_Footprint]] = defaultdict(list)
    read: dict[Buffer, list[View]] = defaultdict(list)
    for buffer in (buffer for buffer in results if buffer.data is None and buffer.size):
        read[buffer].append(_Footprint.whole(buffer).view)
    for each in footprints.values():
        for store in each.stores:
            stores[store.view.buffer].append(store)
        for load in each.loads:
            read[load.view.buffer].append(load.view)
    given = set(inputs)
    if not given.isdisjoint(stores):
        raise ScheduleError("the program is unsafe: it stores into an input")
    for buffer in (buffer for buffer in stores.keys() | read.keys() if buffer not in given):
        views = [store.view for store in stores[buffer]]
        if len(views) == 1 and _is_dense(views[0]):
            continue
        stored = np.zeros(buffer.size, np.bool_)
        for view in views:
            _marks(view, stored)[...] = True
        if (count := np.count_nonzero(stored)) < sum(view.size for view in views):
            raise ScheduleError("the program is unsafe: it stores an element twice")
        if count < buffer.size and not all(_marks(view, stored).all() for view in read[buffer]):
            raise ScheduleError("the program is unsafe: it reads an element that nothing stores")
    return stores


def _is_dense(view: View) -> bool:
    return view.transpose(sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])).is_whole


# What the arena holds


class _Run(NamedTuple):
    first: int
    last: int
    phase: int
    chunk: int


@dataclass(eq=False)
class _Resident:
    """A buffer with its element 0 at `place`, whose address is `origin`. The ranges are of its own bytes."""

    buffer: Buffer
    place: Place
    origin: int
    written: range
    intact: range
    """The part of `written` that nothing else has been put over."""
    unfinished: dict[_Footprint, list[_Run]]
    """The stores that had not wholly run here by the last barrier, and the tasks of theirs that have."""

    def start(self) -> int:
        return self.origin + self.intact.start

    def stop(self) -> int:
        return self.origin + self.intact.stop


class _Use(NamedTuple):
    start: int
    stop: int
    meaning: object
    chunk: int


class _Arena:
    def __init__(self, schedule: Schedule, stores: dict[Buffer, list[_Footprint]]) -> None:
        self._address, self._size, self._stores = schedule.address, schedule.memory.size, stores
        self._residents: dict[tuple[Buffer, Place], _Resident] = {}
        self._by_address: list[_Resident] = []
        """Their intact parts never overlap."""
        self._phase = self.chunk = 0
        self._uses: list[_Use] = []
        self._advanced: set[tuple[_Resident, _Footprint]] = set()

    def barrier(self) -> None:
        if self.chunk:
            self._check_for_conflicts()
        self._phase, self.chunk, self._uses = self._phase + 1, 0, []
        for resident, store in self._advanced:
            if not any(self._missing(resident.unfinished[store], store.tasks)):
                del resident.unfinished[store]
        self._advanced.clear()

    def write(self, store: _Footprint, tasks: range, place: Place) -> None:
        resident = self.claim(store.view.buffer, place, _span(store.boxes(tasks)))
        if (runs := resident.unfinished.get(store)) is not None:
            run = _Run(tasks.start, tasks.stop, self._phase, self.chunk)
            continues = runs and runs[-1][1:] == (run.first, run.phase, run.chunk)
            runs.append(run._replace(first=runs.pop().first) if continues else run)
            self._advanced.add((resident, store))

    def read(self, load: _Footprint, tasks: range, place: Place) -> str | None:
        """Says what is wrong, if anything is."""
        buffer, boxes = load.view.buffer, load.boxes(tasks)
        if load.anywhere:
            boxes = [store.view for store in self._stores[buffer] or [_Footprint.whole(buffer)]]
        span, resident = _span(boxes), self._residents.get((buffer, place))
        if resident is None or _common(span, resident.intact) != span:
            return "reads bytes that were never written, or have been overwritten"
        self._use(resident, span)
        for store, runs in resident.unfinished.items():
            if any(_meet(boxes, store.boxes(missing)) for missing in self._missing(runs, store.tasks)):
                return "reads bytes before they are written"
        return None

    def claim(self, buffer: Buffer, place: Place, span: range) -> _Resident:
        """Makes these bytes of the buffer intact."""
        resident = self._residents.get((buffer, place))
        if resident is not None:
            self._evict(resident)
        # To grow over bytes that it has lost would pass them off as written, so then it starts anew.
        if resident is None or _common(_hull(resident.intact, span), resident.written) != resident.intact:
            unfinished: dict[_Footprint, list[_Run]] = {store: [] for store in self._stores[buffer]}
            resident = _Resident(buffer, place, self._address(place), span, span, unfinished)
        resident.written, resident.intact = _hull(resident.written, span), _hull(resident.intact, span)
        self._overwrite(resident.start(), resident.stop())
        self._admit(resident)
        self._use(resident, span)
        return resident

    def move(self, slide: Slide) -> None:
        source, destination, size = self._address(slide.source), self._address(slide.destination), slide.size
        moved = self._within(source, source + size)
        for resident in moved:
            self._evict(resident)
            resident.intact = _common(resident.intact, range(source - resident.origin, source + size - resident.origin))
            resident.place = slide.destination._replace(shift=slide.destination.shift + resident.origin - source)
            resident.origin = self._address(resident.place)
        self._overwrite(destination, destination + size)
        for resident in moved:
            if rival := self._residents.get((resident.buffer, resident.place)):
                self._evict(rival)
            self._admit(resident)
        self._uses += [_Use(start, start + size, object(), self.chunk) for start in (source, destination)]

    def _use(self, resident: _Resident, span: range) -> None:
        origin = resident.origin
        self._uses.append(_Use(origin + span.start, origin + span.stop, (resident.buffer, origin), self.chunk))

    def _missing(self, runs: Sequence[_Run], tasks: int) -> Iterator[range]:
        """The tasks that the present chunk cannot count on."""
        reached = 0
        for run in sorted(runs):
            if run.phase < self._phase or run.chunk == self.chunk:
                if run.first > reached:
                    yield range(reached, run.first)
                reached = max(reached, run.last)
        if reached < tasks:
            yield range(reached, tasks)

    def _check_for_conflicts(self) -> None:
        """Among uses that overlap, directly or through others, there is one meaning or one chunk."""
        reach, meanings, chunks = 0, set[object](), set[int]()
        for use in sorted(self._uses, key=lambda use: use.start):
            if use.start >= reach:
                meanings, chunks = set(), set()
            reach = max(reach, use.stop)
            meanings.add(use.meaning)
            chunks.add(use.chunk)
            if len(meanings) > 1 and len(chunks) > 1:
                raise ScheduleError(f"the schedule is unsafe: two threads use byte {use.start} for different things")

    def _overwrite(self, start: int, stop: int) -> None:
        """Those who lie there keep what is above, which is where a reader that is being overtaken goes on."""
        if start < 0 or stop > self._size:
            raise ScheduleError(f"the schedule is unsafe: it writes bytes {start} to {stop} of {self._size}")
        for resident in self._within(start, stop):
            self._evict(resident)
            resident.intact = range(stop - resident.origin, resident.intact.stop)
            self._admit(resident)

    def _within(self, start: int, stop: int) -> list[_Resident]:
        first = bisect_right(self._by_address, start, key=_Resident.stop)
        return self._by_address[first : bisect_left(self._by_address, stop, key=_Resident.start)]

    def _admit(self, resident: _Resident) -> None:
        if resident.intact:
            self._residents[resident.buffer, resident.place] = resident
            insort(self._by_address, resident, key=_Resident.start)

    def _evict(self, resident: _Resident) -> None:
        del self._residents[resident.buffer, resident.place]
        del self._by_address[bisect_left(self._by_address, resident.start(), key=_Resident.start)]


def _common(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _hull(a: range, b: range) -> range:
    return range(min(a.start, b.start), max(a.stop, b.stop))
