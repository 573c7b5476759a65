"""Runs an image in this process: one native call, with the GIL released, over an arena borrowed for the call."""

from __future__ import annotations

import ctypes
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from armnn_py.backends.cpu_acc.driver import Call, StepField
from armnn_py.backends.cpu_acc.image import Image
from armnn_py.backends.cpu_acc.jit import Library, aligned_bytes
from armnn_py.backends.cpu_acc.pool import shared_pool
from armnn_py.backends.cpu_acc.scheduling.sharing import duration, in_calls
from armnn_py.backends.cpu_acc.scheduling.steps import Step
from armnn_py.backends.cpu_acc.store import ConstantStore
from armnn_py.backends.interface import Group, RunControl, Workload
from armnn_py.backends.lowering.views import View
from armnn_py.errors import CancelledError, ExecutionError
from armnn_py.graph import Array

_Tensor = tuple[tuple[int, ...], np.dtype, int]


class _Arena:
    """The memory of one call in flight, with arrays over the places of the inputs and outputs."""

    def __init__(self, size: int, call: Call, *tensors: Sequence[_Tensor]) -> None:
        self.memory = aligned_bytes(size)
        self.inputs, self.outputs, self.checks = (
            [np.ndarray(shape, dtype, self.memory, offset) for shape, dtype, offset in group] for group in tensors
        )
        self.call = Call.from_buffer_copy(call)
        self.call.arena = self.memory.ctypes.data
        self.argument = ctypes.byref(self.call)
        self.control: RunControl | None = None

    def obey(self, control: RunControl) -> None:
        """Points the call at a cancel flag. Holding the control keeps the flag alive."""
        self.control = control
        self.call.cancel_flag = None if control.cancel_flag is None else ctypes.addressof(control.cancel_flag)


class NativeWorkload(Workload):
    def __init__(self, image: Image, store: ConstantStore, backend_id: str) -> None:
        schedule = image.schedule
        self._backend_id, self._target, self._threads = backend_id, image.target, schedule.threads
        self._library = Library(image.target.cpu, image.modules())
        self._run = ctypes.CFUNCTYPE(ctypes.c_int32)(self._library.address("run"))
        constants = image.constants(store)
        self._steps, self._bounds = image.table(constants)
        # Holding the arrays keeps them in the store. Their buffers hold the copies that packing made, and may go.
        self._constants = constants.block, *constants.arrays.values()
        addresses = (each.ctypes.data for each in (constants.block, self._steps, self._bounds))
        self._call = Call(None, *addresses, self._threads, 0, len(schedule.phases))

        def placed(view: View) -> _Tensor:
            return view.shape, view.dtype.numpy, schedule.memory.offsets[view.buffer]

        program = image.program
        groups = program.inputs, program.outputs, [check.failed for check in program.checks]
        self._tensors = [list(map(placed, views)) for views in groups]
        self._complaints = [(check.layer, check.message) for check in program.checks]
        self._arena_size = image.arena_size
        self._idle_arenas: list[_Arena] = []
        costs = image.target.costs
        calls = in_calls(schedule.phases, lambda phase: max(duration(chunk, costs) for chunk in phase), costs)
        self._stretches = list(pairwise(accumulate(map(len, calls), initial=0)))
        self._is_simple = self._threads == 1 and len(self._stretches) == 1
        group_of = {layer: group for group in program.groups for layer in group}
        self._layers_by_step = [
            [
                [group_of[step.nest.kernel.layers[0]] if isinstance(step, Step) else None for step in chunk]
                for chunk in phase
            ]
            for phase in schedule.phases
        ]

    def run(self, inputs: Sequence[Array], control: RunControl) -> Sequence[Array]:
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = _Arena(self._arena_size, self._call, *self._tensors)
        for place, value in zip(arena.inputs, inputs):  # noqa: B905  (strict= costs a tenth of a small call)
            place[...] = value
        if control is not arena.control:
            arena.obey(control)
        if not self._is_simple or control.observer is not None:
            self._run_in_stretches(arena, control)
        elif self._run(arena.argument):
            raise CancelledError("the run was cancelled")
        if arena.checks and any(arena.checks):
            layer, message = self._complaints[list(map(bool, arena.checks)).index(True)]
            with control.watching((layer,), self._backend_id):
                raise ExecutionError(f"{layer}: {message}")
        results = list(map(np.ndarray.copy, arena.outputs))
        self._idle_arenas.append(arena)
        return results

    def _run_in_stretches(self, arena: _Arena, control: RunControl) -> None:
        call = Call.from_buffer_copy(arena.call)
        pool = shared_pool(self._target, self._threads) if self._threads > 1 else None
        if pool is not None and pool.enter():
            call.pool, call.share = pool.address, pool.share
        try:
            if control.observer is None:
                for first, last in self._stretches:
                    self._run_phases(call, first, last)
            else:
                for group, seconds in self._timed(call):
                    control.observer.measured(group, self._backend_id, seconds)
        finally:
            if pool is not None and call.pool:
                pool.leave()

    def _run_phases(self, call: Call, first: int, last: int) -> None:
        call.first_phase, call.last_phase = first, last
        if self._run(ctypes.byref(call)):
            raise CancelledError("the run was cancelled")

    def _timed(self, call: Call) -> Iterator[tuple[Group, float]]:
        """Runs, then gives each group's seconds: its share of the cycle counter's ticks, of the time on the clock."""
        ticks = np.zeros(len(self._steps), np.int64)
        call.ticks = ticks.ctypes.data
        start = time.perf_counter()
        for first, last in self._stretches:
            self._run_phases(call, first, last)
        seconds = time.perf_counter() - start

        spent: Counter[Group] = Counter()
        position = 0
        group: Group = ()
        for phase in self._layers_by_step:
            by_chunk = []
            for chunk in phase:
                by_chunk.append(Counter[Group]())
                for layers in chunk:
                    group = layers or group
                    by_chunk[-1][group] += max(1, int(ticks[position]))
                    position += self._steps[position + StepField.LENGTH]
            # A phase lasts as long as its slowest chunk.
            spent.update(max(by_chunk, key=lambda counts: sum(counts.values())))
        total = spent.total()
        return ((group, seconds * count / total) for group, count in spent.items())
