"""Cuts long sums of floats into blocks.

Each addition rounds to the last bit of the total so far, so the error of a running sum grows with its length. A block
sums from zero and is then added to the total, as are blocks of blocks, so the error grows with the logarithm instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from armnn_py.backends.lowering.expressions import Op
from armnn_py.backends.lowering.kernels import Dot, Kernel, Reduce
from armnn_py.graph.symbols import is_symbolic

# The totals of a convolution or matrix product fill the registers, so each of its blocks ends with a trip to memory.
_LONGEST_SUM, _LONGEST_WEIGHTED_SUM = 128, 1024

Blocks: TypeAlias = tuple[int, ...]
"""How many of a loop's rounds each of its nested blocks holds, outermost first. Empty for a plain loop."""


def blocks_of(kernel: Kernel, rounds: Sequence[int], terms: int = 1) -> tuple[Blocks, ...]:
    """For each of a kernel's nested loops, of which the innermost adds `terms` terms to each total in a round."""
    loops: list[list[int]] = [[] for _ in rounds]
    if (longest := _longest_run(kernel)) is None:
        return tuple(map(tuple, loops))
    for blocks, count in zip(reversed(loops), reversed(rounds), strict=True):
        if is_symbolic(count):
            # Each level of blocks costs a short sum too, so a length that may be anything gets one level of long ones.
            blocks.append(max(1, _LONGEST_WEIGHTED_SUM // terms))
            terms = longest
            continue
        size = 1
        while terms * count > longest:
            pieces = -(-count // max(1, longest // terms))
            size *= -(-count // pieces)
            blocks.insert(0, size)
            terms, count = 1, pieces
        terms *= count
    return tuple(map(tuple, loops))


def _longest_run(kernel: Kernel) -> int | None:
    """How many terms a total may take in one after the other. None if that rounds nothing."""
    if isinstance(kernel, Dot):
        return _LONGEST_WEIGHTED_SUM if kernel.total_type.is_float else None
    if not (isinstance(kernel, Reduce) and kernel.operation is Op.ADD and kernel.term.dtype.is_float):
        return None
    is_weighted = kernel.term.op is Op.MUL and kernel.term.operands[0] is not kernel.term.operands[1]
    return _LONGEST_WEIGHTED_SUM if is_weighted else _LONGEST_SUM
