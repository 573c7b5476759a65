"""Proves that kernels stay inside their buffers. Generated code checks nothing, so every program passes here first."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from armnn_py.backends.lowering.expressions import Expr, Op, nodes
from armnn_py.backends.lowering.kernels import Dot, Kernel
from armnn_py.backends.lowering.views import View
from armnn_py.errors import BackendError
from armnn_py.graph import DataType, joined_name

MOST_ELEMENTS = 2**31 - 1
"""Displacements are int32."""

Range: TypeAlias = tuple[float, float]
"""The least and the greatest value."""


def verify(kernels: Iterable[Kernel]) -> None:
    """Raises `BackendError` for a kernel that is unsafe, so that its layers go to another backend."""
    for kernel in kernels:
        if fault := _fault(kernel):
            raise BackendError(f"the kernel of '{joined_name(kernel.layers)}' is unsafe: {fault}")


def _fault(kernel: Kernel) -> str | None:
    domain, written = kernel.shape, set(kernel.writes)
    for view, value in kernel.stores:
        if fault := _misplaced(view, domain, value.dtype):
            return f"a store {fault}"
        if view.buffer.data is not None:
            return "it writes to a constant"
        if any(extent > 1 and not stride for extent, stride in zip(view.shape, view.strides, strict=True)):
            return "it writes one element from several points"
    for expressions, shape in ((kernel.epilogue, domain), (nodes(kernel.terms), domain + kernel.over)):
        for node in expressions:
            if node.op is not Op.LOAD:
                continue
            if fault := _misplaced(node.detail, shape, node.dtype, *map(value_range, node.operands)):
                return f"a load {fault}"
            if node.detail.buffer in written:
                return "it reads what it writes"
    if isinstance(kernel, Dot) and (not domain or kernel.x.strides[len(domain) - 1]):
        return "the rows of a product change along its columns"
    return None


def _misplaced(view: View, shape: tuple[int, ...], dtype: DataType, displacement: Range = (0, 0)) -> str | None:
    buffer = view.buffer
    if view.shape != shape or len(view.strides) != len(shape) or min(shape, default=1) < 1:
        return f"of shape {list(view.shape)} does not cover the domain {list(shape)}"
    if dtype is not buffer.dtype:
        return f"of {dtype.value} meets a buffer of {buffer.dtype.value}"
    if buffer.size > MOST_ELEMENTS:
        return f"uses a buffer of {buffer.size:,} elements"
    if buffer.data is not None and buffer.data.size != buffer.size:
        return f"takes a constant of {buffer.data.size} elements for one of {buffer.size}"
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, view.strides, strict=True)]
    first = view.offset + displacement[0] + sum([reach for reach in reaches if reach < 0])
    last = view.offset + displacement[1] + sum([reach for reach in reaches if reach > 0])
    if first < 0 or last >= buffer.size:
        return f"reaches elements {first} to {last} of a buffer of {buffer.size}"
    return None


def value_range(root: Expr) -> Range:
    """Holds for any contents of the buffers that are not constant."""
    ranges: dict[Expr, Range] = {}
    for node in nodes([root]):
        ranges[node] = _range(node, ranges)
    return ranges[root]


def _range(node: Expr, ranges: Mapping[Expr, Range]) -> Range:
    if not node.dtype.is_integer:
        return (0, 1) if node.dtype is DataType.BOOL else (-math.inf, math.inf)
    if node.op is Op.CONSTANT:
        low, high = node.detail, node.detail
    elif node.op is Op.LOAD and (data := node.detail.buffer.data) is not None and data.size:
        low, high = int(data.min()), int(data.max())
    elif node.op in _RULES and all(not each.dtype.is_float for each in node.operands):
        low, high = _RULES[node.op](*(ranges[each] for each in node.operands))
    else:
        return node.dtype.limits
    # What overflows may wrap to anything.
    return (low, high) if node.dtype.limits[0] <= low and high <= node.dtype.limits[1] else node.dtype.limits


_RULES: dict[Op, Callable[..., Range]] = {
    Op.CAST: lambda a: a,
    Op.ADD: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    Op.SUB: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    Op.MUL: lambda a, b: (min(x * y for x in a for y in b), max(x * y for x in a for y in b)),
    Op.AND: lambda a, b: (0, b[1]) if b[0] >= 0 else (-math.inf, math.inf),
    Op.MIN: lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    Op.MAX: lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
}
