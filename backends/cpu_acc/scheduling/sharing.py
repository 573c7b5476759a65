"""Divides work among threads, and into phases that are short enough to be interrupted between."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

from armnn_py.backends.cpu_acc.effort import LONGEST_CALL, effort, most_effort
from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.scheduling.steps import Chunk, Phase, Slide, Step

# In multiply-adds. Handing a chunk over takes about a microsecond, and waking the pool some tens.
_WORTH_SHARING, _WORTH_WAKING = 150_000, 3_000_000


def useful_threads(nests: Sequence[Nest], threads: int) -> int:
    shareable = sum(work for work in map(effort, nests) if work >= _WORTH_SHARING) if threads > 1 else 0
    return threads if shareable >= _WORTH_WAKING else 1


def share_count(nests: Iterable[Nest], threads: int) -> int:
    return max(1, min(threads, 2 * sum(map(effort, nests)) // _WORTH_SHARING)) if threads > 1 else 1


def even_bounds(first: int, last: int, count: int) -> list[int]:
    """The bounds of `count` ranges of nearly equal length."""
    return [first + (last - first) * part // count for part in range(count + 1)]


def _cut(step: Step, count: int) -> list[Step]:
    """Into so many steps, or as many as its tiles allow."""
    count = max(1, min(count, (step.last - step.first) // step.nest.grain))
    bounds = pairwise(even_bounds(step.first, step.last, count))
    return [replace(step, first=first, last=last) for first, last in bounds] if count > 1 else [step]


def divided(nest: Nest, threads: int) -> Phase:
    return [[step] for step in _cut(Step(nest, 0, nest.tasks), share_count([nest], threads))]


def duration(chunk: Chunk) -> int:
    """At most, in multiply-adds."""
    steps = (step for step in chunk if isinstance(step, Step))
    return sum(most_effort(step.nest) * (step.last - step.first) // step.nest.tasks for step in steps)


def interruptible(phase: Phase) -> Iterator[Phase]:
    """The same steps, with a barrier wherever a thread would otherwise run for longer than one native call may."""
    if max(map(duration, phase)) <= LONGEST_CALL:
        return iter([phase])
    return zip_longest(*map(_short_chunks, phase), fillvalue=[])


def _short_chunks(chunk: Chunk) -> Iterator[Chunk]:
    taken: list[Step | Slide] = []
    spent = 0
    for whole in chunk:
        for step in _cut(whole, -(-duration([whole]) // LONGEST_CALL)) if isinstance(whole, Step) else (whole,):
            if taken and spent + duration([step]) > LONGEST_CALL:
                yield taken
                taken, spent = [], 0
            taken.append(step)
            spent += duration([step])
    yield taken
