import numpy as np
import pytest

import armnn_py as ann
from armnn_py import DataType, layers
from armnn_py.layers import Activation, ActivationFunction


def quantized(shape, scale, zero_point=0, dtype=DataType.INT8, axis=None):
    return ann.TensorInfo(shape, dtype, ann.Quantization(scale, zero_point, axis))


def starting_with(info):
    network = ann.INetwork()
    return network, network.add_input(info, "x")


def run(network, *inputs, **options):
    return ann.compile(network, ["CpuRef"], **options)(*inputs)[0]


def classifier():
    network, x = starting_with(quantized((1, 1001), 0.1, dtype=DataType.UINT8))
    last = network.add(layers.Softmax(), x, output=quantized((1, 1001), 1 / 256, dtype=DataType.UINT8))
    network.add_output(last)
    return network, x, last


def test_a_replacement_that_gives_an_index_takes_no_stated_type():
    network, x, softmax = classifier()
    network.replace(softmax, layers.ArgMinMax(), x, 1)
    index = run(network, np.uint8(np.arange(1001) == 968)[None])
    assert (index.dtype, index.tolist()) == (np.int32, [968])


@pytest.mark.parametrize(
    ("descriptor", "expected"),
    [
        (layers.Dequantize(), ann.TensorInfo((1, 1001))),
        (layers.Cast(DataType.INT16), ann.TensorInfo((1, 1001), DataType.INT16)),
        (layers.ShapeOf(), ann.TensorInfo((2,), DataType.INT32)),
        (layers.LogSoftmax(), quantized((1, 1001), 1 / 16, 255, DataType.UINT8)),
        (layers.Reduce(layers.ReduceOperation.MAX), quantized((), 1 / 256, 0, DataType.UINT8)),
    ],
)
def test_a_replacement_keeps_only_the_stated_type_that_fits_it(descriptor, expected):
    network, _, softmax = classifier()
    assert network.replace(softmax, descriptor).output.info == expected


@pytest.mark.parametrize("stated", [quantized(None, 0.5, dtype=DataType.INT32), ann.TensorInfo(None, DataType.UINT8)])
def test_an_index_cannot_be_stated_to_be_quantized_or_narrow(stated):
    network, x, _ = classifier()
    with pytest.raises(ann.GraphError, match="result 0 holds indices"):
        network.add(layers.ArgMinMax(), x, 1, output=stated)
    with pytest.raises(ann.GraphError, match="result 1 holds indices"):
        network.add(layers.TopK(), x, 1, output=[None, stated])
    network.add_output(best := network.add(layers.ArgMinMax(), x, 1))
    best.output.info = stated
    with pytest.raises(ann.GraphError, match="result 0 holds indices"):
        ann.compile(network)


def test_an_index_does_not_wrap_in_the_quantized_type_that_a_file_gives_it():
    network, x = starting_with(quantized((1, 1001), 0.1, dtype=DataType.UINT8))
    network.add_output(network.add(layers.ArgMinMax(), x, 1, output=x.info, trusted=True))
    assert run(network, np.uint8(np.arange(1001) == 968)[None]).tolist() == [968]


def test_an_index_type_must_reach_the_end_of_the_axis():
    network, x, _ = classifier()
    with pytest.raises(ann.GraphError, match="uint8 cannot hold the indices of 1001 elements"):
        network.add(layers.ArgMinMax(dtype=DataType.UINT8), x, 1)


@pytest.mark.parametrize("dtype", [DataType.INT8, DataType.UINT8, DataType.INT16])
@pytest.mark.parametrize(
    "descriptor",
    [
        layers.Softmax(),
        layers.LogSoftmax(),
        layers.L2Normalization(),
        Activation(ActivationFunction.SIGMOID),
        Activation(ActivationFunction.TANH),
    ],
)
def test_a_quantized_result_holds_the_layers_range(descriptor, dtype):
    real = np.float32([[-1, -0.5, 0, 0, 0.5, 0.5, 1, 1.5]])
    results = []
    for info in (quantized(real.shape, 0.5, 128 * (dtype is DataType.UINT8), dtype), ann.TensorInfo(real.shape)):
        network, x = starting_with(info)
        layer = network.add(descriptor)
        x.connect(layer.inputs[0])
        network.add_output(layer)
        results.append(layer.output.info.dequantize(run(network, info.quantize(real))))
    np.testing.assert_allclose(*results, atol=1 / 16 if descriptor == layers.LogSoftmax() else 1 / 100)


def dense(bias_info, weight_scales=(0.01,)):
    network, x = starting_with(quantized((1, 1), 0.01))
    info = quantized((2, 1), weight_scales, axis=0 if len(weight_scales) > 1 else None)
    weights = network.add_constant(info.quantize([[1.0], [1.0]]), info)
    bias = network.add_constant(np.round(100 / np.broadcast_to(weight_scales, 2)), bias_info)
    network.add_output(network.add(layers.FullyConnected(), x, weights, bias, output=quantized(None, 0.05)))
    return network


def bias_type(*quantization, **named):
    return quantized((2,), *quantization, dtype=DataType.INT32, **named)


def test_a_bias_declares_the_scale_of_the_products_or_none():
    for network in (
        dense(bias_type(1e-4)),
        dense(ann.TensorInfo((2,), DataType.INT32)),
        dense(bias_type([1e-4, 2e-4], axis=0), (0.01, 0.02)),
    ):
        assert run(network, np.int8([[100]])).tolist() == [[40, 40]]


@pytest.mark.parametrize("arguments", [(bias_type(0.01),), (bias_type(1e-4, 7),), (bias_type(1e-4), (0.01, 0.02))])
def test_a_bias_of_another_scale_is_refused(arguments):
    with pytest.raises(ann.GraphError, match=r"FullyConnected.*the bias declares"):
        dense(*arguments)


def test_a_bias_is_checked_again_after_an_edit():
    network = dense(bias_type(1e-4))
    network.inputs[0].output.info = quantized((1, 1), 0.5)
    with pytest.raises(ann.GraphError, match="the bias declares"):
        ann.compile(network)


@pytest.mark.parametrize("shape", [(2, 4), (6,), (None, 3, 1)])
def test_a_wrong_stated_shape_is_an_error_at_once_or_when_connected(shape):
    network, x = starting_with(ann.TensorInfo((2, 3)))
    with pytest.raises(ann.GraphError, match=r"'wrong': result 0 has shape \[2, 3\], not"):
        network.add(Activation(), x, name="wrong", output=ann.TensorInfo(shape))
    assert len(network.layers) == 1
    late = network.add(Activation(), output=ann.TensorInfo(shape))
    x.connect(late.inputs[0])
    network.add_output(late)
    with pytest.raises(ann.GraphError, match=r"has shape \[2, 3\], not"):
        ann.compile(network)


@pytest.mark.parametrize("at_once", [True, False])
def test_a_right_stated_shape_leaves_the_inputs_free_to_change(at_once):
    network, x = starting_with(ann.TensorInfo((2, 3)))
    layer = network.add(Activation(), x if at_once else None, output=ann.TensorInfo((2, 3)))
    x.connect(layer.inputs[0])
    network.add_output(layer)
    assert run(network, np.ones((5, 3), np.float32), shapes={"x": (5, 3)}).shape == (5, 3)
