"""Runs an image in this process: one native call, with the GIL released, over an arena borrowed for the call."""

from __future__ import annotations

import ctypes
import sys
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import itemgetter

import numpy as np

from armnn_py.backends.cpu_acc.binding import Binder, Binding
from armnn_py.backends.cpu_acc.driver import Call, StepField
from armnn_py.backends.cpu_acc.image import Image
from armnn_py.backends.cpu_acc.jit import Library, aligned_bytes
from armnn_py.backends.cpu_acc.pool import shared_pool
from armnn_py.backends.cpu_acc.store import ConstantStore
from armnn_py.backends.interface import Group, RunControl, Workload
from armnn_py.errors import CancelledError, ExecutionError
from armnn_py.graph import Array
from armnn_py.graph.limits import check_limit, limits
from armnn_py.graph.symbols import Values

_KEPT_BINDINGS = 32


class _Arena:
    """The memory of one call in flight, with arrays over the places of its tensors. It grows to the largest call."""

    def __init__(self, constants: Array) -> None:
        self.memory = aligned_bytes(0)
        self.call = Call(constants=constants.ctypes.data)
        self.argument = ctypes.byref(self.call)
        self.control: RunControl | None = None
        self.binding: Binding | None = None

    def serve(self, binding: Binding, control: RunControl) -> None:
        """Holding the control keeps its cancel flag alive."""
        call, self.control = self.call, None
        call.cancel_flag = None if control.cancel_flag is None else ctypes.addressof(control.cancel_flag)
        if binding is not self.binding:
            self.binding, self.inputs, self.outputs, self.checks = None, *[list[Array]()] * 3
            if binding.arena_size > self.memory.size:
                # With a quarter to spare, a request that grows a little with each call seldom needs new pages.
                size, self.memory = max(binding.arena_size, self.memory.size * 5 // 4), aligned_bytes(0)
                self.memory = aligned_bytes(size)
                call.arena = self.memory.ctypes.data
            self.inputs, self.outputs, self.checks = (
                [np.ndarray(shape, dtype, self.memory, offset) for shape, dtype, offset in group]
                for group in binding.tensors
            )
            call.steps, call.bounds, call.chunks = binding.steps.ctypes.data, binding.bounds.ctypes.data, binding.chunks
            call.last_phase = binding.stretches[-1][1]
            self.is_simple = not (binding.wakes_threads or binding.jumps or binding.stretches[1:])
        self.binding = binding
        # Until a binding is tailored, each call must come here to be counted.
        self.control = control if binding.calls_until_tailored is None else None


class NativeWorkload(Workload):
    def __init__(self, image: Image, store: ConstantStore, backend_id: str) -> None:
        self._backend_id, self._target = backend_id, image.target
        self._library = Library(image.target.cpu, image.modules())
        self._run = ctypes.CFUNCTYPE(ctypes.c_int32)(self._library.address("run"))
        self._constants = image.constants(store)
        self._binding = lru_cache(_KEPT_BINDINGS)(Binder(image, self._constants))
        self._image = image if image.serves_any_shape else None
        self._complaints = [(check.layer, check.message) for check in image.program.checks]
        self._idle_arenas: list[_Arena] = []

    def _binding_for(self, values: Values) -> Binding:
        binding = self._binding(values if self._image else ())
        if self._image is None or binding.calls_until_tailored is None:
            return binding
        binding.calls_until_tailored -= 1
        if binding.calls_until_tailored < 0 and binding.tailored is None:
            binding.tailored = Binder(self._image.tailored(values), self._constants)(values)
        return binding.tailored or binding

    def run(self, inputs: Sequence[Array], control: RunControl) -> Sequence[Array]:
        try:
            arena = self._idle_arenas.pop()
        except IndexError:
            arena = _Arena(self._constants.block)
        if control is not arena.control:
            arena.serve(self._binding_for(control.extents), control)
        for place, value in zip(arena.inputs, inputs):  # noqa: B905  (strict= costs a tenth of a small call)
            place[...] = value
        if not arena.is_simple or control.observer is not None:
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
        call, binding = Call.from_buffer_copy(arena.call), arena.binding
        assert binding is not None
        pool = shared_pool(self._target, binding.chunks) if binding.wakes_threads else None
        if pool is not None and pool.enter():
            call.pool, call.share = pool.address, pool.share
        if control.rounds is not None:
            call.in_while, call.rounds = True, control.rounds.value
        try:
            if control.observer is None:
                self._run_to_the_end(call, binding)
            else:
                for group, seconds in self._timed(call, binding):
                    control.observer.measured(group, self._backend_id, seconds)
        finally:
            if pool is not None and call.pool:
                pool.leave()
        if control.rounds is not None:
            control.rounds.value = call.rounds

    def _run_to_the_end(self, call: Call, binding: Binding) -> None:
        """A stretch at a time. A long loop returns early, and a jump may lead into any stretch."""
        phase, stretches = 0, binding.stretches
        call.most_rounds, call.most_work = min(limits.loop_rounds, sys.maxsize), binding.most_work
        while phase < stretches[-1][1]:
            self._run_phases(call, phase, stretches[bisect_right(stretches, phase, key=itemgetter(1))][1])
            phase = call.next_phase
            if call.rounds > call.most_rounds:
                check_limit("loop_rounds", call.rounds, binding.jumps[phase - 1].layers[0])

    def _run_phases(self, call: Call, first: int, last: int) -> None:
        call.first_phase, call.last_phase, call.work = first, last, 0
        if self._run(ctypes.byref(call)):
            raise CancelledError("the run was cancelled")

    def _timed(self, call: Call, binding: Binding) -> Iterator[tuple[Group, float]]:
        """Runs, then gives each group's seconds: its share of the cycle counter's ticks, of the time on the clock."""
        ticks = np.zeros(len(binding.steps), np.int64)
        call.ticks = ticks.ctypes.data
        start = time.perf_counter()
        self._run_to_the_end(call, binding)
        seconds = time.perf_counter() - start

        spent: Counter[Group] = Counter()
        position = 0
        group: Group = ()
        for phase in binding.groups:
            by_chunk = []
            for chunk in phase:
                by_chunk.append(Counter[Group]())
                for layers in chunk:
                    # A step that has no tasks, or lies in a branch that was not taken, has no ticks.
                    group = layers if layers and ticks[position] else group
                    by_chunk[-1][group] += int(ticks[position])
                    position += binding.steps[position + StepField.LENGTH]
            # A phase lasts as long as its slowest chunk.
            spent.update(max(by_chunk, key=lambda counts: sum(counts.values())))
        total = spent.total()
        return ((group, seconds * count / total) for group, count in spent.items() if group and count)
