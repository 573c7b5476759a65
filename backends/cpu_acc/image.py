"""Everything that runs a subgraph, with no address in it: code, constants, the table of steps and the arena's plan."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

from armnn_py.backends.cpu_acc import jumps
from armnn_py.backends.cpu_acc.builder import Function
from armnn_py.backends.cpu_acc.control import ControlNest, flattened, nested, planned, varies
from armnn_py.backends.cpu_acc.driver import StepField, driver
from armnn_py.backends.cpu_acc.emitting import function_of
from armnn_py.backends.cpu_acc.jit import Module
from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.scheduling import Objective, Scheduler
from armnn_py.backends.cpu_acc.scheduling.dataflow import Dataflow
from armnn_py.backends.cpu_acc.scheduling.for_any_shape import for_any_shape
from armnn_py.backends.cpu_acc.scheduling.sharing import duration
from armnn_py.backends.cpu_acc.scheduling.steps import Directive, Phase, Schedule, Slide, Step, steps_in
from armnn_py.backends.cpu_acc.store import Constants, ConstantStore
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering import Program
from armnn_py.backends.lowering.views import Buffer
from armnn_py.graph import DataType
from armnn_py.graph.symbols import Values, substituted

_SLIDE = 0
"""The number of the function that a `Slide` calls."""
_FIRST_KERNEL = jumps.RowMove.function + 1
_KERNELS_IN_A_MODULE = 16


class Image:
    def __init__(self, program: Program, target: Target, threads: int = 1) -> None:
        self.program = program
        self.target = target
        self.nests = list(planned(program.kernels, target, threads))
        self._computing = [nest for nest in nested(self.nests) if not isinstance(nest, ControlNest)]
        self._distinct = {each.signature: each for nest in self._computing for each in nest.alternatives}
        self._threads = threads
        self._inputs = [view.buffer for view in program.inputs]
        self._results = [view.buffer for view in (*program.outputs, *(check.failed for check in program.checks))]
        self.serves_any_shape = varies(self.nests, (*self._inputs, *self._results))
        self._scheduler = Scheduler(Dataflow(self.nests, self._inputs, self._results), target.costs)
        if self.serves_any_shape:
            schedule = for_any_shape(self.nests, self._inputs, self._results, threads, target.costs)
            self._follow(schedule, [nest.most_work(target.costs) for nest in self.nests])
        else:
            self._follow(self._scheduler.schedule(Objective(threads)))

    def _follow(self, schedule: Schedule, durations: Sequence[int] | None = None) -> None:
        costs, phases = self.target.costs, list[Phase]()
        self.durations: list[int] = []
        """Of each phase, at most."""
        self.live_bytes: list[int] = []
        """In each phase."""
        durations = durations or self._durations(schedule)
        for phase, longest, alive in zip(schedule.phases, durations, schedule.memory.live_bytes[1:-1], strict=True):
            for part in flattened([phase], costs):
                phases.append(part)
                self.live_bytes.append(alive)
                nests = {step.nest for step in steps_in(part)}
                self.durations.append(longest if part is phase else sum(nest.most_work(costs) for nest in nests))
        self.schedule = replace(schedule, phases=phases)

    def _durations(self, schedule: Schedule) -> list[int]:
        return [math.ceil(max(duration(chunk, self.target.costs) for chunk in phase)) for phase in schedule.phases]

    @property
    def arena_size(self) -> int:
        return self.schedule.arena_size

    def within(self, arena_bytes: int) -> Image:
        """The same code and constants, with steps that keep to a budget or come as close to it as they can."""
        image = copy(self)
        image._follow(self._scheduler.schedule(Objective(arena_bytes=arena_bytes)))
        return image

    def tailored(self, values: Values) -> Image:
        """The same code and constants, scheduled for these values of the symbols as fixed shapes are."""
        value_of = cache(partial(substituted, values=values))
        filled = (nest for nest in self.nests if 0 not in map(value_of, nest.kernel.shape))
        originals = {nest.with_values(value_of): nest for nest in filled}
        inputs, results = (
            [each.resized(value_of(each.size)) for each in ends] for ends in (self._inputs, self._results)
        )
        image = copy(self)
        scheduler = Scheduler(Dataflow(list(originals), inputs, results), self.target.costs)
        schedule = scheduler.schedule(Objective(self._threads))
        phases = [
            [
                [replace(each, nest=originals[each.nest]) if isinstance(each, Step) else each for each in c]
                for c in phase
            ]
            for phase in schedule.phases
        ]
        image._follow(replace(schedule, phases=phases), self._durations(schedule))
        image.serves_any_shape = False
        return image

    @property
    def functions(self) -> dict[str, Nest]:
        return {f"kernel{number}": nest for number, nest in enumerate(self._distinct.values())}

    def source(self) -> str:
        """All the code as one module, which exports `run` alone."""
        declarations: set[str] = set()
        functions = [function_of(nest, self.target, name, declarations) for name, nest in self.functions.items()]
        return "\n".join([*functions, self._driver(declarations)])

    def modules(self) -> list[Module]:
        """The same code in parts to be linked, so that a compile can report its progress."""

        def source(names: Sequence[str]) -> str:
            declarations: set[str] = set()
            functions = [function_of(nests[name], self.target, name, declarations, linkage="") for name in names]
            return "\n".join([*functions, *sorted(declarations)])

        nests = self.functions
        parts = [
            list(nests)[start : start + _KERNELS_IN_A_MODULE] for start in range(0, len(nests), _KERNELS_IN_A_MODULE)
        ]
        target = self.target.name, self.target.costs
        keys = [repr((target, [(name, nests[name].signature) for name in names])) for names in parts]
        main = self._driver({f"declare void @{name}(ptr, ptr, ptr)" for name in nests})
        return [
            *(Module(key, partial(source, names)) for key, names in zip(keys, parts, strict=True)),
            Module(main, lambda: main),
        ]

    def _driver(self, declarations: set[str]) -> str:
        run = driver(["slide", "move_row", *self.functions])
        return "\n".join([_slide_function(declarations), jumps.SOURCE, run, *sorted(declarations)])

    def constants(self, store: ConstantStore) -> Constants:
        return store.constants(buffer for nest in self._computing for buffer in nest.arguments)

    def table(self, constants: Constants) -> tuple[list[int], list[int]]:
        """The steps and the bounds, as the driver reads them once their expressions have values."""
        addresses = partial(self._addresses, constants=constants.offsets)
        numbers = {signature: number for number, signature in enumerate(self._distinct, start=_FIRST_KERNEL)}
        schedule, threads = self.schedule, self.schedule.threads
        steps: list[int] = []
        bounds = [0]
        for phase in schedule.phases:
            for chunk in [*phase, *[()] * (threads - len(phase))]:
                for step in chunk:
                    if isinstance(step, Slide):
                        places = map(schedule.address, (step.destination, step.source))
                        function, fields = _SLIDE, [0, step.size, *places]
                    elif isinstance(step, Directive):
                        function, fields = step.function, step.fields(schedule.address)
                    else:
                        function = step.nest.choice(lambda nest: numbers[nest.signature])
                        fields = [step.first, step.last, *addresses(step), *step.nest.symbols]
                    steps += [function, StepField.FIRST + len(fields), *fields]
                bounds.append(len(steps))
        return steps, bounds

    def _addresses(self, step: Step, constants: Mapping[Buffer, int]) -> Iterable[int]:
        for buffer, element in step.nest.arguments.items():
            origin = constants[buffer] if buffer in constants else self.schedule.address(step.place(buffer))
            yield origin + element * buffer.dtype.numpy.itemsize


def _slide_function(declarations: set[str]) -> str:
    k = Function("slide", declarations)
    destination, source = (k.argument(StepField.ADDRESSES + each, DataType.INT8, is_constant=False) for each in (0, 1))
    k.move(destination, source, k.step_field(StepField.LAST))
    return str(k)
