"""GpuAcc against CpuRef. PoCL takes about a second for each program, so these are seeded samples of the kit."""

import math
import random

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.testing import CASES, Verdict, check_backend, check_case, check_network
from tests.support.conformance import conform
from tests.support.graphs import assert_close, assert_matches_reference, info, one_layer, random_inputs, run_reference
from tests.support.opencl import AS_GPU, pretend
from tests.support.random_graphs import random_network

BY_NAME = {case.name: case for case in CASES}


def assert_passes(outcome):
    assert outcome.verdict is Verdict.PASSED, str(outcome)


def test_a_sample_of_the_kit():
    report = check_backend("GpuAcc", random.Random(0).sample(CASES, 30))
    assert report.ok, str(report)
    assert len(report.having(Verdict.PASSED)) >= 22


@pytest.mark.parametrize(
    "name",
    [
        "Convolution2d-3x3-int8",
        "Convolution2d-one-filter-float32",
        "DepthwiseConvolution2d-3x3-uint8",
        "FullyConnected-one-row-float32",
        "FullyConnected-extremes-uint8",
        "BatchMatMul-transposed-b-float32",
        "BatchMatMul-vector-int8",
        "Pooling2d-average-int8",
        "Reduce-mean-image-int8",
        "Reduce-max-rows-float32",
        "Softmax-long-float32",
        "Resize-nearest-corners-float32",
        "Select-int8",
    ],
)
def test_the_kernels_for_a_gpu(name, monkeypatch):
    pretend(monkeypatch, **AS_GPU)
    assert_passes(check_case("GpuAcc", BY_NAME[name]))


@pytest.mark.parametrize(
    ("dtype", "options"), [("float32", {}), ("int8", {"exact": True}), ("int16", {}), ("float32", {"float16": True})]
)
def test_fused_random_graphs(dtype, options):
    for seed in range(2):
        network = random_network(seed, dtype, steps=4)
        inputs = random_inputs(network, seed)
        model = ann.compile(network, ["GpuAcc", "CpuRef"], **options)
        assert not any("failed to build" in row.declined.get("GpuAcc", "") for row in model.placement)
        assert "GpuAcc" in {row.backend for row in model.placement}
        assert_close(model(*inputs), run_reference(network, *inputs), tolerance=0.05 if "float16" in options else 1e-3)


def test_an_integer_result_does_not_depend_on_the_tiling(monkeypatch):
    network, inputs = BY_NAME["FullyConnected-one-row-int8"].build()
    first = ann.compile(network, ["GpuAcc"])(*inputs)
    pretend(monkeypatch, **AS_GPU)
    assert_close(ann.compile(network, ["GpuAcc"])(*inputs), first, steps=0)


def test_infinities_and_nan_survive_a_refined_division(monkeypatch):
    pretend(monkeypatch, **AS_GPU)
    values = np.array([0, -0.0, 1, -3, 1e30, math.inf, -math.inf, math.nan], np.float32)
    network = one_layer(layers.ElementwiseBinary(layers.BinaryOperation.DIV), info((8, 1)), info((8,)))
    assert_passes(check_network("GpuAcc", network, [values[:, None], values]))


def test_a_cast_to_float16_and_back_rounds():
    network = ann.INetwork()
    half = network.add(layers.Cast(ann.DataType.FLOAT16), network.add_input(info((19,))))
    network.add_output(network.add(layers.Cast(ann.DataType.FLOAT32), half))
    (x,) = random_inputs(network)
    np.testing.assert_array_equal(ann.compile(network, ["GpuAcc"])(x)[0], x.astype(np.float16))


@pytest.mark.parametrize("traits", [{}, AS_GPU], ids=["as it is", "as a GPU"])
@pytest.mark.parametrize(("rows", "depth"), [(9, 4), (9, 70), (1, 2050)])
def test_products_beyond_float16_that_cancel_are_right(rows, depth, traits, monkeypatch):
    """Only a device with cl_khr_fp16 multiplies in float16."""
    pretend(monkeypatch, **traits)
    weights = np.resize(np.float32([300, -300]), (10, depth))
    weights[:, 0] += np.arange(10)
    network = one_layer(layers.FullyConnected(), info((rows, depth)), weights)
    x = np.full((rows, depth), 255, np.float32)
    assert_matches_reference(network, "GpuAcc", [x], tolerance=1e-3, float16=True)


def test_published_models_run_wholly_on_the_device():
    conform("models", "--backend", "GpuAcc", "--min-placed", "1", "--only", "mlperf_kws_int8,mlperf_resnet8_float")
