"""Kernels with their arguments and their work-items, as expressions in the symbols until a call gives those values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from armnn_py.backends.interface import Group
from armnn_py.backends.lowering.views import View
from armnn_py.graph import DataType
from armnn_py.graph.symbols import Formulas, Values, is_symbolic

ValueOf: TypeAlias = Callable[[int], int]
"""Gives an expression's value in one call, and a number as it is."""


class Scalar(NamedTuple):
    """An argument that depends on the shapes."""

    value: int
    dtype: DataType

    def argument(self, value_of: ValueOf) -> int:
        """An integer wraps, since the stride of an axis that a call never steps along may be of any size."""
        if not self.dtype.is_integer:
            return value_of(self.value)
        low, high = self.dtype.limits
        return (value_of(self.value) - low) % (high + 1 - low) + low


@dataclass(frozen=True)
class Code:
    """A kernel without its name. Where its tensors lie is not part of it, so layers of one shape share it."""

    parameters: tuple[str, ...]
    body: str
    group: tuple[int, ...]
    helpers: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Launch:
    code: Code
    views: Sequence[View]
    """Each is two arguments: a buffer, and the index in it of the view's first element."""
    global_size: tuple[int, ...]
    layers: Group
    effort: int = 0
    """In multiply-adds of a matrix product."""
    global_offset: tuple[int, ...] = (0, 0, 0)
    scalars: Sequence[Scalar] = ()
    """The arguments after the views."""
    needs: Sequence[tuple[int, int]] = ()
    """Each extent of the domain that varies, with the least value for which the launch serves."""

    @property
    def numbers(self) -> list[int]:
        """All that may be an expression."""
        arguments = (*(view.offset for view in self.views), *(scalar.value for scalar in self.scalars))
        return [*arguments, *self.global_size, self.effort, *(extent for extent, _ in self.needs)]

    def sized(self, value_of: ValueOf) -> Launch:
        """With the work-items of one call."""
        return replace(self, global_size=tuple(map(value_of, self.global_size)), effort=value_of(self.effort))

    def pieces(self, most_effort: int, dimension: int = 2) -> Iterator[Launch]:
        """The same work-groups, in launches of about that effort at most."""
        if self.effort <= most_effort or dimension < 0:
            yield self
            return
        extent, group = self.global_size[dimension], self.code.group[dimension]
        step = max(1, extent // group * most_effort // self.effort) * group
        size, offset = list(self.global_size), list(self.global_offset)
        for first in range(0, extent, step):
            offset[dimension], size[dimension] = first, min(step, extent - first)
            effort = self.effort * size[dimension] // extent
            piece = replace(self, global_size=tuple(size), global_offset=tuple(offset), effort=effort)
            yield from piece.pieces(most_effort, dimension - 1)


Step: TypeAlias = Sequence[Launch]
"""Launches that do the same, each for smaller extents than the one before."""


def serving(step: Step, value_of: ValueOf) -> Launch | None:
    """The launch for one call. None if the domain is empty."""
    return next((each for each in step if all(value_of(extent) >= least for extent, least in each.needs)), None)


class Evaluator:
    """Works out all the expressions among some numbers at once."""

    def __init__(self, numbers: Iterable[int]) -> None:
        self._expressions = list(dict.fromkeys(filter(is_symbolic, numbers)))
        self._formulas = Formulas(self._expressions)
        self.examples = self._expressions[0].scope.examples if self._expressions else ()
        """The symbols' values in the call that is being compiled. Empty if no number depends on them."""

    def __call__(self, values: Values) -> ValueOf:
        known: dict[int, int] = dict(zip(self._expressions, self._formulas(values), strict=True))
        return lambda number: known.get(number, number)
