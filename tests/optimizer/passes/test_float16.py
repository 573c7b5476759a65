import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from tests.support.graphs import random_inputs, run_reference
from tests.support.random_graphs import random_network
from tests.support.rewriting import computing


def halved(net, *outputs, **options):
    for output in outputs:
        net.network.add_output(output)
    return ann.optimize(net.network, ["CpuRef"], float16=True, **options).network


def types(network):
    return [f"{layer.kind} {layer.output.info.dtype.value}" for layer in computing(network)]


def test_inner_tensors_and_weights_are_halved(net):
    optimized = halved(net, net.TANH(net.conv(net.input(1, 5, 5, 3))))
    assert types(optimized) == ["Cast float16", "Convolution2d float16", "Activation float16", "Cast float32"]
    assert {layer.output.value.dtype for layer in optimized.layers if layer.kind == "Constant"} == {np.dtype("float16")}


def test_the_pass_can_be_switched_off(net):
    assert types(halved(net, net.TANH(net.input(3)), disabled_passes=["convert_to_float16"])) == ["Activation float32"]


def test_a_mask_beyond_the_range_keeps_float32_up_to_the_softmax(net):
    masked = net.ADD(net.input(2, 3), net.MUL(net.ABS(net.input(2, 3)), -1e9))
    optimized = halved(net, net.TANH(net.add(layers.Softmax(), masked)))
    assert types(optimized)[-4:] == ["Softmax float32", "Cast float16", "Activation float16", "Cast float32"]
    assert np.isfinite(run_reference(net.network, *random_inputs(net.network), float16=True)).all()


def test_a_square_keeps_float32_up_to_the_next_product(net):
    optimized = halved(net, net.conv(net.SQRT(net.SQUARE(net.input(1, 5, 5, 3)))))
    assert types(optimized)[1:4] == ["ElementwiseUnary float32", "Cast float16", "Convolution2d float16"]


def test_a_tiny_epsilon_is_not_flushed_to_zero(net):
    halved(net, net.LOG(net.ADD(net.input(1), 1e-12)))
    (result,) = run_reference(net.network, np.zeros(1, np.float32), float16=True)
    assert result == pytest.approx(np.log(1e-12))


@pytest.mark.parametrize("seed", range(15))
def test_results_keep_their_types_and_stay_close(seed):
    network = random_network(seed)
    inputs = random_inputs(network)
    for got, want in zip(run_reference(network, *inputs, float16=True), run_reference(network, *inputs), strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, want, atol=0.02 * np.abs(want).max() + 1e-3)


def test_a_quantized_network_is_left_alone():
    network = random_network(3, "int8")
    assert str(ann.optimize(network, ["CpuRef"], float16=True)) == str(ann.optimize(network, ["CpuRef"]))
