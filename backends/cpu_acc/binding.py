"""Gives an image's expressions the values of one call. That is all that a new shape costs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from armnn_py.backends.cpu_acc.image import Image
from armnn_py.backends.cpu_acc.jumps import Jump
from armnn_py.backends.cpu_acc.scheduling.sharing import in_calls, is_worth_waking
from armnn_py.backends.cpu_acc.scheduling.steps import Place, Step
from armnn_py.backends.cpu_acc.store import Constants
from armnn_py.backends.interface import Group
from armnn_py.forking import cached_property
from armnn_py.graph import Array
from armnn_py.graph.symbols import Formulas, Values, is_symbolic

_SCHEDULING_SECONDS = 1e-3
"""For each kernel. Bands save a part of each run, so they repay this once a shape has run for several times as long."""


class Tensor(NamedTuple):
    shape: Sequence[int]
    dtype: np.dtype[Any]
    offset: int


@dataclass(eq=False)
class Binding:
    """All that the driver needs for one set of shapes."""

    steps: Array
    bounds: Array
    chunks: int
    """In each phase."""
    wakes_threads: bool
    stretches: list[tuple[int, int]]
    """The phases of each native call."""
    arena_size: int
    tensors: list[list[Tensor]]
    """Where the inputs, the outputs and the checks lie."""
    groups: Sequence[Sequence[Sequence[Group | None]]]
    """The layers of each step of each chunk of each phase."""
    jumps: Mapping[int, Jump]
    """By their phases."""
    most_work: int
    """For the loops in one native call."""
    calls_until_tailored: int | None
    """After so many, these shapes are worth a schedule of their own."""
    tailored: Binding | None = None


class Binder:
    """Holds an image's numbers in one array, with the places of those that are expressions."""

    def __init__(self, image: Image, constants: Constants) -> None:
        program, schedule = image.program, image.schedule
        self._costs, self._chunks, self._durations = image.target.costs, schedule.threads, image.durations
        self._kernels = len(image.nests) if image.serves_any_shape else 0
        groups = program.inputs, program.outputs, [check.failed for check in program.checks]
        self._types = [[(len(view.shape), view.dtype.numpy) for view in views] for views in groups]
        steps, bounds = image.table(constants)
        self._step_count, self._bounds = len(steps), np.array(bounds, np.int64)
        work = sum(nest.work(self._costs) for nest in image.nests) if self._kernels else 0

        numbers = [*steps, image.arena_size, work, sum(self._durations)]
        for view in (view for views in groups for view in views):
            numbers += [*view.shape, schedule.address(Place(view.buffer))]
        varying = {place: number for place, number in enumerate(numbers) if is_symbolic(number)}
        distinct = {number: index for index, number in enumerate(dict.fromkeys(varying.values()))}
        self._template = np.array([0 if is_symbolic(number) else number for number in numbers], np.int64)
        self._places = np.array(list(varying), np.intp)
        self._picks = np.array([distinct[number] for number in varying.values()], np.intp)
        self._formulas = Formulas(distinct)

        group_of = {layer: group for group in program.groups for layer in group}

        def group(step: object) -> Group | None:
            return group_of[step.nest.kernel.layers[0]] if isinstance(step, Step) else None

        self._groups = [[list(map(group, chunk)) for chunk in phase] for phase in schedule.phases]
        steps_by_phase = ((number, step) for number, phase in enumerate(schedule.phases) for step in phase[0])
        self._jumps = {number: step for number, step in steps_by_phase if isinstance(step, Jump)}

    def __call__(self, values: Values) -> Binding:
        numbers = self._template.copy()
        numbers[self._places] = np.array(self._formulas(values), np.int64)[self._picks]
        rest = iter(numbers[self._step_count :].tolist())
        arena_size, work, duration = islice(rest, 3)
        tensors = [[Tensor([*islice(rest, rank)], dtype, next(rest)) for rank, dtype in each] for each in self._types]
        costs, stretches, longest = self._costs, [(0, len(self._groups))], 0
        if duration > costs.longest_call:
            durations = self._duration_formulas(values)
            ends = accumulate(map(len, in_calls(durations, float, costs)), initial=0)
            stretches, longest = list(pairwise(ends)), max(durations)
        calls = None
        if self._kernels and longest > 2 * costs.longest_call:
            calls = 0  # Only a schedule of its own can cut a long kernel, so that Ctrl-C is heard.
        elif self._kernels and arena_size > 2 * costs.private_cache_bytes:
            calls = costs.work_in(seconds=5 * _SCHEDULING_SECONDS * self._kernels) // max(1, work)
        wakes_threads = self._chunks > 1 and (not self._kernels or is_worth_waking(work, costs))
        return Binding(
            numbers,
            self._bounds,
            self._chunks,
            wakes_threads,
            stretches,
            arena_size,
            tensors,
            self._groups,
            self._jumps,
            costs.longest_call,
            calls,
        )

    @cached_property
    def _duration_formulas(self) -> Formulas:
        return Formulas(self._durations)
