"""Float arithmetic on extents, such as floor(n * 0.5), for as long as its rounding cannot change a whole number."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from armnn_py.graph import DataType
from armnn_py.graph.symbols import example, is_symbolic, maximum, minimum, terms_of
from armnn_py.layers import BinaryOperation, UnaryOperation

_PLAINEST_DENOMINATOR = 1000


class NoFormulaError(Exception):
    """Only a run can tell the value."""


@dataclass(frozen=True)
class Ratio:
    """A float, as a quotient with a positive denominator."""

    numerator: int
    denominator: int = 1
    is_exact: bool = True
    """Otherwise the float is only near the quotient. It is on the same side of every whole number, or on it."""

    @classmethod
    def of(cls, number: float) -> Ratio:
        if not math.isfinite(number):
            raise NoFormulaError
        return cls(*float(number).as_integer_ratio())

    @property
    def is_whole(self) -> bool:
        return self.denominator == 1

    def stored_as(self, dtype: DataType) -> Ratio:
        """In lowest terms, if that type has the digits for it."""
        common = math.gcd(*terms_of(self.numerator).values(), *terms_of(self.denominator).values())
        numerator, denominator = self.numerator // common, self.denominator // common
        is_binary = not is_symbolic(denominator) and denominator.bit_count() == 1
        is_exact = denominator == 1 or (self.is_exact and is_binary)
        # The errors of a few roundings together have to stay below one part in the denominator.
        most = 2 ** (np.finfo(dtype.numpy).nmant + (1 if is_exact else -3))
        if not (-most <= numerator <= most and denominator <= most):
            raise NoFormulaError
        return Ratio(numerator, denominator, is_exact)

    def transformed(self, operation: UnaryOperation) -> Ratio:
        if operation is UnaryOperation.NEG:
            return replace(self, numerator=-self.numerator)
        if operation is UnaryOperation.FLOOR:
            return Ratio(self.numerator // self.denominator)
        if operation is UnaryOperation.CEIL:
            return Ratio(-(-self.numerator // self.denominator))
        raise NoFormulaError

    def combined(self, operation: BinaryOperation, other: Ratio, dtype: DataType) -> Ratio:
        if operation is BinaryOperation.SUB:
            return self.combined(BinaryOperation.ADD, other.transformed(UnaryOperation.NEG), dtype)
        is_exact = self.is_exact and other.is_exact
        (a, b), (c, d) = (self.numerator, self.denominator), (other.numerator, other.denominator)
        if operation is BinaryOperation.ADD and (is_exact or self.is_whole or other.is_whole):
            result = Ratio(a * d + c * b, b * d, is_exact)
        elif operation is BinaryOperation.MUL and is_exact:
            x, y = (self._as_meant(dtype), other) if other.is_whole else (self, other._as_meant(dtype))
            if not (x.is_exact or y.is_whole) or not (y.is_exact or x.is_whole):
                raise NoFormulaError
            result = Ratio(x.numerator * y.numerator, x.denominator * y.denominator, x.is_exact and y.is_exact)
        elif operation is BinaryOperation.DIV and is_exact and example(c) > 0 and c > 0:
            result = Ratio(a * d, b * c)
        elif operation in (BinaryOperation.MAXIMUM, BinaryOperation.MINIMUM) and is_exact:
            result = Ratio((maximum if operation is BinaryOperation.MAXIMUM else minimum)(a * d, c * b), b * d)
        else:
            raise NoFormulaError
        return result.stored_as(dtype)

    def _as_meant(self, dtype: DataType) -> Ratio:
        """7/10 for 0.7, if the float is so near it that a product that should be whole rounds to that."""
        if is_symbolic(self.numerator):
            return self
        stored = Fraction(self.numerator, self.denominator)
        meant = stored.limit_denominator(_PLAINEST_DENOMINATOR)
        is_near = 0 < abs(meant - stored) * 2 ** (np.finfo(dtype.numpy).nmant + 2) < abs(meant)
        return Ratio(meant.numerator, meant.denominator, is_exact=False) if is_near else self
