"""Saves memory: tensors that are never alive together share a place, and so do constants that are equal."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import accumulate, count, repeat
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from armnn_py.graph import Array
from armnn_py.graph.limits import check_limit
from armnn_py.graph.symbols import example, is_symbolic, maximum, typical

Key = TypeVar("Key", bound=Hashable)

_SAMPLED_ELEMENTS = 256
_WORST_FIT = 16
"""A small tensor in a large slot may keep a large one out of it."""


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


@dataclass(frozen=True)
class MemoryPlan(Generic[Key]):
    offsets: Mapping[Key, int]
    size: int
    live_bytes: Sequence[int]
    """For each step, the size of the tensors that are alive in it. No plan is smaller than the largest."""


def plan_memory(
    steps: Sequence[Iterable[Key]], sizes: Mapping[Key, int], alignment: int = 64, in_slots: bool = False
) -> MemoryPlan[Key]:
    """Places each tensor of `sizes`. One is alive from the first step that lists it to the last.

    Sizes that are expressions are always placed `in_slots`, whose offsets first occur in rising order.
    """
    lives: dict[Key, range] = {}
    for index, step in enumerate(steps):
        for key in step:
            if key in sizes:
                lives[key] = range(lives[key].start if key in lives else index, index + 1)
    rounded = {key: aligned(example(sizes[key]), alignment) for key in lives}
    changes = [0] * (len(steps) + 1)
    for key, life in lives.items():
        changes[life.start] += rounded[key]
        changes[life.stop] -= rounded[key]
    live_bytes = list(accumulate(changes))[:-1]
    if in_slots or any(is_symbolic(sizes[key]) for key in lives):
        offsets, size = _in_slots(lives, sizes, alignment)
        check_limit("memory_bytes", size, "an arena")
        return MemoryPlan(offsets, size, live_bytes)
    # Largest first packs most graphs perfectly; starting at the fullest step does so for most of the rest.
    orders = (
        lambda key: -rounded[key],
        lambda key: (-max(live_bytes[lives[key].start : lives[key].stop]), -rounded[key]),
    )
    plans = []
    for order in orders:
        offsets = _first_fit(sorted(lives, key=order), lives, rounded)
        plans.append(MemoryPlan(offsets, max((offsets[key] + rounded[key] for key in lives), default=0), live_bytes))
        if plans[-1].size <= max(live_bytes, default=0):
            break
    best = min(plans, key=lambda plan: plan.size)
    check_limit("memory_bytes", best.size, "an arena")
    return best


def _in_slots(lives: Mapping[Key, range], sizes: Mapping[Key, int], alignment: int) -> tuple[dict[Key, int], int]:
    """The offsets and the whole size, for sizes that are expressions. Tensors take turns in slots that lie in a row."""
    slots: list[_Slot] = []
    free: list[_Slot] = []
    taken: list[tuple[int, int, _Slot]] = []
    homes = {}
    for number, (key, life) in enumerate(lives.items()):
        while taken and taken[0][0] <= life.start:
            free.append(heappop(taken)[2])
        # The slot that was freed last is the likeliest to be in cache.
        slot = min(reversed(free), key=partial(_Slot.misfit, size=sizes[key]), default=None)
        if slot is None or slot.misfit(sizes[key]) > _WORST_FIT:
            slots.append(slot := _Slot())
        else:
            free.remove(slot)
        slot.sizes[sizes[key]] = None
        slot.typical = max(slot.typical, typical(sizes[key]))
        heappush(taken, (life.stop, number, slot))
        homes[key] = slot
    starts = list(accumulate((aligned(maximum(*slot.sizes), alignment) for slot in slots), initial=0))
    offsets = dict(zip(slots, starts, strict=False))
    return {key: offsets[slot] for key, slot in homes.items()}, starts[-1]


@dataclass(eq=False)
class _Slot:
    sizes: dict[int, None] = field(default_factory=dict)
    typical: int = 1

    def misfit(self, size: int) -> float:
        """How many times too large or too small it is."""
        ratio = max(1, typical(size)) / self.typical
        return 0 if size in self.sizes and ratio == 1 else max(ratio, 1 / ratio)


def _first_fit(keys: Sequence[Key], lives: Mapping[Key, range], sizes: Mapping[Key, int]) -> dict[Key, int]:
    # In NumPy, since all the operands of a wide Concat are rivals of each other.
    births, deaths, starts, ends = np.empty((4, len(keys)), np.int64)
    for placed, key in enumerate(keys):
        life, size = lives[key], sizes[key]
        (rivals,) = ((births[:placed] < life.stop) & (deaths[:placed] > life.start)).nonzero()
        rivals = rivals[starts[rivals].argsort(kind="stable")]
        free_from = np.maximum.accumulate(np.append(0, ends[rivals]))
        offset = free_from[np.append(starts[rivals] >= free_from[:-1] + size, True).argmax()]
        births[placed], deaths[placed], starts[placed], ends[placed] = life.start, life.stop, offset, offset + size
    return dict(zip(keys, starts.tolist(), strict=True))


class SharedArrays:
    """Finds, among arrays that are still in use, one with the same bits. The arrays must never change."""

    def __init__(self) -> None:
        self._by_sample: WeakValueDictionary[tuple[object, int], Array] = WeakValueDictionary()

    def shared(self, array: Array) -> Array:
        """An earlier array that equals this one, or else this one."""
        known = self.find(array, array.dtype)
        return self.add(array) if known is None else known

    def find(self, array: Array, dtype: np.dtype[Any]) -> Array | None:
        """One that equals the array converted to `dtype`."""
        for key in _keys(array, dtype):
            if (known := self._by_sample.get(key)) is None or known is array or _same_bits(known, array):
                break
        return known

    def add(self, array: Array) -> Array:
        return self._by_sample.setdefault(next(k for k in _keys(array, array.dtype) if k not in self._by_sample), array)


def _keys(array: Array, dtype: np.dtype[Any]) -> Iterator[tuple[object, int]]:
    """Hashing all of a model's weights would slow its first compile, so a key holds a sample and a serial number."""
    sample = np.asarray(array.flat[:: array.size // _SAMPLED_ELEMENTS | 1], dtype)
    return zip(repeat((dtype, array.shape, hash(sample.tobytes()))), count())


def _same_bits(known: Array, other: Array) -> bool:
    """-0 is not 0, and a NaN is itself."""
    bits = f"{'u' if known.itemsize <= 8 else 'V'}{known.itemsize}"
    return np.array_equal(known.view(bits), np.asarray(other, known.dtype).view(bits))
