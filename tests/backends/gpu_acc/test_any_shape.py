"""One program serves every shape. PoCL takes seconds for each, so these are a few of CpuAcc's cases."""

import weakref

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.runtime import LayerProfiler
from tests.support.dynamic_models import function
from tests.support.graphs import assert_close, info, one_layer, run_reference
from tests.support.open_layers import LENGTHS, PICTURES, ROWS, SIDES, attention, floats
from tests.support.opencl import AS_GPU, pretend, spy
from tests.support.streams import assert_serves_all, counted_compilations

cl = pytest.importorskip("pyopencl")

from armnn_py.backends.gpu_acc import tuning, workload  # noqa: E402

DENSE = ROWS["dense"]()


def assert_right(model, network, x):
    assert_close([np.asarray(each) for each in model(x)], run_reference(network, np.asarray(x)))
    assert {row.backend for row in model.placement} == {"GpuAcc"}


@pytest.mark.parametrize(("name", "hardware"), [("dense", {}), ("int8 dense", AS_GPU), ("mean down", AS_GPU)])
def test_any_number_of_rows(name, hardware, monkeypatch):
    pretend(monkeypatch, **hardware)
    model = assert_serves_all(ROWS[name](), [[(n, 70)] for n in (200, *LENGTHS, 3000)], "GpuAcc")
    assert ("barrier" in model.show("opencl")) == (name == "mean down")


@pytest.mark.parametrize("hardware", [{}, AS_GPU], ids=["as it is", "as a GPU"])
def test_attention_over_any_lengths(hardware, monkeypatch):
    pretend(monkeypatch, **hardware)
    network = function([info((3, None, 16))] * 3, attention)
    pairs = [(20, 27), *zip(LENGTHS, LENGTHS, strict=True), (1, 40), (40, 1), (0, 9), (3, 1100)]
    assert_serves_all(network, [[(3, n, 16), (3, m, 16), (3, m, 16)] for n, m in pairs], "GpuAcc")


@pytest.mark.parametrize(("name", "hardware"), [("depthwise", {}), ("strided", AS_GPU), ("bilinear", {})])
def test_pictures_of_any_size(name, hardware, monkeypatch):
    pretend(monkeypatch, **hardware)
    assert_serves_all(PICTURES[name](), [[(1, *sides, 8)] for sides in SIDES], "GpuAcc")


def test_a_cache_grows_from_nothing_on_the_device(monkeypatch):
    network = one_layer(layers.Concat(1), info((2, None, 8)), info((2, None, 8)))
    model, expected = ann.compile(network, ["GpuAcc"], buffer_handles=True), floats(2, 5, 8)[:, :0]
    (cache,) = model(expected, expected)
    assert_close([cache.read()], [expected])
    copies = spy(monkeypatch, cl, "enqueue_copy")
    with counted_compilations() as counter:
        for count in (5, 1, 0, 9):
            new = floats(2, 9, 8)[:, :count]
            (cache,), expected = model(cache, new), np.concatenate([expected, new], 1)
            assert cache.shape == expected.shape
    assert (len(copies), counter) == (3, {})
    assert_close([cache.read()], [expected])


def test_the_device_holds_the_weights_once_and_the_largest_call(monkeypatch):
    alive, made = weakref.WeakSet(), []

    class Tracked(cl.Buffer):
        def __init__(self, *arguments, **named):
            super().__init__(*arguments, **named)
            alive.add(self)
            made.append(self.size)

    monkeypatch.setattr(cl, "Buffer", Tracked)
    model = ann.compile(DENSE, ["GpuAcc"], profiler=LayerProfiler())
    for rows in (20, 2, 300):
        assert_right(model, DENSE, floats(rows, 70))
    made.clear()
    for rows in (0, 299, 1, 300):
        assert_right(model, DENSE, floats(300, 70)[:rows])
    assert not made
    # The last panel of the weights overlaps the one before.
    assert sum(each.size for each in alive) < 4 * (300 * (70 + 100) + 1.5 * 70 * 100)


def test_a_call_that_the_device_cannot_hold_goes_to_the_next_backend(monkeypatch, driver):
    monkeypatch.setattr(type(driver.device), "max_mem_alloc_size", 100_000)
    model = ann.compile(DENSE, ["GpuAcc", "CpuRef"])
    for rows, backend in ((20, "GpuAcc"), (300, "CpuRef"), (30, "GpuAcc")):
        assert_close(model(x := floats(rows, 70)), run_reference(DENSE, x))
        assert {row.backend for row in model.placement} == {backend}


def test_only_a_long_call_is_cut_into_pieces(monkeypatch):
    monkeypatch.setattr(workload, "_LONGEST_WAIT", 500_000)
    model, launches = ann.compile(DENSE, ["GpuAcc"], threads=1), spy(monkeypatch, workload, "enqueue")
    assert_right(model, DENSE, floats(20, 70))
    assert len(launches) == 1
    assert_right(model, DENSE, floats(3000, 70))
    assert len(launches) > 2


def test_tuning_happens_for_the_first_call_only(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_PY_CACHE", str(tmp_path))
    searches, options = spy(monkeypatch, tuning, "_fastest"), {"GpuAcc": {"tune": True}}
    assert_serves_all(DENSE, [[(n, 70)] for n in LENGTHS], "GpuAcc", backend_options=options)
    assert len(searches) == 1


def test_the_schedule_names_the_symbols_and_the_source_does_not():
    network = ann.INetwork()
    rows = network.add_input(info((None, 70)), name="tokens")
    network.add_output(network.add(layers.FullyConnected(), rows, floats(100, 70), floats(100), name="dense"))
    model = ann.compile(network, ["GpuAcc"])
    model(floats(20, 70))
    assert " if tokens_0 >= " in model.show("schedule")
    assert "tokens" not in model.show("opencl")
