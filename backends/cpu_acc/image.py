"""Everything that runs a subgraph, with no address in it: code, constants, the table of steps and the arena's plan."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial

import numpy as np

from armnn_py.backends.cpu_acc.bands import phases_of
from armnn_py.backends.cpu_acc.builder import Function
from armnn_py.backends.cpu_acc.driver import StepField, driver
from armnn_py.backends.cpu_acc.jit import ALIGNMENT, Module, aligned_bytes
from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.nests import nests_of
from armnn_py.backends.cpu_acc.schedule import Phase, Place, Slide, Step, useful_threads
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering import Program
from armnn_py.backends.lowering.views import Buffer
from armnn_py.backends.memory import aligned, plan_memory
from armnn_py.forking import cached_property
from armnn_py.graph import Array, DataType

SLACK = 256
"""Kernels load whole vectors, so they may read this far past the end of the arena or the constants."""
_SLIDE = 0
"""The number of the function that a `Slide` calls."""
_LARGEST_SHARED_CONSTANT = 2**17
_KERNELS_IN_A_MODULE = 16


class Image:
    def __init__(self, program: Program, target: Target, threads: int = 1, band_bytes: int | None = None) -> None:
        self.program = program
        self.target = target
        self.nests = list(nests_of(program.kernels, target, threads))
        self.chunks = useful_threads(self.nests, threads)
        self.inputs = [view.buffer for view in program.inputs]
        self.results = [view.buffer for view in (*program.outputs, *(check.failed for check in program.checks))]
        band_bytes = band_bytes or target.private_cache_bytes * 2 // 5
        self._follow(phases_of(self.nests, self.results, self.chunks, band_bytes))
        self._distinct = {nest.signature: nest for nest in self.nests}

    def _follow(self, phases: Iterable[Phase]) -> None:
        self.phases = list(phases)
        uses = [list(self.inputs), *map(_storage, self.phases), self.results]
        for before, phase in zip(uses, self.phases, strict=False):
            before += [source for source, _ in _moves(phase)]
        self.memory = plan_memory(uses, {buffer: buffer.nbytes for use in uses for buffer in use}, ALIGNMENT)
        self.arena_size = self.memory.size + SLACK

    def rescheduled(self, phases: Iterable[Phase]) -> Image:
        """The same code and constants, with other steps and so another arena."""
        image = copy(self)
        image._follow(phases)
        return image

    @property
    def _functions(self) -> dict[str, Nest]:
        return {f"kernel{number}": nest for number, nest in enumerate(self._distinct.values())}

    def source(self) -> str:
        """All the code as one module, which exports `run` alone."""
        declarations: set[str] = set()
        functions = [nest.function(name, declarations) for name, nest in self._functions.items()]
        return "\n".join([*functions, self._driver(declarations)])

    def modules(self) -> list[Module]:
        """The same code in parts to be linked, so that a compile can report its progress."""

        def source(names: Sequence[str]) -> str:
            declarations: set[str] = set()
            return "\n".join([*(nests[name].function(name, declarations, "") for name in names), *sorted(declarations)])

        nests = self._functions
        parts = [
            list(nests)[start : start + _KERNELS_IN_A_MODULE] for start in range(0, len(nests), _KERNELS_IN_A_MODULE)
        ]
        keys = [repr((self.target.name, [(name, nests[name].signature) for name in names])) for names in parts]
        main = self._driver({f"declare void @{name}(ptr, ptr, ptr)" for name in nests})
        return [
            *(Module(key, partial(source, names)) for key, names in zip(keys, parts, strict=True)),
            Module(main, lambda: main),
        ]

    def _driver(self, declarations: set[str]) -> str:
        return "\n".join([_slide_function(declarations), driver(["slide", *self._functions]), *sorted(declarations)])

    @cached_property
    def _constant_offsets(self) -> tuple[dict[Buffer, int], int]:
        """Where each constant lies, and the size of all. Equal tables are stored once."""
        offsets: dict[Buffer, int] = {}
        by_content: dict[object, int] = {}
        size = 0
        for buffer in dict.fromkeys(buffer for nest in self.nests for buffer in nest.arguments):
            if (data := buffer.data) is not None:
                small = data.ndim == 1 and data.nbytes <= _LARGEST_SHARED_CONSTANT
                offsets[buffer] = by_content.setdefault((buffer.dtype, data.tobytes()) if small else buffer, size)
                size = max(size, aligned(offsets[buffer] + buffer.nbytes, ALIGNMENT))
        return offsets, size

    def constants(self) -> Array:
        offsets, size = self._constant_offsets
        block = aligned_bytes(size + SLACK)
        for buffer, offset in offsets.items():
            assert buffer.data is not None
            np.ndarray(buffer.data.shape, buffer.dtype.numpy, block, offset)[...] = buffer.data
        return block

    def table(self) -> tuple[Array, Array]:
        """The steps and the bounds, as the driver reads them."""
        offsets = {**self.memory.offsets, **self._constant_offsets[0]}
        numbers = {signature: number for number, signature in enumerate(self._distinct, start=1)}
        steps: list[int] = []
        bounds = [0]
        for phase in self.phases:
            for chunk in [*phase, *[()] * (self.chunks - len(phase))]:
                for step in chunk:
                    if isinstance(step, Slide):
                        size, start = step.storage.dtype.numpy.itemsize, offsets[step.storage]
                        into, shift = step.into or Place(step.storage)
                        destination, source = offsets[into] + shift * size, start + step.start * size
                        function, fields = _SLIDE, [0, step.count * size, destination, source]
                    else:
                        function, fields = (
                            numbers[step.nest.signature],
                            [step.first, step.last, *_addresses(step, offsets)],
                        )
                    steps += [function, StepField.FIRST + len(fields), *fields]
                bounds.append(len(steps))
        return np.array(steps, np.int64), np.array(bounds, np.int64)


def _addresses(step: Step, offsets: dict[Buffer, int]) -> Iterable[int]:
    for buffer, element in step.nest.arguments.items():
        storage, shift = step.places.get(buffer) or Place(buffer)
        yield offsets[storage] + (shift + element) * buffer.dtype.numpy.itemsize


def _storage(phase: Phase) -> list[Buffer]:
    """The parts of the arena that a phase uses."""
    steps = (step for chunk in phase for step in chunk if isinstance(step, Step))
    used = (
        step.places[each].storage if each in step.places else each for step in steps for each in step.nest.arguments
    )
    moved_to = (destination for _, destination in _moves(phase))
    return [buffer for buffer in dict.fromkeys([*used, *moved_to]) if buffer.data is None]


def _moves(phase: Phase) -> list[tuple[Buffer, Buffer]]:
    """From which storage to which. A move may overlap itself, so its source only has to last until it starts."""
    slides = (step for chunk in phase for step in chunk if isinstance(step, Slide))
    return [(slide.storage, slide.into.storage) for slide in slides if slide.into]


def _slide_function(declarations: set[str]) -> str:
    k = Function("slide", declarations)
    destination, source = (k.argument(StepField.ADDRESSES + each, DataType.INT8, is_constant=False) for each in (0, 1))
    k.move(destination, source, k.step_field(StepField.LAST))
    return str(k)
