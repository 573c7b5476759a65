"""Long sums keep their last digits. Their terms are all positive and much alike, so that rounding errors add up."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.lowering.expressions import F32, I32, Op, load, total
from armnn_py.backends.lowering.kernels import Reduce, Store
from armnn_py.backends.lowering.summation import blocks_of
from armnn_py.backends.lowering.views import View
from armnn_py.layers import PoolingFunction, ReduceOperation
from tests.support.accelerated import DEVICES, run_on
from tests.support.graphs import assert_matches_reference, info, one_layer, run_reference

SUM, MEAN = layers.Reduce(ReduceOperation.SUM), layers.Reduce(ReduceOperation.MEAN)


def alike(*shape):
    return np.random.default_rng(0).choice(np.float32([0.7, 0.71]), shape)


def long_sums():
    """One network, since GpuAcc takes a second to build each. Most lengths leave a last block that is shorter."""
    network, inputs = ann.INetwork(), []

    def add(name, descriptor, shape, *others):
        inputs.append(alike(*shape))
        network.add_output(network.add(descriptor, network.add_input(info(shape)), *others, name=name))

    add("row", SUM, (2, 400_009), [1])
    add("columns", MEAN, (70_001, 9), [0])
    add("lines", SUM, (3001, 2, 67), [0, 2])
    add("pool", layers.Pooling2d(PoolingFunction.AVERAGE, (301, 299)), (1, 302, 300, 8))
    add("softmax", layers.Softmax(axis=0), (70_001, 8))
    add("l2", layers.L2Normalization(axis=0), (70_001, 8))
    add("dense", layers.FullyConnected(), (3, 70_001), alike(17, 70_001))
    add("dot", layers.FullyConnected(), (1, 400_009), alike(1, 400_009))
    add("convolution", layers.Convolution2d(), (1, 32, 32, 71), alike(8, 31, 31, 71))
    add("depthwise", layers.DepthwiseConvolution2d(), (1, 20_001, 3, 8), alike(1, 20_000, 3, 8))
    return network, inputs


@pytest.mark.parametrize("device", DEVICES)
def test_long_sums_keep_their_digits(device, monkeypatch, tmp_path):
    network, inputs = long_sums()
    results, expected = run_on(device, network, inputs, monkeypatch, tmp_path), run_reference(network, *inputs)
    for output, got, want in zip(network.outputs, results, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, err_msg=output.inputs[0].producer.layer.name)


@pytest.mark.parametrize("device", DEVICES)
def test_a_large_bias_does_not_swallow_small_products(device, monkeypatch, tmp_path):
    network, bias = ann.INetwork(), np.full(16, 10_000, np.float32)
    x = network.add_input(info((1, 8, 8, 16)))
    for layer, filters in ((layers.Convolution2d(), 16), (layers.DepthwiseConvolution2d(), 1)):
        network.add_output(network.add(layer, x, np.full((filters, 7, 7, 16), 0.01, np.float32), bias))
    dense, depthwise = run_on(device, network, [np.full((1, 8, 8, 16), 0.01, np.float32)], monkeypatch, tmp_path)
    np.testing.assert_array_equal(dense, np.float32(10_000 + 49 * 16 * 1e-4))
    np.testing.assert_array_equal(depthwise, np.float32(10_000 + 49 * 1e-4))


@pytest.mark.parametrize(("shape", "axes"), [((1, 512, 512, 8), (1, 2)), ((1, 2, 1024, 1024), (2, 3))])
def test_a_large_picture_of_low_contrast_is_normalized(shape, axes):
    network = one_layer(layers.LayerNormalization(axes=axes), info(shape))
    assert_matches_reference(network, inputs=[alike(*shape)], tolerance=2e-4)


@pytest.mark.parametrize(("backend", "exact"), [("CpuRef", False), ("CpuAcc", False), ("CpuAcc", True)])
@pytest.mark.parametrize(("dtype", "side", "stored"), [("uint8", 3000, 255), ("int16", 500, -30_001)])
def test_the_mean_of_integers_whose_sum_passes_32_bits(backend, exact, dtype, side, stored):
    picture = info((1, side, side, 1), dtype, 1 / 255)
    for layer in ((MEAN, picture, [1, 2]), (layers.Pooling2d(PoolingFunction.AVERAGE, (side, side)), picture)):
        model = ann.compile(one_layer(*layer), [backend], exact=exact)
        assert model(np.full(picture.shape, stored, dtype))[0].item() == stored


@pytest.mark.parametrize(("backend", "exact"), [("CpuRef", False), ("CpuAcc", False), ("CpuAcc", True)])
def test_a_quantized_convolution_whose_sums_pass_32_bits(backend, exact):
    depth, levels = 400_000, np.int8([127, -127, 90, -50, 3])
    filters = np.repeat(levels, depth).reshape(-1, 1, 1, depth)
    x, weights = info((1, 1, 1, depth), "int8", 1), (filters, info(filters.shape, "int8", 1))
    network = one_layer(layers.Convolution2d(), x, weights, output=info(None, "int8", 127 * depth))
    (got,) = ann.compile(network, [backend], exact=exact)(np.full(x.shape, 127, np.int8))
    np.testing.assert_array_equal(got.ravel(), levels)


def test_a_running_sum_keeps_its_digits():
    x = alike(200_000)
    (sums,) = run_reference(one_layer(layers.CumSum(), info(x.shape), 0), x)
    np.testing.assert_allclose(sums[-1], math.fsum(x.tolist()), rtol=1e-7)


def test_many_updates_of_one_element_keep_their_digits():
    x, places = alike(200_000), np.zeros((200_000, 1), np.int32)
    network = one_layer(layers.ScatterNd(layers.ScatterFunction.ADD), np.zeros(1, np.float32), places, info(x.shape))
    np.testing.assert_allclose(run_reference(network, x)[0], math.fsum(x.tolist()), rtol=1e-7)


def summing(dtype):
    return Reduce((Store(View.temporary(dtype, ()), total(dtype)),), Op.ADD, load(View.temporary(dtype, (2,))))


def test_short_sums_and_sums_of_integers_have_no_blocks():
    assert blocks_of(summing(F32), [7, 7]) == ((), ())
    assert blocks_of(summing(I32), [10**6]) == ((),)


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=3), st.integers(1, 9))
def test_no_total_takes_in_many_terms(rounds, terms):
    for count, sizes in zip(rounds[::-1], blocks_of(summing(F32), rounds, terms)[::-1], strict=True):
        inner = 1
        for size in reversed(sizes):
            assert size % inner == 0
            assert terms * size // inner <= 128
            terms, inner = 1, size
        terms *= -(-count // inner)
    assert terms <= 128
