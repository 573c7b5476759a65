"""Runs the layers of a cut, which are compiled when a run first brings them their shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from armnn_py.backends import RunControl
from armnn_py.errors import ExecutionError, GraphError
from armnn_py.forking import cached_property
from armnn_py.graph import Array
from armnn_py.optimizer import OptimizedNetwork
from armnn_py.optimizer.open_network import Remainder
from armnn_py.runtime.control_flow import Run
from armnn_py.runtime.variants import Variants

_MOST_VARIANTS = 16
"""Data that has asked for this many would go on asking, and CpuRef is quicker than the compiler."""


class RemainderRun:
    def __init__(self, remainder: Remainder, build: Callable[[OptimizedNetwork], Run]) -> None:
        self._remainder, self._build = remainder, build
        self._variants = Variants(remainder, build, _MOST_VARIANTS)

    def __call__(self, inputs: Sequence[Array], control: RunControl) -> Sequence[Array]:
        remainder, variants = self._remainder, self._variants
        numbers = remainder.numbers_of(inputs, control.extents)
        found = variants.find(numbers)
        if found is None and len(variants.kept) == _MOST_VARIANTS and remainder.has_reference:
            remainder.latest, run = self._reference
            return run(inputs, control)
        try:
            variant, extents = found or variants.find_or_compile(numbers)
        except GraphError as error:
            raise ExecutionError(str(error)) from None
        remainder.latest = variant.optimized
        return variant.run(inputs, RunControl(control.cancel_flag, control.observer, extents))

    @cached_property
    def _reference(self) -> tuple[OptimizedNetwork, Run]:
        optimized = self._remainder.on_reference()
        return optimized, self._build(optimized)
