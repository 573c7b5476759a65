"""float16 is a storage type: chains of layers compute in float32."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from tests.support.graphs import assert_close, assert_matches_reference, info, one_layer
from tests.support.onnx_models import load, one_node, parsed, run_peer
from tests.support.opencl import open_driver

RNG = np.random.default_rng(0)


def halves(*shape, spread=1):
    return (RNG.standard_normal(shape) * spread).astype(np.float16)


@pytest.fixture(params=["CpuRef", "CpuAcc", "GpuAcc"])
def backend(request):
    if request.param == "GpuAcc":
        open_driver()
    return request.param


def run_on(backend, model, *inputs, **options):
    compiled = ann.compile(load(model), [backend], **options)
    assert {row.backend for row in compiled.placement} == {backend}
    return compiled(*inputs)


@pytest.mark.parametrize("float16", [False, True])
def test_a_sum_beyond_the_range_that_is_scaled_down_is_right(backend, float16):
    model = parsed(
        """(float16[2, 512] x) => (float16[2, 512] y, float16[2, 1] total) {
            squares = Pow(x, two)
            total = ReduceSum(squares, axes)
            mean = Mul(total, share)
            root = Sqrt(mean)
            y = Div(x, root)
        }""",
        two=np.float16(2),
        axes=[1],
        share=np.float16(1 / 512),
    )
    x = halves(2, 512, spread=18)
    exact = x / np.sqrt(np.square(x, dtype=np.float64).mean(1, keepdims=True))
    expected = [exact.astype(np.float16), np.full((2, 1), np.inf, np.float16)]
    assert_close(run_on(backend, model, x, float16=float16), expected, tolerance=2e-3)


@pytest.mark.parametrize(
    "body", ["large = ReduceL2(x)", "rows = Reshape(x, shape) large = Gemm<alpha=2.0, transB=1>(rows, rows)"]
)
def test_an_operator_that_is_imported_as_a_formula_is_part_of_the_chain(body):
    stored = {"shape": [1, 4]} if "shape" in body else {}
    model = parsed(f"(float16[4] x) => (float16[] y) {{ {body} y = Log(large) }}", **stored)
    (y,) = run_on("CpuAcc", model, np.full(4, 2**15, np.float16))
    assert y.item() == pytest.approx(np.log(2.0 ** (33 if stored else 16)), rel=1e-3)


def test_a_cast_in_the_model_still_rounds(backend):
    model = parsed(
        """(float[3] x) => (float[3] rounded, float[3] unrounded) {
            half = Cast<to=10>(x)
            more = Add(half, one)
            unrounded = Cast<to=1>(more)
            again = Cast<to=10>(unrounded)
            less = Sub(again, one)
            rounded = Cast<to=1>(less)
        }""",
        one=np.float16(1),
    )
    rounded, unrounded = run_on(backend, model, np.array([2049, 4096, 1e5], np.float32))
    assert unrounded.tolist() == [2049, 4097, np.inf]
    assert rounded.tolist() == [2047, 4095, np.inf]


def test_weights_and_tables_stay_float16():
    table, matrix = halves(50, 8), halves(8, 6)
    model = parsed(
        "(int64[3] x) => (float16[3, 6] y) { rows = Gather(table, x) sums = MatMul(rows, matrix) y = Tanh(sums) }",
        table=table,
        matrix=matrix,
    )
    constants = [layer.output.value for layer in ann.optimize(load(model)).network.layers if layer.kind == "Constant"]
    assert [value.dtype for value in constants] == [np.float16, np.float16]
    x = np.array([3, 49, 0])
    expected = np.tanh(table[x].astype(float) @ matrix).astype(np.float16)
    assert_close(run_on("CpuAcc", model, x), [expected], tolerance=1e-3)


def test_a_layer_that_reads_bits_gets_those_of_float16():
    network = ann.INetwork()
    negated = network.add(layers.ElementwiseUnary(layers.UnaryOperation.NEG), network.add_input(info((5,), "float16")))
    twice = network.add(layers.ElementwiseBinary(layers.BinaryOperation.ADD), negated, negated)
    network.add_output(network.add(layers.Bitcast(ann.DataType.INT16), twice))
    x = halves(5)
    np.testing.assert_array_equal(ann.compile(network)(x)[0], (-2 * x).view(np.int16))


def test_a_float16_square_stays_on_the_accelerated_backend():
    power = layers.ElementwiseBinary(layers.BinaryOperation.POWER)
    assert_matches_reference(one_layer(power, info((9,), "float16"), np.array(2, np.float16)))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_mean_variance_normalization_takes_every_float_type(dtype):
    x = halves(2, 3, 4, 5, spread=300)
    (expected,) = run_peer(one_node("MeanVarianceNormalization", [x.astype(np.float32)]), x.astype(np.float32))
    model = one_node("MeanVarianceNormalization", [x.astype(dtype)])
    assert_close(ann.compile(load(model))(x.astype(dtype)), [expected.astype(dtype)], tolerance=2e-3)


@pytest.mark.parametrize(
    "body",
    [
        "total = ReduceSum(x) y = Mul(total, share)",
        "squares = Mul(x, x) mean = ReduceMean(squares) root = Sqrt(mean) y = Div(x, root)",
        "turned = Transpose(x) scores = MatMul(x, turned) y = Mul(scores, share)",
    ],
)
def test_float16_on_request_keeps_what_is_scaled_down_in_range(backend, body):
    model = parsed(f"(float[2, 256] x) => (y) {{ {body} }}", share=np.float32(1 / 2048))
    x = RNG.uniform(260, 300, (2, 256)).astype(np.float32)
    assert_close(run_on(backend, model, x, float16=True), run_peer(model, x), tolerance=2e-3)


def test_a_chain_that_starts_from_constants_does_not_overflow(backend):
    model = parsed("(float16[1] x) => (float16[1] y) { square = Mul(k, k) y = Div(square, x) }", k=np.float16([300]))
    assert run_on(backend, model, np.float16([150]))[0].tolist() == [600]
