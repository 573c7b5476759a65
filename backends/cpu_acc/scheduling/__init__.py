"""Orders the calls of the nests and lays out their arena, for speed or to a budget of memory."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from armnn_py.backends.cpu_acc.scheduling.dataflow import Dataflow
from armnn_py.backends.cpu_acc.scheduling.for_memory import Search
from armnn_py.backends.cpu_acc.scheduling.for_speed import fastest
from armnn_py.backends.cpu_acc.scheduling.sharing import divided, interruptible, useful_threads
from armnn_py.backends.cpu_acc.scheduling.steps import Phase, Schedule
from armnn_py.backends.cpu_acc.scheduling.verifier import ScheduleError, verify
from armnn_py.backends.lowering.costs import Costs


class ScheduleWarning(RuntimeWarning):
    """A schedule failed its proof, so the kernels run in their plain order. The results are right, but slower."""


@dataclass(frozen=True)
class Objective:
    threads: int = 1
    arena_bytes: int | None = None
    """A budget, for which speed is given up. It needs one thread."""
    runs: int = 1
    """How many runs follow each other once the threads are awake, as the rounds of a loop do."""


class Scheduler:
    def __init__(self, flow: Dataflow, costs: Costs) -> None:
        self._flow, self._costs = flow, costs
        self._search: Search | None = None

    def schedule(self, objective: Objective) -> Schedule:
        """One that is proved. Raises `BackendError` if not even the plain order is."""
        threads = useful_threads(self._flow.nests, objective.threads, self._costs, objective.runs)
        try:
            return self._proved(self._best(objective, threads))
        except ScheduleError as error:
            plain = self._proved(self._laid_out(divided(nest, threads, self._costs) for nest in self._flow.nests))
            warnings.warn(f"{error}; running the kernels one by one", ScheduleWarning, stacklevel=1)
            return plain

    def _best(self, objective: Objective, threads: int) -> Schedule:
        phases = list(fastest(self._flow, threads, self._costs))
        schedule = self._laid_out(phases)
        if objective.arena_bytes is None or schedule.arena_size <= objective.arena_bytes:
            return schedule
        assert threads == 1
        self._search = self._search or Search(self._flow, phases, self._costs)
        return self._search.smallest(schedule, objective.arena_bytes)

    def _laid_out(self, phases: Iterable[Phase]) -> Schedule:
        short = (part for phase in phases for part in interruptible(phase, self._costs))
        return Schedule.of(short, self._flow.inputs, self._flow.results)

    def _proved(self, schedule: Schedule) -> Schedule:
        verify(schedule, self._flow.nests, self._flow.inputs, self._flow.results)
        return schedule
