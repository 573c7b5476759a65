"""Chooses the nest for each kernel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial

from armnn_py.backends.cpu_acc.dot_nest import DotNest, Packed
from armnn_py.backends.cpu_acc.effort import LONGEST_CALL, most_effort
from armnn_py.backends.cpu_acc.mending_nest import MendingNest
from armnn_py.backends.cpu_acc.nest import Nest
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.cpu_acc.vector_nests import MapNest, RowNest, reducing_nest
from armnn_py.backends.lowering.expressions import Op, load
from armnn_py.backends.lowering.kernels import Dot, Kernel, Map, Reduce
from armnn_py.backends.lowering.views import View


def nests_of(kernels: Iterable[Kernel], target: Target, threads: int) -> Iterator[Nest]:
    packed: Packed = {}
    pending = list(kernels)[::-1]
    while pending:
        *preparation, nest = _nests(pending.pop(), target, threads, packed)
        if nest.task_axes and most_effort(nest) * nest.grain > LONGEST_CALL * nest.tasks:
            # Nothing can interrupt a task, so each becomes a kernel, whose own tasks lie along the next axis.
            pending += reversed(_slices(nest.kernel, nest.task_axes[0]))
        else:
            yield from (*preparation, nest)


def _nests(kernel: Kernel, target: Target, threads: int, packed: Packed) -> list[Nest]:
    """The kernel's own comes last."""
    if isinstance(kernel, Map):
        return [MapNest(kernel, target)]
    if isinstance(kernel, Reduce):
        return [reducing_nest(kernel, target) if kernel.estimate is None else MendingNest(kernel, target)]
    assert isinstance(kernel, Dot)
    if narrow := _narrow_dot(kernel, target):
        return [narrow]
    nest = DotNest(kernel, target, packed, threads)
    return [*(MapNest(each, target) for each in nest.preparation), nest]


def _slices(kernel: Kernel, axis: int) -> list[Kernel]:
    parts = (slice(index, index + 1) for index in range(kernel.shape[axis]))
    return [kernel.with_views(partial(View.along, axis=axis, entry=part)) for part in parts]


def _narrow_dot(kernel: Dot, target: Target) -> Nest | None:
    """With too few columns to fill a vector, the lanes are better laid along the sum."""
    if not kernel.x.dtype.is_float or 2 * kernel.shape[-1] > target.lanes(kernel.x.dtype):
        return None
    term = load(kernel.x) * load(kernel.weights).cast(kernel.x.dtype)
    nest = RowNest(Reduce(kernel.stores, Op.ADD, term, layers=kernel.layers), target)
    return nest if nest.is_contiguous(nest.reduced) and math.prod(kernel.over) >= 4 * nest.lanes else None
