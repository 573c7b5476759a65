"""The compilations of one network, each of which serves all the calls that pass its guards."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from armnn_py.errors import LimitError
from armnn_py.forking import lock
from armnn_py.graph.limits import check_limit, limits
from armnn_py.graph.symbols import LARGEST_SYMBOL, Formulas, Values, bounds, terms_of
from armnn_py.optimizer import OptimizedNetwork
from armnn_py.optimizer.footprint import Demand
from armnn_py.optimizer.open_network import OpenNetwork
from armnn_py.optimizer.signature import Shapes, Signature
from armnn_py.runtime.control_flow import Run

T = TypeVar("T")


class SymbolWarning(RuntimeWarning):
    """A network compiled for its shapes as numbers, but not as symbols. The results are right, but new shapes cost."""


class Variant:
    def __init__(self, signature: Signature, optimized: OptimizedNetwork, run: Run) -> None:
        """Backends add guards while they build, so that comes first."""
        self.signature, self.optimized, self.run = signature, optimized, run
        self.last_used = 0
        self._numbers = Formulas(signature.formulas)
        self._guards = Formulas(_largest(signature.scope.guards, lambda guard: -guard))
        self._demands = list(_highest(optimized.demands))
        self._amounts = Formulas(demand.amount for demand in self._demands)

    def extents_for(self, ranks: tuple[int, ...], numbers: list[int]) -> Values | None:
        """The symbols' values, if the variant serves a call with these numbers."""
        if ranks != self.signature.ranks:
            return None
        values = tuple([numbers[place] // unit for _, place, unit in self.signature.readings])
        if values and not 0 <= min(values) <= max(values) <= LARGEST_SYMBOL:
            return None
        if self._numbers(values) != numbers or min(self._guards(values), default=0) < 0:
            return None
        for (limit, _, subject), amount in zip(self._demands, self._amounts(values), strict=True):
            if amount > getattr(limits, limit):
                check_limit(limit, amount, subject)
        return values


def _largest(items: Iterable[T], amount: Callable[[T], int]) -> list[T]:
    """Of those whose amounts differ only by a constant, the largest."""
    found = {}
    for item in sorted(items, key=lambda item: terms_of(amount(item)).get((), 0)):
        found[frozenset(term for term in terms_of(amount(item)).items() if term[0])] = item
    return list(found.values())


def _highest(demands: list[Demand]) -> Iterator[Demand]:
    """Those that no other one covers. They are sums of products of extents, none of which is negative."""
    kept: list[Demand] = []
    for demand in sorted(demands, key=lambda each: -sum(terms_of(each.amount).values())):
        if not any(each.limit == demand.limit and _covers(each.amount, demand.amount) for each in kept):
            kept.append(demand)
            yield demand


def _covers(a: int, b: int) -> bool:
    return bounds(a - b)[0] >= 0


class Variants:
    def __init__(self, network: OpenNetwork, build: Callable[[OptimizedNetwork], Run], most: int) -> None:
        self._network, self._build, self._most = network, build, most
        self._compiling = lock()
        self._clock = itertools.count(1)
        self.kept: tuple[Variant, ...] = ()
        """Those with the fewest symbols first, since they have the best code. Replaced, never changed."""

    def find(self, shapes: Shapes) -> tuple[Variant, Values] | None:
        ranks, numbers = tuple(map(len, shapes)), list(itertools.chain.from_iterable(shapes))
        for variant in self.kept:
            if (extents := variant.extents_for(ranks, numbers)) is not None:
                return variant, extents
        return None

    def use(self, variant: Variant) -> None:
        variant.last_used = next(self._clock)

    def find_or_compile(self, shapes: Shapes) -> tuple[Variant, Values]:
        if found := self.find(shapes):
            return found
        with self._compiling:
            if found := self.find(shapes):
                return found
            variant = self._compile(shapes)
            self.use(variant)
            recent = sorted([variant, *self.kept], key=lambda each: -each.last_used)[: self._most]
            self.kept = tuple(sorted(recent, key=lambda each: len(each.signature.readings)))
            return variant, variant.signature.scope.examples

    def _compile(self, shapes: Shapes) -> Variant:
        signature = self._network.signature_for(shapes)
        try:
            return self._variant(signature)
        except Exception as error:
            if not signature.readings or isinstance(error, LimitError | Warning):
                raise
            complaint = f"{type(error).__name__}: {error}; compiling for each set of shapes by itself"
        # Shapes that do not fit fail here too, and the message then has their numbers.
        variant = self._variant(Signature(shapes))
        warnings.warn(complaint, SymbolWarning, stacklevel=1)
        return variant

    def _variant(self, signature: Signature) -> Variant:
        signature, optimized = self._network.optimized_for(signature)
        return Variant(signature, optimized, self._build(optimized))
