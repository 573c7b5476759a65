import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends import Refusal
from tests.support.graphs import info
from tests.support.plugins import plug_in, registered, skip_connection


@pytest.fixture(autouse=True)
def _backends():
    with registered(plug_in("All"), plug_in("Nothing", plan=lambda self, layer: Refusal("it is idle"))):
        yield


def homes(network=None, backends=("All", "CpuRef"), **options):
    return {row.name: row.backend for row in ann.compile(network or skip_connection(), backends, **options).placement}


def fused():
    network = ann.INetwork()
    dense = network.add(layers.FullyConnected(), network.add_input(info((1, 2))), np.eye(2, dtype="f"), name="fc[0]")
    network.add_output(network.add(layers.Activation(layers.ActivationFunction.RELU), dense, name="relu"))
    return network


def test_a_pinned_layer_skips_preferred_backends_and_says_why():
    rows = ann.optimize(skip_connection(), ["All", "CpuRef"], pin={"second": "CpuRef"}).placement
    assert [(row.name, row.backend, row.declined) for row in rows[:2]] == [
        ("first", "All", {}),
        ("second", "CpuRef", {"All": "pinned to CpuRef"}),
    ]


@pytest.mark.parametrize("names", ["s*", ["second", "sum"], {"second+sum"}])
def test_excluded_layers_go_to_the_next_backend(names):
    assert homes(exclude={"All": names}) == {"first": "All", "second": "CpuRef", "third": "All", "sum": "CpuRef"}


@pytest.mark.parametrize("name", ["fc[0]", "relu", "fc[0]+relu"])
def test_a_name_follows_its_layer_through_fusion(name):
    assert homes(fused(), pin={name: "CpuRef"}) == {"fc[0]+relu": "CpuRef"}


def with_pluses():
    network = ann.INetwork()
    x = network.add(layers.FullyConnected(), network.add_input(info((1, 2))), np.eye(2, dtype="f"), name="a+b")
    x = network.add(layers.Activation(), x, name="b+c")
    network.add_output(network.add(layers.Softmax(), x, name="a"))
    return network


def test_a_plus_in_a_name_is_only_text():
    optimized = ann.optimize(with_pluses(), ["CpuRef"])
    assert [(row.name, row.parts) for row in optimized.placement] == [("a+b+b+c", ("a+b", "b+c")), ("a", ("a",))]
    assert ann.optimize(optimized.network, ["CpuRef"]).placement == optimized.placement
    assert homes(with_pluses(), pin={"a": "CpuRef"}) == {"a+b+b+c": "All", "a": "CpuRef"}
    with pytest.raises(ann.ArgumentError, match="no layer called 'b'"):
        homes(with_pluses(), pin={"b": "CpuRef"})


@pytest.mark.parametrize("name", ["a+b", "b+c", "a+b+b+c"])
def test_a_name_with_a_plus_can_be_pinned(name):
    assert homes(with_pluses(), pin={name: "CpuRef"}) == {"a+b+b+c": "CpuRef", "a": "All"}


def test_a_pinned_layer_never_falls_back():
    with pytest.raises(ann.UnsupportedError, match=r"'third'.*Nothing: it is idle"):
        homes(backends=["Nothing", "CpuRef"], pin={"third": "Nothing"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pin": {"rellu": "All"}}, "no layer called 'rellu'.*did you mean 'relu'"),
        ({"exclude": {"All": ["x*"]}}, r"no layer called 'x\*'"),
        ({"exclude": {"All": 3}}, "names of layers"),
        ({"pin": {"relu": "CpuAcc"}}, "not among the backends"),
        ({"pin": ["relu"]}, "must be a dictionary"),
        ({"pin": {"relu": "All", "fc*": "CpuRef"}}, "pinned to both All and CpuRef; disabled_passes"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ann.ArgumentError, match=message):
        homes(fused(), **options)
