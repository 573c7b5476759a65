"""Gives each kernel its plan, and each product its weights in that plan's layout."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from armnn_py.backends.cpu_acc.nest import DotNest, Nest
from armnn_py.backends.cpu_acc.packing import packed, staged
from armnn_py.backends.cpu_acc.planning.dot import plan_dot
from armnn_py.backends.cpu_acc.planning.vectors import as_row_sums, in_order_of_result, plan_map, plan_reduce, plan_rows
from armnn_py.backends.cpu_acc.plans import Layout
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering.kernels import Dot, Kernel, Reduce
from armnn_py.backends.lowering.views import View


def nests_of(kernels: Iterable[Kernel], target: Target, threads: int) -> Iterator[Nest]:
    weights: dict[tuple[View, Layout], View] = {}
    """Those that are packed already, as a recurrent layer's are for all steps but its first."""

    def nests(kernel: Kernel) -> list[Nest]:
        """The kernel's own comes last."""
        if isinstance(kernel, Reduce):
            return [Nest(kernel, plan_reduce(kernel, target))]
        if not isinstance(kernel, Dot):
            kernel = in_order_of_result(kernel)
            return [Nest(kernel, plan_map(kernel, target))]
        if narrow := as_row_sums(kernel, target):
            return [Nest(narrow, plan_rows(narrow, target))]
        plan = plan_dot(kernel, target, threads)
        if not plan.layout.is_packed:
            view, copies = staged(kernel, plan)
            return [*(nest for copy in copies for nest in nests(copy)), DotNest(kernel, plan, view)]
        if (key := (kernel.weights, plan.layout)) not in weights:
            weights[key] = packed(kernel, plan)
        return [DotNest(kernel, plan, weights[key])]

    pending, costs = list(kernels)[::-1], target.costs
    while pending:
        *preparation, nest = nests(pending.pop())
        if nest.plan.task_axes and nest.most_work(costs) * nest.grain > costs.longest_call * nest.tasks:
            # Nothing can interrupt a task, so each becomes a kernel, whose own tasks lie along the next axis.
            pending += reversed(_slices(nest.kernel, nest.plan.task_axes[0]))
        else:
            yield from (*preparation, nest)


def _slices(kernel: Kernel, axis: int) -> list[Kernel]:
    parts = (slice(index, index + 1) for index in range(kernel.shape[axis]))
    return [kernel.with_views(partial(View.along, axis=axis, entry=part)) for part in parts]
