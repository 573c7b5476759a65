"""Writes a nest's function as LLVM IR. What was worth deciding, its plan has decided."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from armnn_py.backends.cpu_acc.builder import Function, Index
from armnn_py.backends.cpu_acc.driver import StepField
from armnn_py.backends.cpu_acc.emitting.dot import emit_dot
from armnn_py.backends.cpu_acc.emitting.loops import Loops
from armnn_py.backends.cpu_acc.emitting.rendering import Renderer
from armnn_py.backends.cpu_acc.emitting.vectors import emit_map, emit_rows, emit_windows
from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.plans import DotPlan, MapPlan, Plan, RowPlan, WindowPlan
from armnn_py.backends.cpu_acc.targets import Target

_EMITTERS: dict[type[Plan], Callable[[Loops[Any], Any], None]] = {
    MapPlan: emit_map,
    WindowPlan: emit_windows,
    RowPlan: emit_rows,
    DotPlan: emit_dot,
}


def function_of(nest: Nest, target: Target, name: str, declarations: set[str], linkage: str = "internal") -> str:
    k = Function(name, declarations, linkage)
    origins = {
        buffer: (k.argument(StepField.ADDRESSES + position, buffer.dtype, buffer.data is not None), offset)
        for position, (buffer, offset) in enumerate(nest.arguments.items())
    }
    k.symbols = {symbol: k.step_field(at) for at, symbol in enumerate(nest.symbols, StepField.ADDRESSES + len(origins))}
    first, last = (Index.of(k.step_field(field)) for field in (StepField.FIRST, StepField.LAST))
    _EMITTERS[type(nest.plan)](Loops(Renderer(k, target, origins), nest.plan, first, last), nest)
    return str(k)
