"""The vector versions of the transcendental functions, over the whole range of float32."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.layers import ActivationFunction, UnaryOperation
from tests.support.accelerated import DEVICES, run_on
from tests.support.graphs import info, one_layer, run_reference

MAGNITUDES = np.concatenate([np.linspace(0, 12, 3001), np.geomspace(1e-44, 3e38, 2001), [np.inf, np.nan]])
VALUES = np.concatenate([MAGNITUDES, -MAGNITUDES]).astype(np.float32)
UNARY = [UnaryOperation[name] for name in ("EXP", "LOG", "ERF", "SQRT", "RSQRT", "SIGN", "ROUND", "FLOOR", "CEIL")]


def both(descriptor, values):
    network = one_layer(descriptor, info(values.shape))
    return ann.compile(network, backends=["CpuAcc"])(values)[0], run_reference(network, values)[0]


@pytest.mark.parametrize("operation", UNARY)
def test_unary_operations(operation):
    got, want = both(layers.ElementwiseUnary(operation), VALUES)
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("device", DEVICES)
def test_sine_and_cosine_are_right_at_every_size_and_stay_within_one(device, monkeypatch, tmp_path):
    near_peaks = np.add.outer(np.arange(-4, 5) * np.pi / 2, np.linspace(-1e-3, 1e-3, 501))
    x = np.concatenate([VALUES, near_peaks.ravel()], dtype=np.float32)
    network = ann.INetwork()
    angles = network.add_input(info(x.shape))
    for operation in (UnaryOperation.SIN, UnaryOperation.COS):
        network.add_output(network.add(layers.ElementwiseUnary(operation), angles))
    sines, cosines = run_on(device, network, [x], monkeypatch, tmp_path)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(sines, np.sin(x, dtype=float), rtol=3e-7, atol=1e-11)
        np.testing.assert_allclose(cosines, np.cos(x, dtype=float), rtol=3e-7, atol=1e-11)
    assert np.nanmax(np.abs([sines, cosines])) == 1
    assert (cosines[x == 0] == 1).all()


def test_the_tangent_is_right_at_every_size():
    x = VALUES[np.isfinite(VALUES)]
    (got,) = ann.compile(one_layer(layers.ElementwiseUnary(UnaryOperation.TAN), info(x.shape)))(x)
    np.testing.assert_allclose(got, np.tan(x, dtype=float), rtol=1e-6)


@pytest.mark.parametrize("function", ActivationFunction)
def test_activations(function):
    # At minus infinity, the definitions that multiply by x give NaN, where the limit is 0.
    got, want = both(layers.Activation(function, a=0.7, b=-0.2), VALUES[~(np.abs(VALUES) > 1e37)])
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=6e-7)
