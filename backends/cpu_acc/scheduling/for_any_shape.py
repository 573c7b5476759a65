"""One schedule for all values of the symbols: a phase for each kernel, whose tasks and addresses are expressions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.scheduling.sharing import least_share
from armnn_py.backends.cpu_acc.scheduling.steps import Phase, Schedule, Step
from armnn_py.backends.cpu_acc.scheduling.verifier import verify_slots
from armnn_py.backends.lowering.costs import Costs
from armnn_py.backends.lowering.views import Buffer
from armnn_py.graph.symbols import maximum, minimum


def for_any_shape(
    nests: Sequence[Nest], inputs: Sequence[Buffer], results: Sequence[Buffer], threads: int, costs: Costs
) -> Schedule:
    """Raises `BackendError` unless it is proved."""
    schedule = Schedule.of((_divided(nest, threads, costs) for nest in nests), inputs, results, in_slots=True)
    verify_slots(schedule, inputs, results)
    return schedule


def _divided(nest: Nest, threads: int, costs: Costs) -> Phase:
    """A chunk for each thread. Those that a call's shapes do not need have no tasks, nor has an empty kernel."""
    tasks = nest.choice(attrgetter("tasks")) * minimum(1, *nest.kernel.shape)
    if threads == 1:
        return [[Step(nest, 0, tasks)]]
    most = nest.choice(lambda each: each.tasks // each.grain)
    count = maximum(1, minimum(threads, nest.work(costs) // least_share(costs), most))
    bounds = (0, *(minimum(tasks, tasks * part // count) for part in range(1, threads)), tasks)
    return [[Step(nest, first, last)] for first, last in pairwise(bounds)]
