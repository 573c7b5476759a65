"""Which of a call's numbers are symbols, and how the others follow from those."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from armnn_py.graph.symbols import LARGEST_SYMBOL, Expression, Scope, atom_of, bounds, is_symbolic, substituted

Shapes: TypeAlias = Sequence[Sequence[int]]


class Reading(NamedTuple):
    """A symbol's value is the call's number at `place`, over `unit`."""

    name: str
    place: int
    unit: int = 1


class Signature:
    """A formula for each number of a call. The call for which it is made gives the symbols their examples."""

    def __init__(self, shapes: Shapes) -> None:
        self._given = shapes
        self.ranks = tuple(map(len, shapes))
        self.examples = list(chain.from_iterable(shapes))
        self.formulas = list(self.examples)
        self.scope = Scope()
        self.readings: list[Reading] = []
        """For each symbol."""

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        formulas = iter(self.formulas)
        return [tuple(islice(formulas, rank)) for rank in self.ranks]

    def open(self, tensor: int, axis: int, name: str) -> None:
        """Makes an extent a symbol. It is taken for an earlier one that has the same name and the same example."""
        place = self._place(tensor, axis)
        # Among the elements of a shape, -1 is a code.
        if (number := self.examples[place]) == -1 or abs(number) > LARGEST_SYMBOL:
            return
        earlier = {each.name: each.place for each in self.readings}
        while name in earlier and self.examples[earlier[name]] != number:
            name += "'"
        if name in earlier:
            self.formulas[place] = self.formulas[earlier[name]]
        else:
            sign = -1 if number < 0 else 1
            self.formulas[place] = sign * self._symbol(Reading(name, place, sign))

    def derive(self, tensor: int, axis: int, formula: int) -> None:
        self.formulas[self._place(tensor, axis)] = formula

    def _place(self, tensor: int, axis: int) -> int:
        return sum(self.ranks[:tensor]) + axis

    def _symbol(self, reading: Reading) -> int:
        self.readings.append(reading)
        return self.scope.symbol(reading.name, self.examples[reading.place] // reading.unit)

    def solved(self) -> Signature | None:
        """One with fewer or coarser symbols, in which equalities that this one has assumed hold by themselves."""
        symbols = self.scope.symbols
        values = list(symbols)
        for equality in list(self.scope.equalities):
            if (found := _solution(substituted(equality, values))) is not None:
                step = [found[1] if each is found[0] else each for each in symbols]
                values = [substituted(each, step) for each in values]
        if values != symbols:
            return self._with(values, [1 if a is b else 0 for a, b in zip(values, symbols, strict=True)])
        return self._coarser()

    def _coarser(self) -> Signature | None:
        """A network that halves a picture five times and adds the levels up again takes 32 * k rows."""
        symbols = self.scope.symbols
        for equality in self.scope.equalities:
            units = [1] * len(symbols)
            # The coarsest units serve the other equalities too.
            for symbol, divisor in chain.from_iterable(map(_divisors, self.scope.equalities)):
                if symbol.example % (unit := math.lcm(units[at := symbols.index(symbol)], divisor)) == 0:
                    units[at] = unit
            values = [symbol * unit for symbol, unit in zip(symbols, units, strict=True)]
            if max(units) > 1 and substituted(equality, values) == 0:
                return self._with(values, units)
        return None

    def _with(self, values: Sequence[int], units: Sequence[int]) -> Signature:
        """Replaces each symbol by its value, in which a symbol now counts its units. Those of unit 0 go."""
        new = Signature(self._given)
        symbols = [
            unit and new._symbol(reading._replace(unit=reading.unit * unit))
            for reading, unit in zip(self.readings, units, strict=True)
        ]
        values = [substituted(each, symbols) for each in values]
        new.formulas = [substituted(each, values) for each in self.formulas]
        return new


def _symbols(value: int) -> Iterator[Expression]:
    """Once for each time that one occurs."""
    for atom in _atoms(value):
        if operands := _operands(atom):
            yield from chain.from_iterable(map(_symbols, operands))
        else:
            yield atom


def _atoms(value: int) -> list[Expression]:
    if not is_symbolic(value):
        return []
    atoms = (value.scope.polynomial({(number,): 1}) for monomial in value.terms for number in monomial)
    return list(filter(is_symbolic, atoms))


def _operands(value: int) -> tuple[int, ...]:
    atom = atom_of(value)
    return atom.operands if atom else ()


def _divisors(value: int, outer: int = 1) -> Iterator[tuple[Expression, int]]:
    """Each symbol in it, with the number by which it is divided there."""
    for each in _atoms(value):
        if (atom := atom_of(each)) and atom.operands:
            a, b = atom.operands
            yield from _divisors(a, outer * b if atom.name == "//" and not is_symbolic(b) else outer)
            yield from _divisors(b, outer)
        else:
            yield each, outer


def _solution(zero: int) -> tuple[Expression, int] | None:
    """A symbol, and what it has to be. A sum is better than a difference, which could be negative."""
    if not is_symbolic(zero):
        return None
    zero //= math.gcd(*zero.terms.values())
    occurring = list(_symbols(zero))
    if len(occurring) == 1:
        # Such as (height + 15) // 48 == 1, which leaves the symbol too little room to be worth having.
        return occurring[0], occurring[0].example
    solutions = [
        (symbol, value)
        for symbol in occurring
        if occurring.count(symbol) == 1
        for value in (symbol - zero, symbol + zero)
        if symbol not in _symbols(value)
    ]
    return max(solutions, key=lambda each: (bounds(each[1])[0] >= 0, next(iter(each[0].terms))), default=None)
