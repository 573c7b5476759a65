"""Fills all the margins of a padded tensor in one launch, with one kernel whatever their shape."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.gpu_acc.launches import Code, Launch
from armnn_py.backends.gpu_acc.nests import is_fixed
from armnn_py.backends.gpu_acc.source import parameters
from armnn_py.backends.lowering.expressions import Op
from armnn_py.backends.lowering.kernels import Kernel, Map
from armnn_py.backends.lowering.views import View
from armnn_py.backends.memory import aligned
from armnn_py.graph import Array

# A larger fill is no margin, and its list of runs would take too much memory.
_LARGEST_MARGIN = 2**18

_BODY = """\
  global const int *run = a1 + at1 + 2 * get_global_id(0);
  for (int index = run[0]; index < run[1]; index++) (a0 + at0)[index] = a2[at2];"""


def margin_key(kernel: Kernel) -> Hashable:
    """Equal for kernels that put the same constant into fixed margins of the same buffer, and None for any other."""
    (view, value), *others = kernel.stores
    is_fill = isinstance(kernel, Map) and not others and value.op is Op.CONSTANT
    is_margin = is_fill and is_fixed(view) and view.size <= _LARGEST_MARGIN
    # Without an extension, a kernel cannot assign a half.
    return (view.buffer, repr(value.detail)) if is_margin and view.dtype.value != "float16" else None


def fill_margins(kernels: Sequence[Kernel], hardware: Hardware) -> Launch:
    ((view, value),) = kernels[0].stores
    places = np.sort(np.concatenate([_places(kernel.stores[0].view) for kernel in kernels]))
    longest, group = (1024, 1) if hardware.is_cpu else (16, min(64, hardware.largest_group_shape[0]))
    group = min(group, hardware.largest_group)
    starts = np.flatnonzero((np.diff(places, prepend=-2) != 1) | (places % longest == 0))
    runs = np.zeros((aligned(len(starts), group), 2), np.int32)
    runs[: len(starts), 0] = places[starts]
    runs[: len(starts), 1] = places[np.append(starts[1:], len(places)) - 1] + 1
    whole = View.whole(view.buffer, (view.buffer.size,))
    views = [whole, View.constant(runs), View.constant(np.array([value.detail], view.dtype.numpy))]
    return Launch(Code(parameters(views, [whole]), _BODY, (group, 1, 1)), views, (len(runs), 1, 1), kernels[0].layers)


def _places(view: View) -> Array:
    steps = np.indices(view.shape, sparse=True)
    return np.ravel(sum((step * stride for step, stride in zip(steps, view.strides, strict=True)), view.offset))
