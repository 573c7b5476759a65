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
    edges = [_edges(ranges[symbol], round(_CELLS ** (1 / len(symbols)))) for symbol in symbols]
    firsts, lasts = np.ix_(*(each[:-1] for each in edges)), np.ix_(*(each[1:] - 1 for each in edges))

    @cache
    def of_atom(number: int) -> Interval:
        if (atom := scope.atoms[number]).operands:
            return _between_corners(_OPERATIONS[atom.name], *map(of_sum, atom.operands))
        axis = symbols.index(scope.polynomial({(number,): 1}))
        return firsts[axis], lasts[axis]

    def of_sum(polynomial: int) -> Interval:
        low = high = 0
        for monomial, factor in terms_of(polynomial).items():
            term: Interval = factor, factor
            for number in monomial:
                term = _between_corners(np.multiply, term, of_atom(number))
            low, high = low + term[0], high + term[1]
        return low, high

    return int(np.max(of_sum(value)[1]))


def _edges(values: range, most_cells: int) -> Any:
    cells = min(len(values), most_cells)
    return values.start + np.arange(cells + 1) * len(values) // cells


def _between_corners(operation: Callable[[Any, Any], Any], a: Interval, b: Interval) -> Interval:
    corners = [operation(x, y) for x in a for y in b]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)
