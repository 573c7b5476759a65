"""Expressions compute what ints do, and every answer that they give holds wherever their guards do."""

import itertools
import operator
import random

import numpy as np
import pytest

from armnn_py.graph.symbols import Formulas, Scope, at_most, equal, long_division, maximum, minimum, substituted

VALUES = list(itertools.product([0, 1, 2, 3, 7, 8, 31], repeat=2))


def symbols(n=5, m=12):
    scope = Scope()
    return scope, scope.symbol("n", n), scope.symbol("m", m)


def formula(rng, depth=3):
    """A function of two numbers or two expressions."""
    if not depth or rng.random() < 0.15:
        constant = rng.randint(-3, 9)
        return rng.choice([lambda n, m: n, lambda n, m: m, lambda n, m: constant])
    a, b, divisor = formula(rng, depth - 1), formula(rng, depth - 1), rng.choice([2, 3, 4, 6, -2])
    plain = [operator.add, operator.sub, operator.mul, minimum, maximum]
    dividing = [lambda x, _: x // divisor, lambda x, _: x % divisor, lambda x, y: x // (y * y + 1)]
    operation = rng.choice(plain + dividing)
    return lambda n, m: operation(a(n, m), b(n, m))


@pytest.mark.parametrize("seed", range(2))
def test_arithmetic_and_guards_agree_with_ints(seed):
    rng = random.Random(seed)
    for _ in range(150):
        scope, n, m = symbols(*rng.choice(VALUES))
        f, g = formula(rng), formula(rng)
        a, b = f(n, m), g(n, m)
        ask = rng.choice([operator.lt, operator.le, operator.gt, operator.ge, equal, lambda x, y: bool(x - y)])
        answer, proved = ask(a, b), at_most(a, b)
        evaluate = Formulas([a, b, *scope.guards])
        assert min(evaluate(scope.examples)[2:], default=0) >= 0
        for values in VALUES:
            x, y, *guards = evaluate(values)
            if min(guards, default=0) >= 0:
                assert (x, y) == (f(*values), g(*values)) == (substituted(a, values), substituted(b, values))
                assert ask(x, y) == answer
                assert x <= y or not proved


def test_equal_formulas_are_one_object_and_constants_are_ints():
    scope, n, m = symbols()
    assert (n + 1) * (m - 1) - n * m == m - n - 1
    assert ((n + 1) // 2 + 1) // 2 == (n + 3) // 4
    assert (6 * n * m + 12 * m) // (2 * n + 4) == 3 * m
    assert type(n - n) is type(4 * n % 2) is int
    assert np.int64(3) * n == n * np.int32(3) == 3 * n
    assert long_division(64 * n * m + 64 * m + 5, 64 * n) == (m, 64 * m + 5)
    assert not scope.guards


def test_what_can_be_proved_needs_no_guard():
    scope, n, m = symbols()
    assert n * m >= 0
    assert 2 * ((n - 1) // 2) + 2 < n + 2
    assert minimum(n, m) * 3 <= 3 * maximum(n, 9)
    assert minimum(n, 2**31 - 1) is n
    assert n != 1
    assert not scope.guards


def test_using_one_as_a_number_fixes_it():
    scope, n, _ = symbols()
    assert len(range(n + 1)) == 6
    assert [min(Formulas(scope.guards)((each, 0))) >= 0 for each in (4, 5, 6)] == [False, True, False]


def test_they_print_as_formulas():
    _, n, m = symbols()
    assert str(2 * n * m - (n + 1) // 2 + maximum(m - 3, 0) - 4) == "2*n*m + max(m - 3, 0) - ((n + 1) // 2) - 4"
