"""The lowerings that compute the same result another way."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.cpu_acc.store import ConstantStore
from armnn_py.backends.lowering import Program
from armnn_py.backends.lowering.kernels import Dot
from tests.support.graphs import assert_matches_reference, info, one_layer, random_array, run_reference

rng = np.random.default_rng(0)


def multiplications(model):
    (stage,) = model.optimized.stages
    kernels = [kernel for kernel in Program.of(stage.subgraph).kernels if kernel.terms]
    return sum(np.prod(kernel.shape + kernel.over) for kernel in kernels), {type(kernel) for kernel in kernels}


@pytest.mark.parametrize(("density", "sparse"), [(0.05, True), (0.6, False)])
@pytest.mark.parametrize("descriptor", [layers.Convolution2d(), layers.FullyConnected()])
def test_zeros_are_skipped_where_there_are_enough(descriptor, density, sparse):
    weights = (rng.standard_normal((130, 150)) * (rng.random((130, 150)) < density)).astype(np.float32)
    weights[7] = 0
    shaped = weights[:, None, None] if isinstance(descriptor, layers.Convolution2d) else weights
    model = assert_matches_reference(one_layer(descriptor, info((1, 6, 10, 150)), shaped, np.ones(130, np.float32)))
    count, kinds = multiplications(model)
    assert (Dot not in kinds and count < 0.1 * 60 * weights.size) == sparse


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_sparse_product_spoils_no_more_than_a_dense_one(value):
    weights = (rng.standard_normal((130, 150)) * (rng.random((130, 150)) < 0.05)).astype(np.float32)
    network, x = one_layer(layers.FullyConnected(), info((60, 150)), weights), random_array(info((60, 150)), rng)
    x[17, 0] = value
    model = ann.compile(network, ["CpuAcc"])
    (got,), (want,) = model(x), run_reference(network, x)
    reached = (np.arange(60) != 17)[:, None] | (weights[:, 0] != 0)
    assert Dot not in multiplications(model)[1]
    np.testing.assert_allclose(got[reached], want[reached], atol=1e-5)


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("spoiled", ["pixel", "weight"])
def test_a_transposed_convolution_keeps_what_is_not_finite_in_its_place(spoiled, value):
    x, weights = random_array(info((1, 5, 6, 7)), rng), random_array(info((9, 5, 3, 7)), rng)
    (x if spoiled == "pixel" else weights)[0, 2, 0, 3] = value
    network = one_layer(layers.TransposeConvolution2d(stride=(2, 2)), info(x.shape), weights)
    model = ann.compile(network, ["CpuAcc", "CpuRef"])
    assert [row.backend for row in model.placement] == ["CpuAcc" if spoiled == "pixel" else "CpuRef"]
    np.testing.assert_allclose(model(x)[0], run_reference(network, x)[0], atol=1e-5)


@pytest.mark.parametrize(("shape", "k", "axis"), [((1,), 1, 0), ((3, 700), 37, 1), ((9, 4), 9, 0), ((2, 130), 1, -1)])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_keeps_ties_in_order(shape, k, axis, largest):
    values = rng.integers(-9, 9, shape).astype(np.float32)
    values.flat[::5] *= -0.0
    network = one_layer(layers.TopK(axis, largest), info(shape), k)
    assert_matches_reference(network, inputs=[values], steps=0)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("rows", [49, 50, 51, 52, 53, 100, 197])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_the_last_rows_of_a_large_product(dtype, rows, threads):
    scale = None if dtype == "float32" else 0.01
    typed, result = info((250, 301), dtype, scale), info(None, dtype, scale and 0.3)
    bias = rng.integers(-99, 99, 250).astype(np.int32 if scale else np.float32)
    operands = info((rows, 301), dtype, scale), (random_array(typed, rng), typed), bias
    assert_matches_reference(one_layer(layers.FullyConnected(), *operands, output=result), threads=threads)


def test_an_index_out_of_range_is_an_error_that_names_the_layer():
    model = ann.compile(one_layer(layers.Gather(), np.eye(5, dtype=np.float32), info((3,), "int64")), ["CpuAcc"])
    with pytest.raises(ann.ExecutionError, match=r"Gather layer 'layer'.*out of bounds"):
        model(np.array([0, 2**40, 1]))
    np.testing.assert_array_equal(model(np.array([0, -1, 2]))[0], np.eye(5)[[0, 4, 2]])


def test_large_dynamic_range_weights_multiply_as_integers():
    weights = (
        rng.integers(-127, 127, (129, 1025)).astype(np.int8),
        info((129, 1025), "int8", rng.random(129) + 1, axis=0),
    )
    network = one_layer(layers.FullyConnected(), info((4, 1025)), weights, np.ones(129, np.float32))
    rows = (rng.standard_normal((4, 1025)) * np.array([[1e-3], [0], [1e6], [1]])).astype(np.float32)
    rows[3, 500] = np.nan
    model = ann.compile(network, ["CpuAcc"])
    (stage,) = model.optimized.stages
    assert [each.x.dtype for each in Program.of(stage.subgraph).kernels if isinstance(each, Dot)] == [
        ann.DataType.INT16
    ]
    for got, want in zip(model(rows)[0], run_reference(network, rows)[0], strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(np.nan_to_num(want)).max())


@pytest.mark.parametrize("target", [None, "portable"])
@pytest.mark.parametrize(("dtype", "bytes_each"), [("int4", 0.5), ("int8", 1)])
def test_weights_that_are_read_once_stay_narrow(dtype, bytes_each, target):
    typed = info((1030, 2051), dtype, 0.1 / ann.DataType(dtype).limits[1])
    x, result = info((2, 2051), "int8", 0.02, 5), info(None, "int8", 0.1)
    network = one_layer(layers.FullyConnected(), x, (random_array(typed, rng), typed), output=result)
    model = assert_matches_reference(network, steps=0, exact=True, backend_options={"CpuAcc": {"target": target}})
    (stage,) = model.optimized.stages
    unpacks = stage.backend.target.name in ("avx2", "portable")
    constants = stage.backend.image(stage.subgraph).constants(ConstantStore())
    assert constants.block.nbytes < 1.1 * (bytes_each if unpacks else 1) * typed.size
