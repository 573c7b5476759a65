"""The nonlinear functions of TFLite's integer LSTMs, to the bit.

They are gemmlowp's fixed-point approximations, whose errors a recurrence would otherwise amplify. A 16-bit function
is given as a table of all its results, with 15 fractional bits, indexed by the argument's bits read as unsigned.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache

import numpy as np

from armnn_py.backends.rescaling import doubling_high_product, rounding_shift
from armnn_py.graph import Array, DataType

ONE = 2**15 - 1
"""As near to 1 as 15 fractional bits come."""


def product16(a: Array, b: Array | int) -> Array:
    """The product with a number of 15 fractional bits, ties up."""
    return np.asarray(np.right_shift(a * b + 2**14, 15))


def saturate16(values: Array) -> Array:
    return np.asarray(np.clip(values, *DataType.INT16.limits))


def look_up(table: Array, arguments: Array) -> Array:
    return np.asarray(table[arguments & 0xFFFF], np.int64)


@cache
def sigmoid_table() -> Array:
    """For arguments with 3 integer bits."""
    x = _arguments()
    positive = saturate16(2 * _two_over_one_plus(_exp_of_negative(-np.abs(x), integer_bits=3)))
    return _table(np.select([x > 0, x < 0], [positive, ONE - positive], 2**14))


@cache
def tanh_table(integer_bits: int = 3) -> Array:
    x = _arguments()
    # tanh|x| = 2 / (1 + exp(-2|x|)) - 1, and reading the bits with one more integer bit doubles x.
    magnitude = saturate16(4 * (_two_over_one_plus(_exp_of_negative(-np.abs(x), integer_bits + 1)) - 2**13))
    return _table(np.sign(x) * magnitude)


@lru_cache(maxsize=256)
def inverse_square_root(value: int) -> tuple[int, int]:
    """A multiplier with 31 fractional bits and a right shift, which together divide by the root of `value`."""
    if value <= 1:
        return 2**31 - 1, 0
    # Powers of four bring the value between 2**27 and 2**29, where five Newton steps from 1 converge.
    pairs = (29 - value.bit_length()) // 2
    half = rounding_shift(np.asarray((value << 2 * pairs if pairs >= 0 else value >> -2 * pairs) >> 1), 1)
    x = np.asarray(2**28)
    for _ in range(5):
        cube = np.minimum(doubling_high_product(doubling_high_product(x, x), x) << 6, 2**31 - 1)
        x = (doubling_high_product(x, 3 * 2**27) - doubling_high_product(half, cube)) << 3
    multiplier, shift = int(doubling_high_product(x, round(math.sqrt(0.5) * 2**31))), 11 - pairs
    return multiplier << max(-shift, 0), max(shift, 0)


def _arguments() -> Array:
    return np.arange(2**16, dtype=np.uint16).view(np.int16).astype(np.int64)


def _table(values: Array) -> Array:
    table = values.astype(np.int16)
    table.flags.writeable = False
    return table


def _fraction(real: float) -> int:
    return round(real * 2**15)


def _exp_of_negative(x: Array, integer_bits: int) -> Array:
    """A Taylor series about -1/8 covers the last quarter; each higher bit of -x multiplies by a constant."""
    unit = 2 ** (15 - integer_bits)
    last_quarter = x % (unit // 4) - unit // 4
    offset = (last_quarter << integer_bits) + _fraction(1 / 8)
    square = product16(offset, offset)
    cubic_and_quartic = product16(square, offset) + rounding_shift(product16(square, square), 2)
    series = offset + rounding_shift(product16(cubic_and_quartic, _fraction(1 / 3)) + square, 1)
    centre = _fraction(math.exp(-1 / 8))
    result = saturate16(centre + product16(series, centre))
    for power in (2.0**exponent for exponent in range(-2, min(integer_bits, 5))):
        result = np.where(
            (last_quarter - x) & int(unit * power), product16(result, _fraction(math.exp(-power))), result
        )
    return np.select([x == 0, x < -32 * unit], [ONE, 0], result)


def _two_over_one_plus(x: Array) -> Array:
    """Three Newton steps. x lies between 0 and 1; the result has 2 integer bits."""
    half_denominator = (x + ONE + 1) // 2
    estimate = _fraction(48 / 17 / 4) + product16(half_denominator, _fraction(-32 / 17 / 4))
    for _ in range(3):
        estimate = estimate + saturate16(4 * product16(estimate, 2**13 - product16(half_denominator, estimate)))
    return np.asarray(estimate)
