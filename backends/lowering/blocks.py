"""Builds loops and branches from functions that lower one round, or one side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from armnn_py.backends.lowering.context import Check, Lowering
from armnn_py.backends.lowering.control import Block, Body, Branch, Loop, Move, Rows
from armnn_py.backends.lowering.expressions import constant, load, primitive, total
from armnn_py.backends.lowering.fusion import fuse
from armnn_py.backends.lowering.kernels import Kernel, Store
from armnn_py.backends.lowering.views import Buffer, View
from armnn_py.graph import DataType
from armnn_py.graph.symbols import is_symbolic

_MOST_UNROLLED_ROUNDS = 32
"""Straight code saves a few moves in each round, and takes a millisecond for each to compile."""

Round: TypeAlias = Callable[[Sequence[View], Sequence[View]], tuple[Sequence[View], Sequence[View]]]
"""round(a row of each sequence, the states) adds kernels, and gives the next states and the rows to stack."""
Side: TypeAlias = Callable[[], Sequence[View]]
"""Adds kernels, and gives the results."""

B = TypeVar("B", bound=Block)


def scan(
    lowering: Lowering[Any], step: Round, states: Sequence[View], sequences: Sequence[View]
) -> tuple[Sequence[View], Sequence[View]]:
    """One round for each index along the sequences' first axis. Gives the last states and the stacks."""
    rounds = sequences[0].shape[0]
    if lowering.machine.jumps and (is_symbolic(rounds) or rounds > _MOST_UNROLLED_ROUNDS):
        return loop(lowering, step, states, sequences, rounds)
    stacks: list[View] = []
    for index in range(rounds):
        states, rows = step([each.pick(index) for each in sequences], states)
        stacks = stacks or [View.temporary(row.dtype, (rounds, *row.shape)) for row in rows]
        for row, stack in zip(rows, stacks, strict=True):
            lowering.copy(row, stack.pick(index))
    return states, stacks


def loop(
    lowering: Lowering[Any],
    step: Round,
    states: Sequence[View],
    sequences: Sequence[View] = (),
    rounds: int | None = None,
    while_first_holds: bool = False,
) -> tuple[Sequence[View], Sequence[View]]:
    """Like `scan`. With `while_first_holds`, the first state is one bool, and `rounds` is needed only to stack."""
    inner, scanned = list(map(_like, states)), [Rows(each, _like(each.pick(0))) for each in sequences]
    with _apart(lowering) as (kernels, checks):
        following, rows = step([each.row for each in scanned], inner)
        # A check that fails in one round has failed for good, and ends the loop if anything can.
        failed = [_like(check.failed) for check in checks]
        flags = [lowering.computed((), load(old) | load(new.failed)) for old, new in zip(failed, checks, strict=True)]
        for flag in flags if while_first_holds else ():
            following = [lowering.computed((), load(following[0]) & load(flag).equals(0)), *following[1:]]
        # No result is an input, so the order of the moves does not matter.
        results = {view: _computed_whole(lowering, view, kernels) for view in (*following, *flags, *rows)}
    firsts = [*states, *(lowering.computed((), constant(0, DataType.BOOL)) for _ in failed)]
    inner += failed
    lasts = list(map(_like, inner))
    stacks = [] if rounds is None else [View.temporary(row.dtype, (rounds, *row.shape)) for row in rows]
    body = Body(
        tuple(kernels),
        entries=tuple(Move(_movable(lowering, first), each) for first, each in zip(firsts, inner, strict=True)),
        exits=tuple(map(Move, inner, lasts)),
        scanned=tuple(scanned),
        stacked=tuple(Rows(stack, results[row]) for stack, row in zip(stacks, rows, strict=True)),
        carried=tuple(Move(results[new], old) for new, old in zip((*following, *flags), inner, strict=True)),
    )
    goes_on = inner[0].buffer if while_first_holds else None
    lowering.kernels.append(Loop(_stores([*lasts, *stacks]), _closed(body), rounds, goes_on, layers=(lowering.layer,)))
    lowering.checks += [replace(check, failed=flag) for check, flag in zip(checks, lasts[len(states) :], strict=True)]
    return lasts[: len(states)], stacks


def branch(lowering: Lowering[Any], condition: View, then: Side, otherwise: Side) -> Sequence[View]:
    """The results of the side that the condition, one bool, picks."""
    sides = []
    for side in (then, otherwise):
        with _apart(lowering) as (kernels, checks):
            sides.append((kernels, checks, side()))
    all_checks = [check for _, checks, _ in sides for check in checks]
    results, flags = list(map(_like, sides[0][2])), [_like(check.failed) for check in all_checks]
    blocks = []
    for kernels, checks, values in sides:
        with _apart(lowering) as (finishing, _):
            passed = lowering.computed((), constant(0, DataType.BOOL))
            values = [*values, *(check.failed if check in checks else passed for check in all_checks)]
            exits = tuple(map(Move, map(lowering.copy, values), (*results, *flags)))
        blocks.append(_closed(Block((*kernels, *finishing), (), exits)))
    flag = _movable(lowering, condition).buffer
    lowering.kernels.append(Branch(_stores([*results, *flags]), flag, *blocks, layers=(lowering.layer,)))
    lowering.checks += [replace(check, failed=flag) for check, flag in zip(all_checks, flags, strict=True)]
    return results


@contextmanager
def _apart(lowering: Lowering[Any]) -> Iterator[tuple[list[Kernel], list[Check]]]:
    """Collects what is lowered meanwhile."""
    outside = lowering.kernels, lowering.checks
    lowering.kernels, lowering.checks = [], []
    yield lowering.kernels, lowering.checks
    lowering.kernels, lowering.checks = outside


def _like(view: View) -> View:
    return View.temporary(view.dtype, view.shape)


def _movable(lowering: Lowering[Any], view: View) -> View:
    return view if view.is_whole and view.buffer.data is None else lowering.copy(view)


def _computed_whole(lowering: Lowering[Any], view: View, kernels: Iterable[Kernel]) -> View:
    return view if view.is_whole and any(view.buffer in kernel.writes for kernel in kernels) else lowering.copy(view)


def _stores(views: Iterable[View]) -> tuple[Store, ...]:
    return tuple(Store(view, total(view.dtype)) for view in views)


def _closed(block: B) -> B:
    """Fused, and with an entry for each buffer of the outside that its kernels read.

    Such a buffer keeps its name inside the block, but has a place of its own there.
    """
    kernels = [kernel.rewritten(primitive) for kernel in fuse(block.kernels, block.results)]
    known: set[Buffer] = {*block.inputs, *(buffer for kernel in kernels for buffer in kernel.writes)}
    read = dict.fromkeys(buffer for kernel in kernels for buffer in kernel.reads)
    captured = (View.whole(each, (each.size,)) for each in read if each.data is None and each not in known)
    return replace(block, kernels=tuple(kernels), entries=(*block.entries, *(Move(each, each) for each in captured)))
