"""The suites in ../shared through .armnn files, and published models on the real Arm NN."""

import json
from itertools import product

import numpy as np
import pytest

import armnn_py as ann
from tests.support.conformance import conform
from tests.support.graphs import run_reference
from tests.support.needs import shared
from tests.support.real_armnn import run_on_arm_nn

TINY_INT8 = ["mlperf_anomaly_int8", "mlperf_kws_int8", "mlperf_resnet8_int8", "mlperf_vww_int8"]
CLASSIFIERS = [
    "mobilenet_v1_0.25_224_float",
    "mobilenet_v1_0.25_224_uint8",
    "mobilenet_v2_1.0_224_int8",
    "mobilenet_v2_1.0_224_uint8",
]


@pytest.mark.parametrize("arguments", ["armnn", "armnn --backend CpuAcc"])
def test_arm_nns_own_files_run(arguments):
    conform(*arguments.split())


@pytest.mark.parametrize("suite", ["armnn", "tflite", "models"])
def test_the_suite_passes_after_saving_and_loading(suite):
    conform(suite, "--via", "armnn")


def published(name):
    """The network, its inputs, its expected outputs, and a check of results against those."""
    folder = shared("conformance/models")
    (entry,) = (each for each in json.loads((folder / "index.json").read_text()) if each["name"] == name)
    data = np.load(folder / entry["data"])
    expected = [data[f"out{index}"] for index in range(len(entry["atol"]))]

    def check(results):
        for got, want, atol, rtol in zip(results, expected, entry["atol"], entry["rtol"], strict=True):
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol)

    return ann.load(folder / entry["model"]), [data["in0"]], expected, check


@pytest.mark.parametrize(
    "name", [*TINY_INT8, "mlperf_kws_hybrid", "mlperf_resnet8_float", *CLASSIFIERS, "ssd_mobilenet_v1_uint8"]
)
@pytest.mark.filterwarnings("ignore:.*needs to know the whole shape")  # A strict file keeps its unknown batch.
def test_the_model_needs_no_extension(name):
    network, inputs, _, check = published(name)
    check(run_reference(ann.load(ann.serialize(network, strict=True)), *inputs))


# Arm NN's CpuRef is slow, so only one release runs the large classifiers.
@pytest.mark.parametrize(
    ("release", "name"),
    [*product(["20.08"], TINY_INT8 + CLASSIFIERS), *product(["23.08"], [*TINY_INT8, "mlperf_kws_hybrid"])],
)
def test_the_real_arm_nn_runs_the_model(release, name):
    network, inputs, expected, check = published(name)
    check(run_on_arm_nn(ann.serialize(network, release=release), inputs, expected, release))
