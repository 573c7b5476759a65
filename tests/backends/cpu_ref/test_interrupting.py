"""Python hears of Ctrl-C only between NumPy's calls, so a large product is several."""

import numpy as np
import pytest

from armnn_py import layers
from armnn_py.backends.cpu_ref import convolution
from tests.support.graphs import assert_close, info, one_layer, random_inputs, run_reference


@pytest.mark.parametrize(
    ("descriptor", "shapes"),
    [
        (layers.Convolution2d(), [(2, 5, 7, 6), (4, 1, 1, 6)]),
        (layers.FullyConnected(), [(70, 6), (4, 6)]),
        (layers.BatchMatMul(transpose_a=True), [(1, 3, 70), (2, 3, 4)]),
    ],
)
def test_a_large_product_is_many_short_calls(descriptor, shapes, monkeypatch):
    network = one_layer(descriptor, *map(info, shapes))
    inputs = random_inputs(network)
    expected, matmul, rows = run_reference(network, *inputs), np.matmul, []
    monkeypatch.setattr(convolution, "_LONGEST_CALL", 24 * 20)
    monkeypatch.setattr(np, "matmul", lambda a, b, out: (rows.append(a.shape[-2]), matmul(a, b, out=out)))
    assert_close(run_reference(network, *inputs), expected)
    assert rows == [20, 20, 20, 10]
