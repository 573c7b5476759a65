"""Saving to files, and loading damaged ones."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from tests.support.graphs import info, one_layer
from tests.support.needs import DIGITS
from tests.support.processes import python
from tests.support.random_graphs import random_network

FORMS = [{}, {"strict": True}, {"strict": True, "release": "20.08"}]
MARK = range(8, 20)


@pytest.fixture(scope="module")
def digits():
    return ann.load(DIGITS)


def test_another_process_writes_the_same_bytes(digits, tmp_path):
    python("-m", "armnn_py.cli", "convert", DIGITS, tmp_path / "digits.armnn", env=os.environ | {"PYTHONHASHSEED": "7"})
    assert (tmp_path / "digits.armnn").read_bytes() == ann.serialize(digits)


def test_a_refused_save_leaves_the_old_file(tmp_path):
    (tmp_path / "model.armnn").write_bytes(b"old")
    with pytest.raises(ann.UnsupportedError):
        ann.save(one_layer(layers.Softmax(), info((2,), "float64")), tmp_path / "model.armnn", strict=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.armnn": b"old"}


@pytest.mark.parametrize("reaction", ["SIG_IGN", "SIG_DFL"])
def test_a_save_that_fails_or_dies_halfway_leaves_the_old_file(tmp_path, reaction):
    script = f"""
import resource, signal, sys
import armnn_py as ann
network = ann.load(sys.argv[1])
ann.serialize(network)
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
ann.save(network, sys.argv[2])
"""
    (path := tmp_path / "model.armnn").write_bytes(b"old")
    result = subprocess.run([sys.executable, "-c", script, DIGITS, path], capture_output=True, text=True)
    assert path.read_bytes() == b"old"
    if reaction == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert "FormatError: cannot write" in result.stderr
        assert list(tmp_path.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_files_permissions(digits, tmp_path):
    real, link = tmp_path / "real.armnn", tmp_path / "link.armnn"
    real.touch(0o640)
    link.symlink_to(real)
    ann.save(digits, link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_bytes()) == (True, 0o640, ann.serialize(digits))


def test_wrong_arguments_are_explained(digits, tmp_path):
    with pytest.raises(ann.FormatError, match=r"cannot write .*No such file"):
        ann.save(digits, tmp_path / "missing" / "model.armnn")
    with pytest.raises(ann.FormatError, match=r"cannot write .*directory"):
        ann.save(digits, tmp_path)
    with pytest.raises(ann.ArgumentError, match=r"release must be '20\.08'"):
        ann.serialize(digits, release=20.08)
    with pytest.raises(ann.ArgumentError, match="expected an INetwork"):
        ann.serialize("model.tflite")
    unfinished = ann.INetwork()
    loose = unfinished.add(layers.Softmax(), name="loose")
    with pytest.raises(ann.GraphError, match="has no outputs"):
        ann.serialize(unfinished)
    unfinished.add_output(loose)
    with pytest.raises(ann.GraphError, match="'loose' is not connected"):
        ann.serialize(unfinished)


def with_dead_end(network):
    """Arm NN has no float64, and nothing reads the result."""
    network = network.copy()
    wide = network.add(layers.Cast(ann.DataType.FLOAT64), network.inputs[0])
    network.add(layers.ElementwiseBinary(layers.BinaryOperation.ADD), wide, np.float64([1]))
    return network


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", FORMS)
def test_layers_that_no_output_needs_are_not_saved(options):
    plain = one_layer(layers.Softmax(), info((1, 4)))
    network = with_dead_end(plain)
    before = str(network)
    assert ann.serialize(network, **options) == ann.serialize(plain, **options)
    assert str(network) == before


@pytest.mark.filterwarnings("ignore::armnn_py.serializer.ExtensionWarning")
def test_nor_are_those_of_a_child_network():
    def choosing(branch):
        return one_layer(layers.If(branch, branch), info((), "bool"), info((1, 4)))

    plain = one_layer(layers.Softmax(), info((1, 4)))
    assert ann.serialize(choosing(with_dead_end(plain))) == ann.serialize(choosing(plain))


@pytest.mark.filterwarnings("ignore::armnn_py.serializer.ExtensionWarning")
def test_an_unread_input_and_a_state_that_no_output_needs_are_saved():
    network = one_layer(layers.Softmax(), info((1, 4)))
    network.add_input(info((1,)), "unread")
    count = network.add_state(np.float32([0]), "count")
    network.update_state("count", network.add(layers.ElementwiseBinary(layers.BinaryOperation.ADD), count, [1.0]))
    model = ann.compile(ann.load(ann.serialize(with_dead_end(network))), ["CpuRef"])
    model(np.zeros((1, 4)), unread=[0.0])
    assert model.state["count"] == [1]


def test_an_empty_network_survives():
    assert ann.load(ann.serialize(ann.INetwork(), strict=True)).layers == []


def test_loaded_weights_are_views_of_the_bytes_but_not_of_a_buffer_that_can_change():
    content = ann.serialize(one_layer(layers.FullyConnected(), info((1, 4)), np.ones((3, 4), np.float32)))
    for source in (content, bytearray(content)):
        weights = ann.load(source).layers[-2].inputs[1].value
        assert np.shares_memory(weights, np.frombuffer(source, np.uint8)) == (source is content)


@pytest.mark.parametrize("options", FORMS)
def test_a_truncated_file_is_an_error(digits, options):
    content = ann.serialize(digits, **options)
    for length in [*range(8, len(content), 97), len(content) - 1]:
        with pytest.raises(ann.FormatError, match="truncated or damaged"):
            ann.load(content[:length])


@pytest.mark.parametrize("options", FORMS)
def test_one_flipped_bit_never_changes_a_network(digits, options):
    content, rng = ann.serialize(digits, **options), np.random.default_rng(0)
    for position in [*range(32), *rng.integers(32, len(content), 300), *range(-16, 0)]:
        damaged = bytearray(content)
        damaged[position] ^= 1 << rng.integers(8)
        if options and position in MARK:
            # Without its mark, a strict file is like one of Arm NN's own, and all that it says is intact.
            assert ann.serialize(ann.load(damaged)) == ann.serialize(ann.load(content))
        else:
            with pytest.raises(ann.FormatError):
                ann.load(damaged)


@pytest.mark.parametrize("options", FORMS)
def test_a_damaged_file_without_a_checksum_loads_or_is_an_error(digits, options, monkeypatch):
    monkeypatch.setattr("armnn_py.serializer.api.verify", lambda content: None)
    rng, refused = np.random.default_rng(0), 0
    for network in (digits, random_network(2, "float32"), random_network(5, "uint8")):
        content = ann.serialize(network, **options)
        for _ in range(100):
            damaged = bytearray(content)
            damaged[rng.integers(len(content))] = rng.choice([0, 1, 2, 127, 128, 255])
            refused += 1
            with contextlib.suppress(ann.Error):
                ann.load(damaged)
                refused -= 1
    assert refused > 30
