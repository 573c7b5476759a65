"""The extents that a C program chooses for each run, and the values of them that the code serves."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import NamedTuple

from armnn_py.errors import ArgumentError, UnsupportedError
from armnn_py.export.intervals import largest
from armnn_py.graph import INetwork
from armnn_py.graph.symbols import (
    LARGEST_SYMBOL,
    Formulas,
    Scope,
    atom_of,
    bounds,
    example,
    is_symbolic,
    substituted,
    symbols_in,
)
from armnn_py.layers.control import argument_slots
from armnn_py.optimizer.signature import Signature


class Extent(NamedTuple):
    name: str
    bound: int
    axes: Sequence[tuple[int, int]]
    """The inputs that have it, by number, each with an axis."""


def bounded_extents(network: INetwork, given: Mapping[str, int]) -> list[Extent]:
    """In the order given. Converters leave most models' batch open, so that alone may go without a bound."""
    if not isinstance(given, Mapping):
        raise ArgumentError(f"bounds must be a dictionary, not {given!r}")
    axes: dict[str, list[tuple[int, int]]] = {name: [] for name in given}
    open_names: dict[str, None] = {}
    unbounded: dict[str, None] = {}
    for number, layer in enumerate(network.inputs):
        if (info := layer.output.info).shape is None:
            raise ArgumentError(f"input {layer.name!r} has no known rank: give its shape with --shape, or with shapes=")
        for axis, extent in enumerate(info.shape):
            by_place = f"{layer.name}:{axis}"
            name = by_place if by_place in given else (info.names and info.names[axis]) or by_place
            if extent is None:
                open_names[name] = None
            if name in given:
                axes[name].append((number, axis))
            elif extent is None and axis:
                unbounded[name] = None
    for name, bound in given.items():
        if not axes[name]:
            raise ArgumentError(f"there is no extent called {name!r} to bound; the open ones are {list(open_names)}")
        if isinstance(bound, bool) or not isinstance(bound, Integral) or not 1 <= int(bound) <= LARGEST_SYMBOL:
            raise ArgumentError(f"the bound of {name!r} is a whole number from 1 to {LARGEST_SYMBOL}, not {bound!r}")
    if unbounded:
        raise ArgumentError(
            f"the extents {list(unbounded)} are open, and exported code needs a size or a bound for each:"
            " use --shape or --bound NAME=NUMBER, or shapes= or bounds= in Python"
        )
    return [Extent(name, int(bound), axes[name]) for name, bound in given.items()]


def signature_at_bounds(network: INetwork, extents: Sequence[Extent]) -> Signature:
    """The bounds are the examples, so the largest call passes every guard, and is the one held against the limits."""
    shapes = [[1 if each is None else each for each in layer.output.info.shape or ()] for layer in network.inputs]
    shapes += [slot.layer.descriptor.initial.shape for slot in argument_slots(network)[len(shapes) :]]
    places = [(extent, *each) for extent in extents for each in extent.axes]
    for extent, tensor, axis in places:
        shapes[tensor][axis] = extent.bound
    signature = Signature(shapes)
    for extent, tensor, axis in places:
        signature.open(tensor, axis, extent.name)
    return signature


class Condition(NamedTuple):
    """It holds if none of the margins is negative."""

    margins: tuple[int, ...]
    words: str


class Domain:
    """The extents that an image serves. Make it after the image, since compiling adds guards.

    The compilation may have fewer or coarser symbols than there are extents, so those get symbols of their own.
    """

    def __init__(self, extents: Sequence[Extent], signature: Signature) -> None:
        self.extents, self._signature, scope = extents, signature, Scope()
        self.symbols = [
            scope.symbol(_spelling(at, each.name), each.bound, each.bound) for at, each in enumerate(extents)
        ]
        self._symbol_at = {
            sum(signature.ranks[:tensor]) + axis: symbol
            for extent, symbol in zip(extents, self.symbols, strict=True)
            for tensor, axis in extent.axes
        }
        self.readings = {
            symbol: self._symbol_at[reading.place] // reading.unit
            for symbol, reading in zip(signature.scope.symbols, signature.readings, strict=True)
        }
        """Each symbol of the compilation, as a formula in the extents."""
        self._keep_to([range(extent.bound + 1) for extent in extents])
        relations = list(dict.fromkeys(self._relations()))
        asked = [*relations, *self._guards()]
        self._keep_to([_served(symbol, self.symbols, asked) for symbol in self.symbols])
        self.conditions = [each for each in relations if not all(map(self._is_never_negative, each.margins))]
        """What is asked of extents that lie in their `ranges`."""
        self.conditions += dict.fromkeys(self._guards())
        for extent, served in zip(extents, self.ranges, strict=True):
            if len(served) == 1 < extent.bound:
                raise UnsupportedError(
                    f"the extent {extent.name!r} cannot vary: code that serves {extent.bound} serves nothing smaller."
                    " Give the input's shape in place of the bound"
                )

    def _keep_to(self, ranges: Sequence[range]) -> None:
        self.ranges = ranges
        self._box = dict(zip(self.symbols, ranges, strict=True))
        for symbol, (_, place, unit) in zip(self.readings, self._signature.readings, strict=True):
            served = self._box[self._symbol_at[place]]
            self._box[symbol] = range(served[0] // unit, served[-1] // unit + 1)

    def largest(self, value: int) -> int:
        """An upper bound for every run."""
        return largest(value, self._box)

    def formula(self, value: int) -> int:
        """An expression of the compilation, in the extents."""
        return substituted(value, list(self.readings.values()))

    def _is_never_negative(self, margin: int) -> bool:
        return bounds(margin)[0] >= 0 or self.largest(-margin) <= 0

    def _relations(self) -> Iterator[Condition]:
        units = {self._symbol_at[place]: unit for _, place, unit in self._signature.readings}
        for place, symbol in self._symbol_at.items():
            if (value := self.formula(self._signature.formulas[place])) != symbol:
                demand = f"is a multiple of {units[symbol]}" if symbol in units else f"equals {value}"
                yield Condition((symbol - value, value - symbol), f"{symbol} {demand}")

    def _guards(self) -> Iterator[Condition]:
        """Those that the ranges do not imply."""
        for guard in list(self._signature.scope.guards):
            if not self._is_never_negative(guard) and is_symbolic(margin := self.formula(guard)):
                yield Condition((margin,), _in_words(margin))


def _in_words(margin: int) -> str:
    """That it is at least 0."""
    distance = atom_of(margin + 1)
    # This is how `equal` notes that two numbers were not.
    if distance and distance.operands and distance.name == "max" and sum(distance.operands) == 0:
        return " differs from ".join(_sides(max(distance.operands, key=example)))
    return " is at least ".join(_sides(margin))


def _sides(difference: int) -> tuple[str, str]:
    """What is added, and what is taken away."""
    assert is_symbolic(difference)
    taken = difference.scope.polynomial({monomial: -by for monomial, by in difference.terms.items() if by < 0})
    return str(difference + taken), str(taken)


def _served(symbol: int, symbols: Sequence[int], conditions: Sequence[Condition]) -> range:
    """From the least value that meets the conditions on this extent alone, as its bound does."""
    margins = Formulas(each for condition in conditions for each in condition.margins if symbols_in([each]) == [symbol])
    values = range(bounds(symbol)[1] + 1)
    return values[next(value for value in values if min(margins([value] * len(symbols)), default=0) >= 0) :]


def _spelling(number: int, name: str) -> str:
    """How formulas call an extent. Only the plainest names are safe in C, and cannot be mistaken for a formula."""
    return name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else f"extents[{number}]"
