"""A model keeps its weights once, however many shapes it is called with."""

import gc
import tracemalloc

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.memory import SharedArrays
from tests.support.graphs import assert_close, info, one_layer, run_reference

rng = np.random.default_rng(0)


def dense():
    weights = rng.standard_normal((1024, 1000), np.float32)
    return one_layer(layers.BatchMatMul(), info((None, 1024)), weights), weights, [(n, 1024) for n in range(1, 10)]


def normalized_convolution():
    """Folding makes new weights for each shape, and Winograd's method yet others."""
    network, weights = ann.INetwork(), rng.standard_normal((384, 3, 3, 384), np.float32)
    x = network.add(layers.Convolution2d(), network.add_input(info((1, None, 18, 384))), weights)
    network.add_output(network.add(layers.BatchNormalization(), x, *rng.uniform(1, 2, (4, 384)).astype(np.float32)))
    return network, weights, [(1, height, 18, 384) for height in (18, 22, 26, 30)]


@pytest.mark.parametrize("build", [dense, normalized_convolution])
def test_further_shapes_add_no_copy_of_the_weights(build):
    network, weights, shapes = build()
    model = ann.compile(network, ["CpuAcc"], threads=1)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    model(inputs[0])
    tracemalloc.start()
    for x in inputs[1:]:
        model(x)
    gc.collect()
    arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    tracemalloc.stop()
    assert max(trace.size for trace in arrays.traces) < weights.nbytes
    for x in inputs:
        assert_close(model(x), run_reference(network, x), tolerance=1e-3)


def test_only_the_same_bits_are_shared():
    shared, zeros = SharedArrays(), np.zeros(10_000, np.float32)
    others = [zeros.copy(), zeros.copy()]
    others[0][1], others[1][1] = -0.0, np.nan
    arrays = [zeros, *others, zeros.view(np.int32), zeros.reshape(100, 100)]
    assert all(shared.shared(array) is array for array in arrays)
    assert all(shared.shared(array.copy()) is array for array in arrays)


def test_what_nobody_uses_is_let_go():
    shared = SharedArrays()
    shared.shared(np.ones(5))
    assert shared.find(np.ones(5), np.dtype(float)) is None
