"""How large an expression can be while each of its symbols stays in a range."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, TypeAlias

import numpy as np

from armnn_py.graph.symbols import is_symbolic, symbols_in, terms_of

_CELLS = 2**16
_OPERATIONS: dict[str, Any] = {"//": lambda a, b: a // np.maximum(b, 1), "min": np.minimum, "max": np.maximum}

Interval: TypeAlias = tuple[Any, Any]
"""The least and the greatest value in each cell."""


def largest(value: int, ranges: Mapping[int, range]) -> int:
    """Never too small.

    The value at the ends of the ranges would not do, since padding can shrink as an extent grows. Interval arithmetic
    over whole ranges would be far too large, so it is done in each cell of a grid. It is exact where cells are points.
    """
    if not is_symbolic(value):
        return value
    scope, symbols = value.scope, symbols_in([value])
    along_each = max(1, int(_CELLS ** (1 / len(symbols))))
    cells = [_cells(ranges[symbol], along_each, axis) for axis, symbol in enumerate(symbols)]

    @cache
    def of_atom(number: int) -> Interval:
        if (atom := scope.atoms[number]).operands:
            return _between_corners(_OPERATIONS[atom.name], *map(of_sum, atom.operands))
        return cells[symbols.index(scope.polynomial({(number,): 1}))]

    def of_sum(polynomial: int) -> Interval:
        low = high = 0
        for monomial, factor in terms_of(polynomial).items():
            term: Interval = factor, factor
            for number in monomial:
                term = _between_corners(np.multiply, term, of_atom(number))
            low, high = low + term[0], high + term[1]
        return low, high

    return int(np.max(of_sum(value)[1]))


def _cells(values: range, most: int, axis: int) -> Interval:
    """Laid along that axis of the grid, from the end. One cell needs none, so there may be any number of symbols."""
    if (count := min(len(values), most)) == 1:
        return values[0], values[-1]
    edges = (values.start + np.arange(count + 1) * len(values) // count).reshape(-1, *[1] * axis)
    return edges[:-1], edges[1:] - 1


def _between_corners(operation: Callable[[Any, Any], Any], a: Interval, b: Interval) -> Interval:
    corners = [operation(x, y) for x in a for y in b]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)
