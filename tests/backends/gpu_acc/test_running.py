"""Memory, waiting, caching, devices, and what happens when OpenCL fails."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends import BufferHandle, RunControl, list_backends
from armnn_py.runtime import LayerProfiler
from tests.support.graphs import assert_close, info, one_layer, random_inputs, run_reference
from tests.support.needs import DIGITS
from tests.support.opencl import AS_GPU, pretend, spy
from tests.support.processes import python

cl = pytest.importorskip("pyopencl")

from armnn_py.backends.gpu_acc import devices, tuning, workload  # noqa: E402
from armnn_py.backends.gpu_acc import driver as driver_module  # noqa: E402


def chain(size=16):
    """Four products of one shape, which share a kernel."""
    network, rng = ann.INetwork(), np.random.default_rng(0)
    value = network.add_input(info((size, size)), name="x")
    for name in "abcd":
        value = network.add(layers.FullyConnected(), value, rng.standard_normal((size, size), np.float32), name=name)
    network.add_output(value)
    return network


NETWORK = chain()
(X,) = random_inputs(NETWORK)


def test_a_run_copies_only_at_the_border_and_waits_once(monkeypatch):
    model = ann.compile(NETWORK, ["GpuAcc"])
    copies, waits = spy(monkeypatch, cl, "enqueue_copy"), spy(monkeypatch, cl, "wait_for_events")
    assert_close(model(X), run_reference(NETWORK, X))
    assert [named for _, named in copies] == [{"is_blocking": False}] * len(model.optimized.copies)
    assert (len(copies), len(waits)) == (2, 1)


def test_layers_of_one_shape_share_a_kernel_and_intermediates_share_memory(monkeypatch):
    programs, blocks = (
        spy(monkeypatch, driver_module.Driver, "_program"),
        spy(monkeypatch, driver_module.Driver, "zeros"),
    )
    ann.compile(NETWORK, ["GpuAcc"])
    assert [arguments[1].count("reqd_work_group_size") for arguments, _ in programs] == [1]
    assert sorted(arguments[1] for arguments, _ in blocks) == [X.nbytes, X.nbytes, 2 * X.nbytes]


def test_handles_pass_between_models_without_a_copy_and_never_change(monkeypatch):
    first, second = ann.compile(NETWORK, ["GpuAcc"], buffer_handles=True), ann.compile(NETWORK, ["GpuAcc"])
    (once,) = run_reference(NETWORK, X)
    copies = spy(monkeypatch, cl, "enqueue_copy")
    (handle,) = first(X)
    assert isinstance(handle, BufferHandle)
    assert_close(second(handle), run_reference(NETWORK, once))
    assert len(copies) == 2
    first(-X)
    assert_close([handle.read(), *second(X)], [once, once])


def test_threads_share_a_model():
    model, inputs = ann.compile(NETWORK, ["GpuAcc"]), [X * factor for factor in range(12)]
    with ThreadPoolExecutor(3) as pool:
        for results, x in zip(pool.map(model, inputs), inputs, strict=True):
            assert_close(results, run_reference(NETWORK, x))


def test_each_row_of_the_placement_is_timed_by_the_device():
    profiler = LayerProfiler()
    ann.compile(NETWORK, ["GpuAcc"], profiler=profiler)(X)
    assert sorted((row.layer, row.backend) for row in profiler.rows) == [(name, "GpuAcc") for name in "abcd"]
    assert all(row.microseconds > 0 for row in profiler.rows)


def test_a_cancellable_run_stops_between_kernels(monkeypatch):
    (stage,) = ann.optimize(NETWORK, ["GpuAcc"], cancellable=True).stages
    built, flag = stage.backend.build(stage.subgraph), ctypes.c_int32(0)
    launches, wait = spy(monkeypatch, workload, "enqueue"), cl.wait_for_events
    monkeypatch.setattr(cl, "wait_for_events", lambda events: (wait(events), setattr(flag, "value", 1)))
    with pytest.raises(ann.CancelledError):
        built.run([X], RunControl(flag))
    assert len(launches) == 2
    assert_close(built.run([X], RunControl()), run_reference(NETWORK, X))


@pytest.mark.parametrize("hardware", [{}, AS_GPU])
@pytest.mark.parametrize(
    "network",
    [
        one_layer(layers.Convolution2d(), info((2, 13, 40, 8)), np.arange(70 * 72.0, dtype="f").reshape(70, 3, 3, 8)),
        one_layer(layers.Reduce(layers.ReduceOperation.SUM), info((9, 4000)), [1]),
    ],
    ids=["convolution", "long sums"],
)
def test_a_long_kernel_is_many_launches_with_waits_between(network, hardware, monkeypatch):
    pretend(monkeypatch, **hardware)
    monkeypatch.setattr(workload, "_LONGEST_WAIT", 200)
    model, inputs = ann.compile(network, ["GpuAcc"], profiler=LayerProfiler()), random_inputs(network)
    launches, waits = spy(monkeypatch, workload, "enqueue"), spy(monkeypatch, cl, "wait_for_events")
    assert_close(model(*inputs), run_reference(network, *inputs))
    assert len(launches) >= 9
    assert len(waits) >= len(launches) - 2


def test_an_index_out_of_range_names_its_layer():
    model = ann.compile(one_layer(layers.Gather(), info((16, 16)), info((2,), "int32")), ["GpuAcc"])
    with pytest.raises(ann.ExecutionError, match=r"'layer'.*out of bounds"):
        model(X, [3, 16])
    np.testing.assert_array_equal(model(X, [3, -1])[0], X[[3, -1]])


def test_programs_are_cached_by_driver(monkeypatch, tmp_path, driver):
    monkeypatch.setenv("ARMNN_PY_CACHE", str(tmp_path))
    programs = spy(monkeypatch, cl, "Program")

    def compiles_source():
        programs.clear()
        assert_close(ann.compile(NETWORK, ["GpuAcc"], threads=10_000)(X), run_reference(NETWORK, X))
        return any(isinstance(arguments[1], str) for arguments, _ in programs)

    assert [compiles_source(), compiles_source()] == [True, False]
    monkeypatch.setattr(driver, "identity", "a newer driver")
    assert compiles_source()
    monkeypatch.setattr(driver_module, "cached", lambda key, build: b"another driver's binary")
    assert compiles_source()


def test_tuning_is_opt_in_and_remembered(monkeypatch, tmp_path):
    monkeypatch.setenv("ARMNN_PY_CACHE", str(tmp_path))
    network, searches = chain(64), spy(monkeypatch, tuning, "_fastest")
    inputs = random_inputs(network)
    for tune, expected in ((False, 0), (True, 1), (True, 1)):
        model = ann.compile(network, ["GpuAcc"], backend_options={"GpuAcc": {"tune": tune}})
        assert_close(model(*inputs), run_reference(network, *inputs))
        assert len(searches) == expected


def test_groups_shrink_until_the_compiled_kernels_allow_them(monkeypatch):
    pretend(monkeypatch, **AS_GPU)
    monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *_: 32)
    launches = spy(monkeypatch, workload, "enqueue")
    assert_close(ann.compile(NETWORK, ["GpuAcc"])(X), run_reference(NETWORK, X))
    assert {np.prod(arguments[2].code.group) for arguments, _ in launches} == {32}


def exhausted(*_, **__):
    raise MemoryError


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "reason"),
    [
        (driver_module, "program_source", lambda *_: ("not OpenCL C", {}), "BUILD_PROGRAM_FAILURE"),
        (cl, "Buffer", exhausted, "out of memory"),
    ],
)
def test_a_failed_build_moves_to_the_next_backend(monkeypatch, owner, name, stand_in, reason):
    monkeypatch.setattr(owner, name, stand_in)
    model = ann.compile(NETWORK, ["GpuAcc", "CpuRef"])
    assert all(row.backend == "CpuRef" and reason in row.declined["GpuAcc"] for row in model.placement)
    assert_close(model(X), run_reference(NETWORK, X))
    with pytest.raises(ann.UnsupportedError, match=reason):
        ann.compile(NETWORK, ["GpuAcc"])


def test_more_memory_than_the_device_has_is_refused_before_asking(driver):
    with pytest.raises(ann.BackendError, match="the device allows"):
        driver.require_room([2**40])
    with pytest.raises(ann.BackendError, match="the device has"):
        driver.require_room([2**26] * 2**16)


def test_alone_it_lists_all_that_it_cannot_take(monkeypatch):
    pretend(monkeypatch, has_float64=False)
    network = ann.INetwork()
    x = network.add_input(info((4,)))
    network.add_output(network.add(layers.NonZero(), x, name="where"))
    network.add_output(network.add(layers.Cast(ann.DataType.FLOAT64), x, name="widen"))
    with pytest.raises(ann.UnsupportedError, match=r"(?s)2 of the layers.*'where': GpuAcc: .*'widen': .*float64"):
        ann.compile(network, ["GpuAcc"])


def fake_device(name, kind, version="OpenCL 1.2", unified=True):
    platform = SimpleNamespace(name="Some Vendor")
    traits = {"available": True, "compiler_available": True, "host_unified_memory": unified}
    return SimpleNamespace(name=name, type=kind, version=version, platform=platform, **traits)


def test_devices_are_chosen_by_preference_kind_name_or_position(monkeypatch):
    gpu, cpu = cl.device_type.GPU, cl.device_type.CPU
    found = [
        fake_device("pthread", cpu),
        fake_device("Ancient", gpu, "OpenCL 1.1"),
        fake_device("Mali-G78", gpu, "OpenCL 3.0 v1.r32"),
        fake_device("Radeon", gpu, unified=False),
    ]
    monkeypatch.setattr(cl, "get_platforms", lambda: [SimpleNamespace(get_devices=lambda: found)])
    chosen = [devices.choose_device(wanted).name for wanted in (None, "gpu", "CPU", "mali", "vendor", 1, "2")]
    assert chosen == ["Radeon", "Radeon", "pthread", "Mali-G78", "Radeon", "Mali-G78", "pthread"]
    for wanted in ("Ancient", 78, -1):
        with pytest.raises(ann.BackendError, match=r"there are 0: Radeon \(gpu\), 1: Mali"):
            devices.choose_device(wanted)


def test_without_a_device_the_next_backend_runs(monkeypatch):
    monkeypatch.setattr(cl, "get_platforms", list)
    with pytest.warns(RuntimeWarning, match="GpuAcc is unavailable: no device"):
        assert {row.backend for row in ann.compile(NETWORK, ["GpuAcc", "CpuRef"]).placement} == {"CpuRef"}
    assert "no device" in next(status.unavailable for status in list_backends() if status.id == "GpuAcc")


@pytest.mark.parametrize("options", [{"device": 1.5}, {"tune": "yes"}, {"float16_arithmetic": None}, {"speed": 11}])
def test_wrong_options_are_refused(options):
    with pytest.raises(ann.ArgumentError, match=next(iter(options))):
        ann.compile(NETWORK, ["GpuAcc", "CpuRef"], backend_options={"GpuAcc": options})


def test_without_pyopencl_the_reason_says_what_to_install():
    script = "import sys; sys.modules['pyopencl'] = None; from armnn_py.cli import main; main(['backends'])"
    assert "pip install pyopencl" in python("-c", script)


def test_a_forked_child_gets_an_error_and_can_exit():
    script = f"""
import os, sys, numpy as np, armnn_py as ann
model = ann.compile(ann.load({str(DIGITS)!r}), ["GpuAcc"])
pixels = np.zeros((1, 8, 8, 1), np.int8)
model(pixels)
if not os.fork():
    try:
        model(pixels)
    except ann.ExecutionError as error:
        print(error)
    sys.exit()
assert os.wait()[1] == 0
model(pixels)
"""
    assert "after a fork" in python("-c", script, timeout=600)
