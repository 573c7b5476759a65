import math

import numpy as np
import pytest

from armnn_py.backends.cpu_ref import elementwise


@pytest.mark.parametrize("function", [math.erf, math.erfc])
@pytest.mark.parametrize("worth_compiling", [0, 2**20])
def test_the_error_function_has_the_same_bits_compiled_or_not(monkeypatch, function, worth_compiling):
    monkeypatch.setattr(elementwise, "_WORTH_COMPILING", worth_compiling)
    x = np.linspace(-7, 7, 60, dtype=np.float32).reshape(6, 10).T
    expected = np.vectorize(function)(x).astype(np.float32)
    assert np.array_equal(elementwise._error_function(x, complement=function is math.erfc), expected)
