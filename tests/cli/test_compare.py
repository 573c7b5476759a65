import numpy as np
import pytest

from armnn_py import layers
from armnn_py.backends.cpu_ref.kernel import FUNCTIONS
from armnn_py.cli.divergence import Difference
from tests.support.graphs import info
from tests.support.needs import DIGITS, shared

STEPS = ["CONV_2D:0", "CONV_2D:1", "FULLY_CONNECTED:2", "SOFTMAX:3"]


@pytest.fixture
def faulty_dense_layer(monkeypatch):
    """CpuRef's FullyConnected returns its units in reverse."""
    right = FUNCTIONS[layers.FullyConnected]

    def wrong(*arguments):
        result = right(*arguments)
        return result[:, ::-1] if isinstance(result, np.ndarray) else result.rearranged(result.value[:, ::-1])

    monkeypatch.setitem(FUNCTIONS, layers.FullyConnected, wrong)


@pytest.mark.parametrize("against", ["CpuRef", "litert"])
def test_every_layer_of_a_sound_model_agrees(cli, against):
    report = cli.json("compare", DIGITS, "--against", against)
    assert [row["layer"] for row in report["layers"]] == STEPS
    assert report["first_diverging"] is None
    assert "All 4 results agree" in cli("compare", DIGITS, "--against", against)


@pytest.mark.usefixtures("faulty_dense_layer")
@pytest.mark.parametrize("sides", [("-b", "CpuRef", "--against", "litert"), ("-b", "CpuAcc", "--against", "CpuRef")])
def test_only_the_faulty_layer_is_blamed(cli, sides):
    report = cli.json("compare", DIGITS, *sides, status=1)
    assert [row["layer"] for row in report["layers"] if row["diverges"]] == ["FULLY_CONNECTED:2"]
    softmax = report["layers"][-1]
    assert softmax["own"] <= 1 < softmax["accumulated"]
    assert "The first layer that diverges is FULLY_CONNECTED:2" in cli("compare", DIGITS, *sides, status=1)
    cli("compare", DIGITS, *sides, "--steps", 255)


def test_a_backend_that_only_the_reference_uses_gets_its_options(cli):
    arguments = ("compare", DIGITS, "-b", "CpuRef", "--against", "CpuAcc", "--backend-option")
    assert "All 4 results agree" in cli(*arguments, "CpuAcc.target=portable")
    assert "no target 'vax'" in cli.fails(*arguments, "CpuAcc.target=vax")


def test_a_peer_for_another_format_is_refused(cli):
    assert "ONNX Runtime runs ONNX models" in cli.fails("compare", DIGITS, "--against", "onnxruntime")


def test_against_onnx_runtime(cli, onnx_model, monkeypatch):
    arguments = ("compare", onnx_model, "-b", "CpuRef", "--against", "onnxruntime")
    assert len(cli.json(*arguments)["layers"]) >= 3
    monkeypatch.setitem(FUNCTIONS, layers.Softmax, lambda _softmax, _result, x: x.real * np.nan)
    assert "spread" in cli.json(*arguments, status=1)["first_diverging"]


def test_a_loop_is_compared_through_its_results(cli):
    model = shared("conformance/tflite/while_counted_float32.tflite")
    rows = cli.json("compare", model, model.with_suffix(".npz"), "--against", "litert")["layers"]
    assert {row["layer"] for row in rows} == {"WHILE:0"}


@pytest.mark.parametrize(
    ("parts", "result", "own", "diverges"),
    [
        (1, info((1,), "int8", 0.1), 2, False),
        (1, info((1,), "int8", 0.1), 3, True),
        (2, info((1,), "int8", 0.1), 3, False),
        (1, info((1,), "int32"), 1, True),
        (1, info((1,)), 0.002, True),
    ],
)
def test_the_limit_depends_on_the_result_and_on_fusion(parts, result, own, diverges):
    difference = Difference("a+b+c", "CpuAcc", result, own, accumulated=99, parts=parts)
    assert difference.exceeds(steps=2, tolerance=0.001) is diverges
