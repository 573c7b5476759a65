"""Chooses the axes along which a kernel is cut into tasks."""

from __future__ import annotations

from armnn_py.backends.lowering.costs import Costs
from armnn_py.backends.lowering.kernels import Kernel
from armnn_py.backends.lowering.views import Axes

LINES = (0, 1)
"""Whole images are too few to share evenly, and too large for a band, so their lines are the tasks where possible."""


def outermost_axis(kernel: Kernel) -> Axes:
    return next(((axis,) for axis, extent in enumerate(kernel.shape) if extent > 1), ())


def has_batch_of_lines(kernel: Kernel, costs: Costs) -> bool:
    """Whether the first two axes count images and their lines, which are long and follow each other in memory."""
    shape, variables = kernel.shape, (view for view in kernel.views if view.buffer.data is None)
    # Finding a line from its number takes a division.
    shortest = costs.division_cycles * costs.multiply_adds / costs.cached_work
    if len(shape) < 3 or min(shape[:2]) < 2 or kernel.stores[0].view.strides[1] < shortest:
        return False
    return all(0 <= (shape[1] - 1) * view.strides[1] <= view.strides[0] for view in variables)
