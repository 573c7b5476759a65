"""CpuRef gives the bits of LiteRT's reference kernels."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_py as ann
from armnn_py import layers
from tests.support.graphs import assert_matches_reference, info, one_layer, run_reference
from tests.support.needs import shared
from tests.support.tflite_models import litert_reference, options
from tests.support.tflite_operators import (
    assert_like_litert,
    assert_model_like_litert,
    fed,
    fixed,
    noise,
    operator_model,
    result,
    run_operator,
    weights,
)

each_type = pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
seeds = given(seed=st.integers(0, 2**32))
EVERY_INT16 = np.arange(-(2**15), 2**15).astype(np.int16)


class Draw:
    """Tensors of one type with random scales and zero points. `span` is roughly their largest real value."""

    def __init__(self, dtype, seed):
        self.dtype, self.seed, self.rng = dtype, seed, np.random.default_rng(seed)

    def elements(self, span):
        middle, half = {"int8": (0, 2**7), "uint8": (128, 2**7), "int16": (0, 2**15)}[self.dtype]
        offset = 0 if self.dtype == "int16" else int(self.rng.integers(-40, 40))
        return self.dtype, span * self.rng.uniform(0.5, 2) / half, middle + offset

    def input(self, shape, span=2):
        return noise(shape, *self.elements(span), seed=self.seed)

    def result(self, span=2):
        return result(*self.elements(span))

    def product(self, shape, axis, bias_type):
        """An input, weights with very unequal scales on `axis`, and a bias."""
        x, count = self.input([2, 7, 6, 6]), shape[axis]
        if self.dtype == "uint8":
            filters = weights(shape, "uint8", 0.002, 119)
        else:
            filters = weights(shape, "int8", 10 ** self.rng.uniform(-5, -2, count), 0, axis)
        scales = np.float32(x.quantization[0]) * np.float32(filters.quantization[0])
        return x, filters, fixed(self.rng.integers(-3000, 3000, count).astype(bias_type), scales)


@pytest.mark.parametrize(
    ("dtype", "bias_type"), [("int8", "int32"), ("uint8", "int32"), ("int16", "int32"), ("int16", "int64")]
)
@settings(max_examples=4)
@seeds
def test_products(dtype, bias_type, seed):
    draw, sliding = Draw(dtype, seed), {"strideH": 2, "strideW": 1, "fusedActivationFunction": seed % 4}
    assert_like_litert("CONV_2D", draw.product([9, 3, 2, 6], 0, bias_type), draw.result(), options("Conv2D", **sliding))
    depthwise = options("DepthwiseConv2D", depthMultiplier=2, **sliding)
    # Its 16-bit kernel takes only the wide bias.
    operands = draw.product([1, 3, 2, 12], 3, "int64" if dtype == "int16" else bias_type)
    assert_like_litert("DEPTHWISE_CONV_2D", operands, draw.result(), depthwise)
    assert_like_litert("FULLY_CONNECTED", draw.product([9, 6], 0, bias_type), draw.result(), options("FullyConnected"))
    x, filters, bias = draw.product([9, 3, 2, 6], 0, bias_type)
    operands = [[2, 14, 6, 9], filters, x, bias]
    assert_like_litert("TRANSPOSE_CONV", operands, draw.result(), options("TransposeConv", **sliding))


@each_type
@settings(max_examples=4)
@seeds
def test_arithmetic(dtype, seed):
    draw = Draw(dtype, seed)
    for name in ("Add", "Sub", "Mul"):
        fused = options(name, fusedActivationFunction=seed % 4)
        assert_like_litert(name.upper(), [draw.input([200, 1]), draw.input([200])], draw.result(4), fused)
    slopes = draw.input([50]) if dtype != "int16" else Draw("int8", seed).input([50])
    assert_like_litert("PRELU", [draw.input([200, 50]), slopes], draw.result())


def assert_bits_of_litert_on_the_cpu(*operator):
    model, inputs = operator_model(*operator)
    assert_model_like_litert(model, inputs)
    assert_matches_reference(ann.load(bytes(model)), inputs=inputs, steps=0, exact=True)
    assert_matches_reference(ann.load(bytes(model)), inputs=inputs, steps=1)


@settings(max_examples=6)
@seeds
def test_int8_squared_difference(seed):
    draw, every = Draw("int8", seed), np.arange(-128, 128, dtype=np.int8)
    operands = [fed(every[:, None], *draw.elements(2)[1:]), fed(every, *draw.elements(1)[1:])]
    assert_bits_of_litert_on_the_cpu("SQUARED_DIFFERENCE", operands, draw.result(10 ** draw.rng.uniform(-2, 1)))


@settings(max_examples=6)
@seeds
def test_int8_inverse_square_root(seed):
    rng = np.random.default_rng(seed)
    scale, zero_point = 10 ** rng.uniform(-5, 1), int(rng.integers(-128, -90))
    elements = result("int8", scale**-0.5 / rng.uniform(100, 3000), -128)
    assert_bits_of_litert_on_the_cpu(
        "RSQRT", [fed(np.arange(zero_point, 128, dtype=np.int8), scale, zero_point)], elements
    )


@pytest.mark.parametrize("name", ["Add", "Sub"])
def test_arithmetic_on_powers_of_two(name):
    operands = [noise([999], "int16", 2**-12), noise([999], "int16", 2**-14, seed=1)]
    assert_like_litert(name.upper(), operands, None, options(name, potScaleInt16=True))


@each_type
@settings(max_examples=4)
@seeds
def test_pooling_and_reductions(dtype, seed):
    draw = Draw(dtype, seed)
    x, window = draw.input([2, 5, 4, 70]), options("Pool2D", strideH=1, strideW=2, filterHeight=3, filterWidth=2)
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        assert_like_litert(name, [x], None, window)
    for name, span in (("MEAN", 1), ("SUM", 9)):
        assert_like_litert(name, [x, [1, 2]], draw.result(span), options("Reducer", keepDims=bool(seed % 2)))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@settings(max_examples=4)
@seeds
def test_matrix_product_and_bilinear_resize(dtype, seed):
    draw = Draw(dtype, seed)
    operands = [draw.input([3, 40, 9]), draw.input([9, 30])]
    assert_like_litert("BATCH_MATMUL", operands, draw.result(12), options("BatchMatMul"))
    for sampling in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        operands = [draw.input([1, 1 + seed % 23, 8, 3]), draw.rng.integers(1, 50, 2).tolist()]
        assert_like_litert("RESIZE_BILINEAR", operands, None, options("ResizeBilinear", **sampling))


@pytest.mark.parametrize("scale", [2**-12, 2**-11, 2**-15, 0.000313, 0.0021])
@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
def test_16_bit_sigmoids(name, scale):
    assert_like_litert(name, [fed(EVERY_INT16, scale)], result("int16", 2**-15))


@pytest.mark.parametrize(
    ("name", "table"),
    [
        *((name, None) for name in ("ABS", "EXP", "LOG", "QUANTIZE", "RELU", "RELU6", "RSQRT", "SQRT")),
        ("GELU", options("Gelu")),
        ("LEAKY_RELU", options("LeakyRelu", alpha=0.23)),
    ],
)
def test_16_bit_functions(name, table):
    values = EVERY_INT16[EVERY_INT16 >= 0] if name.endswith("SQRT") else EVERY_INT16
    assert_like_litert(name, [fed(values, 0.000131)], result("int16", 0.000377), table)


@settings(max_examples=6)
@seeds
def test_16_bit_softmax(seed):
    x = Draw("int16", seed).input([99, 1 + seed % 40], span=6)
    assert_like_litert("SOFTMAX", [x], result("int16", 2**-15), options("Softmax", beta=0.7))


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", -128), ("uint8", 0)])
def test_8_bit_softmax_is_within_a_step(dtype, zero_point):
    x, scores = Draw(dtype, 0).input([99, 13], span=6), result(dtype, 2**-8, zero_point)
    assert_like_litert("SOFTMAX", [x], scores, options("Softmax", beta=0.7), steps=1)


@pytest.mark.parametrize("depth", [2, 3, 4097])
def test_sums_of_the_largest_products_are_exact(depth):
    x, filters = info([1, depth], "uint8", 1.0), (np.full([1, depth], 127), info([1, depth], "int8", 1.0))
    network = one_layer(layers.FullyConnected(), x, filters, output=info(None, "int32"))
    assert run_reference(network, np.full([1, depth], 255, np.uint8))[0].item() == 255 * 127 * depth


def test_a_channel_rounds_alike_however_many_there_are():
    x, stored = noise([40, 9], "int8", 0.02, 3), weights([17, 9], "int8", 0.003).value
    sixteen, seventeen = (
        run_operator("FULLY_CONNECTED", [x, fixed(stored[:count], 0.003)], result("int8", 0.01))[0]
        for count in (16, 17)
    )
    np.testing.assert_array_equal(sixteen, seventeen[:, :16])


@pytest.mark.parametrize(
    "name",
    [
        *(f"mlperf_{task}_int8" for task in ("anomaly", "kws", "resnet8", "vww")),
        *("mobilenet_v1_0.25_224_uint8", "mobilenet_v2_1.0_224_uint8", "mobilenet_v2_1.0_224_int8"),
    ],
)
def test_published_models_up_to_the_softmax(name):
    path = shared(f"conformance/models/{name}.tflite")
    network, pixels = ann.load(path), np.load(path.with_suffix(".npz"))["in0"]
    last = (network.layers_of(layers.Softmax) or network.outputs)[-1].inputs[0].producer
    network.add_output(last)
    peer = litert_reference(path.read_bytes(), experimental_preserve_all_tensors=True)
    peer.resize_tensor_input(peer.get_input_details()[0]["index"], pixels.shape)
    peer.allocate_tensors()
    peer.set_tensor(peer.get_input_details()[0]["index"], pixels)
    peer.invoke()
    np.testing.assert_array_equal(run_reference(network, pixels)[-1], peer.get_tensor(last.origins[-1].tensor))


def test_a_16_bit_exp_saturates_where_float32_overflows():
    """There LiteRT's table holds the cast of a NaN. Below, the bits are its own."""
    real, elements = EVERY_INT16 * 0.003, result("int16", 0.01)
    assert_like_litert("EXP", [fed(EVERY_INT16[real < 80], 0.003)], elements)
    (powers,) = run_operator("EXP", [fed(EVERY_INT16[real > 7], 0.003)], elements)
    assert (powers == 2**15 - 1).all()
