"""How much work a nest is, in multiply-adds of a matrix product."""

from __future__ import annotations

from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.lowering.kernels import Dot

LONGEST_CALL = 4_000_000_000
"""Python hears of Ctrl-C only between native calls, so none has a greater `most_effort`: a tenth of a second."""


def effort(nest: Nest) -> int:
    """With its operands in cache."""
    return nest.kernel.operations + 4 * _traffic(nest)


def most_effort(nest: Nest) -> int:
    """With its operands in main memory. Only a product keeps all of a core's multipliers busy."""
    return nest.kernel.operations * (1 if isinstance(nest.kernel, Dot) else 4) + 32 * _traffic(nest)


def _traffic(nest: Nest) -> int:
    return sum(min(view.size, view.buffer.size) for view in nest.views)
