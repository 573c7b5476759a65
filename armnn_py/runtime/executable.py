"""A network built for one set of input shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias, cast

import numpy as np

from armnn_py.backends import BufferHandle, RunControl, Workload
from armnn_py.errors import BackendError
from armnn_py.forking import delays_forks
from armnn_py.graph import Array, INetwork, OutputSlot, State, StateUpdate, SymbolicConstant, is_a
from armnn_py.graph.limits import exhaustion_as_error
from armnn_py.graph.symbols import Formulas
from armnn_py.layers.control import argument_slots, result_slots
from armnn_py.optimizer import ControlStage, OptimizedNetwork, RemainderStage, Stage
from armnn_py.optimizer.open_network import Remainder
from armnn_py.runtime.control_flow import Run, control_flow
from armnn_py.runtime.handles import given_arrays, giving_arrays, keeping
from armnn_py.runtime.remainder import RemainderRun
from armnn_py.runtime.telemetry import Telemetry

Picker: TypeAlias = Callable[[list[Any]], Sequence[Array]]


def states(network: INetwork) -> dict[str, OutputSlot]:
    """By key, in the order in which they follow a run's inputs."""
    return dict(sorted(((layer.descriptor.key, layer.output) for layer in network.layers_of(State)), key=itemgetter(0)))


def updates(network: INetwork) -> dict[str, OutputSlot]:
    """By key, in the order in which they follow a run's outputs."""
    found = ((layer.descriptor.key, layer.inputs[0].producer) for layer in network.layers_of(StateUpdate))
    return dict(sorted(found, key=itemgetter(0)))


@exhaustion_as_error("build the model")
@delays_forks
def build(
    optimized: OptimizedNetwork, telemetry: Telemetry | None, new_arrays: bool = True, is_whole: bool = True
) -> Run:
    """A function that runs the stages in order. Without `new_arrays`, a result may be an input or a constant.

    A profiler hears of each run, unless that is only the rest of another.
    """
    network, runs = optimized.network, _build_stages(optimized, telemetry)
    inputs = argument_slots(network)
    outputs = [*result_slots(network), *updates(network).values()]
    borders = [(stage.subgraph.inputs, stage.subgraph.outputs) for stage in optimized.stages]
    read = dict.fromkeys([*(slot for slots, _ in borders for slot in slots), *outputs])
    if symbolic := [slot for slot in read if is_a(slot.layer, SymbolicConstant)]:
        runs, borders = [_evaluating(symbolic), *runs], [((), tuple(symbolic)), *borders]
    if borders == [(tuple(inputs), tuple(outputs))]:
        run = runs[0]
    else:
        run = _Schedule(inputs, outputs, runs, borders, new_arrays).run
    if optimized.uses_devices:
        run = giving_arrays(run, len(network.outputs) if optimized.buffer_handles else 0)
    return run if telemetry is None or not is_whole else partial(telemetry.invoke, run)


def _evaluating(constants: Sequence[OutputSlot]) -> Run:
    """Gives these symbolic constants their values in a call."""
    formulas = Formulas(element for slot in constants for element in slot.layer.descriptor.elements)
    types = [(slot.info.dtype.numpy, slot.info.size, slot.info.static_shape) for slot in constants]

    def run(inputs: Sequence[Array], control: RunControl) -> list[Array]:
        elements = iter(formulas(control.extents))
        return [np.fromiter(elements, dtype, size).reshape(shape) for dtype, size, shape in types]

    return run


def _build_stages(optimized: OptimizedNetwork, telemetry: Telemetry | None) -> list[Run]:
    # What may stay on a device is known only once no stage can fail to build and move any more.
    workloads = _build_workloads(optimized)
    handles, runs = optimized.uses_devices, []
    for stage, border in zip(optimized.stages, optimized.borders, strict=True):
        if isinstance(stage, ControlStage):
            run = control_flow(stage, [build(child, telemetry, new_arrays=False) for child in stage.children])
            runs.append(given_arrays(run) if handles else run)
        elif isinstance(stage, RemainderStage):
            run = RemainderRun(cast(Remainder, stage.remainder), partial(build, telemetry=telemetry, is_whole=False))
            runs.append(given_arrays(run) if handles else run)
        else:
            run = keeping(workloads[stage], border.kept) if handles else workloads[stage].run
            runs.append(run if telemetry is None else telemetry.around(stage, run))
    return runs


def _build_workloads(optimized: OptimizedNetwork) -> dict[Stage, Workload]:
    workloads: dict[Stage, Workload] = {}
    position = 0
    while position < len(optimized.stages):
        if isinstance(stage := optimized.stages[position], Stage):
            try:
                workloads[stage] = stage.backend.build(stage.subgraph)
            except BackendError as error:
                optimized.reassign(stage, f"failed to build: {error}")
                continue
        position += 1
    return workloads


class _Schedule:
    """Each value that crosses a border has a place in one list, so that a call looks nothing up by slot."""

    def __init__(
        self,
        inputs: Sequence[OutputSlot],
        outputs: Sequence[OutputSlot],
        runs: Sequence[Run],
        borders: Sequence[tuple[Sequence[OutputSlot], Sequence[OutputSlot]]],
        new_arrays: bool,
    ) -> None:
        constants = [slot for slot in dict.fromkeys(outputs) if slot.value is not None]
        produced = [slot for _, written in borders for slot in written]
        place = {slot: index for index, slot in enumerate([*inputs, *constants, *produced])}
        last_reader = {slot: step for step, (read, _) in enumerate(borders) for slot in read}
        last_reader.update(dict.fromkeys(outputs, len(borders)))
        self._constants = [slot.value for slot in constants]
        self._steps = [
            (run, _picker(place[slot] for slot in read), [place[slot] for slot in read if last_reader[slot] == step])
            for step, (run, (read, _)) in enumerate(zip(runs, borders, strict=True))
        ]
        results = [place[slot] for slot in outputs]
        if new_arrays and (shared := _shared(outputs, produced)):
            self._steps.append((_copy, _picker(results[position] for position in shared), []))
            for copy, position in enumerate(shared, len(place)):
                results[position] = copy
        self._results = _picker(results)

    def run(self, inputs: Sequence[Array], control: RunControl) -> Sequence[Array]:
        values = [*inputs, *self._constants]
        for run, operands, finished in self._steps:
            control.raise_if_cancelled()
            values.extend(run(operands(values), control))
            for place in finished:
                values[place] = None
        return self._results(values)


def _picker(places: Iterable[int]) -> Picker:
    listed = list(places)
    # For a single place, itemgetter would give the item rather than a sequence.
    return itemgetter(*listed) if len(listed) > 1 else itemgetter(slice(sum(listed), sum(listed) + len(listed)))


def _shared(outputs: Sequence[OutputSlot], produced: Sequence[OutputSlot]) -> list[int]:
    """The positions of the results that are not new arrays: inputs, constants, and values returned once already."""
    fresh, shared = set(produced), []
    for position, slot in enumerate(outputs):
        if slot not in fresh:
            shared.append(position)
        fresh.discard(slot)
    return shared


def _copy(arrays: Sequence[Array], control: RunControl) -> list[Array]:
    return [array if isinstance(array, BufferHandle) else array.copy() for array in arrays]
