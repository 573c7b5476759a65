"""Puts kernels into the one form that `source` renders: a `Map` or a `Reduce` over [..., rows, columns].

Vectors run along the columns, and the rows of a tile share what they load.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from armnn_py.backends.lowering.expressions import Expr, Op, load
from armnn_py.backends.lowering.kernels import Dot, Kernel, Map, Reduce, Store, views_in
from armnn_py.backends.lowering.verifier import verify
from armnn_py.backends.lowering.views import Axes, View, axis_groups
from armnn_py.graph.symbols import is_symbolic, typical

# A weight that is read this often pays for a pass that transposes it.
_WORTH_TRANSPOSING = 8


def as_nests(kernel: Kernel) -> Iterator[Kernel]:
    """The kernel, after any that prepares an operand for it."""
    if isinstance(kernel, Dot):
        weights, columns = kernel.weights, len(kernel.shape) - 1
        if weights.strides[columns] not in (0, 1):
            weights, transposition = _with_adjacent_columns(weights, columns)
            if transposition is not None:
                preparation = Map((transposition,), layers=kernel.layers)
                # It runs even when the product has no rows, for which the product's own proof says nothing.
                verify([preparation])
                yield _arranged(preparation)
        x, weights_term = (Expr(Op.LOAD, each.dtype, (), each).cast(kernel.total_type) for each in (kernel.x, weights))
        kernel = Reduce(kernel.stores, Op.ADD, x.apply(Op.MUL, weights_term), layers=kernel.layers)
    yield _arranged(kernel)


def _with_adjacent_columns(weights: View, columns: int) -> tuple[View, Store | None]:
    """Neighbouring work-items then read neighbouring weights, which is what a GPU's memory system wants."""
    order = [*(axis for axis in range(len(weights.shape)) if axis != columns), columns]
    distinct = without_repeats(weights).transpose(order)
    if is_fixed(distinct) and (data := distinct.data) is not None:
        packed, transposition = View.constant(np.ascontiguousarray(data)), None
    elif typical(weights.size) >= _WORTH_TRANSPOSING * typical(distinct.size):
        packed = View.temporary(distinct.dtype, distinct.shape)
        transposition = Store(packed, load(distinct))
    else:
        return weights, None
    return packed.transpose(np.argsort(order).tolist()).broadcast_to(weights.shape), transposition


def without_repeats(view: View) -> View:
    """With an extent of 1 on each axis along which it does not change."""
    shape = [1 if stride == 0 else extent for extent, stride in zip(view.shape, view.strides, strict=True)]
    return view.restrided(shape, view.strides)


def is_fixed(view: View) -> bool:
    """Whether it shows the same elements in every call."""
    return not any(map(is_symbolic, (*view.shape, *view.strides, view.offset)))


def _arranged(kernel: Kernel) -> Kernel:
    rank, terms = len(kernel.shape), views_in(kernel.terms)
    extents = kernel.shape + kernel.over
    domain = axis_groups(range(rank), extents, kernel.views)
    reduced = axis_groups(range(rank, len(extents)), extents, terms)

    def suits_vectors(axes: Axes) -> tuple[int, ...]:
        strides = ([view.strides[axes[-1]] for view in views] for views in (terms, kernel.views))
        scattered = [sum(stride not in (0, 1) for stride in each) for each in strides]
        return -scattered[0], -scattered[1], axes[-1]

    columns = max(domain, key=suits_vectors, default=())

    def shares_vectors(axes: Axes) -> tuple[int, ...]:
        return any(view.strides[columns[-1]] != 0 and view.strides[axes[-1]] == 0 for view in terms), axes[-1]

    rows = max((axes for axes in domain if axes != columns), key=shares_vectors, default=())
    domain = (*(axes for axes in domain if axes not in (rows, columns)), rows, columns)
    return kernel.with_views(lambda view: _merged(view, domain + reduced if len(view.shape) > rank else domain))


def _merged(view: View, groups: Sequence[Sequence[int]]) -> View:
    shape = [math.prod(view.shape[axis] for axis in axes) for axes in groups]
    return view.restrided(shape, [view.strides[axes[-1]] if axes else 0 for axes in groups])
