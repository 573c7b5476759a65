"""Cancellation and telemetry."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.runtime import LayerProfiler, TelemetryProfiler
from armnn_py.runtime.telemetry import Step
from tests.support.dynamic_models import ADD, Recorder, function, repeated, running_total
from tests.support.dynamic_models import picky as picky
from tests.support.graphs import assert_close, info

X = np.float32([1, 2, 3])
OK, FAILED = 2**32, 2**32 + 1
FOREVER = 2**31 - 1


class OnStep(TelemetryProfiler):
    def __init__(self, action):
        self.action = action

    def report_begin_op_invoke_event(self, name, op_index, subgraph_index):
        self.action(name)


def counting(**options):
    return ann.compile(repeated(info((3,)), lambda add, x: add(ADD, x, 1.0, name="step")), **options)


@pytest.mark.parametrize("backends", [["CpuRef"], None])
def test_another_thread_cancels_a_loop_and_the_model_works_afterwards(backends):
    running = threading.Event()
    model = counting(backends=backends, profiler=OnStep(lambda step: running.set()))
    with ann.limits.changed(loop_rounds=FOREVER), ThreadPoolExecutor(1) as pool:
        call = pool.submit(model, X, FOREVER)
        running.wait()
        model.cancel()
        with pytest.raises(ann.CancelledError):
            call.result()
    model.cancel()
    assert_close(model(X, 2), [X + 2])


def test_a_compiled_subgraph_stops_before_its_next_kernel():
    measured, watcher = [], OnStep(lambda step: model.cancel())
    watcher.report_op_invoke_event = lambda step, *rest: measured.append(step.layer)
    network = function([info((3,))], lambda add, x: add(layers.Softmax(), x, name="softmax"))
    model = ann.compile(network, ["CpuAcc"], profiler=watcher)
    with pytest.raises(ann.CancelledError):
        model(X)
    assert measured == []
    watcher.action = lambda step: None
    model(X)
    assert measured == ["softmax"]


def test_ctrl_c_stops_a_loop():
    model = counting()
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with ann.limits.changed(loop_rounds=FOREVER), pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        model(X, FOREVER)
    assert_close(model(X, 2), [X + 2])


def test_a_cancelled_call_leaves_the_state():
    watcher = OnStep(lambda step: None)
    model = ann.compile(running_total(), ["CpuRef"], profiler=watcher)
    model(X)
    watcher.action = lambda step: model.cancel()
    with pytest.raises(ann.CancelledError):
        model(X)
    assert model.state == {"total": 6}


def test_a_failing_layer_is_reported_once_and_every_step_ends():
    recorder = Recorder()
    network = repeated(info((3,)), lambda add, x: add(layers.Gather(), X, add(layers.Cast(ann.DataType.INT32), x)))
    model = ann.compile(network, ["CpuRef"], profiler=recorder)
    with pytest.raises(ann.ExecutionError):
        model(X, 1)
    assert [name for name, _ in recorder.heard["settings"]] == ["compile"]
    assert recorder.heard["op_event"] == [("Gather", -1, 0, FAILED)]
    assert recorder.heard["event"] == [("Invoke", OK), ("Invoke", FAILED), ("Invoke", FAILED)]
    assert sorted(handle for (handle,) in recorder.heard["end"]) == list(range(len(recorder.heard["begin"])))


def test_the_table_counts_each_layer_and_no_enclosing_step():
    profiler = LayerProfiler()
    model = counting(backends=["Picky"], profiler=profiler)
    model(X, 9)
    profiler.reset()
    model(X, 3)
    assert [(row.layer, row.calls) for row in profiler.rows] == [("go", 4), ("count", 3), ("step", 3)]
    assert all(row.microseconds > 0 for row in profiler.rows)
    assert len(profiler.table().splitlines()) == 4


def test_the_trace_nests_steps_and_keeps_names_as_text(tmp_path):
    profiler, name = LayerProfiler(), '"</script>\x1b[31m'
    ann.compile(repeated(info((3,)), lambda add, x: add(ADD, x, x, name=name)), ["CpuRef"], profiler=profiler)(X, 1)
    profiler.write_chrome_trace(tmp_path / "trace.json")
    *inner, loop = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["layer"] for event in inner] == ["go", "count", name, "go"]
    assert loop["name"] == "While"
    assert all(loop["ts"] <= event["ts"] <= event["ts"] + event["dur"] <= loop["ts"] + loop["dur"] for event in inner)
    assert "\x1b" not in profiler.table()
    with pytest.raises(ann.FormatError, match="cannot write"):
        profiler.write_chrome_trace(tmp_path / "missing" / "trace.json")


def test_measured_steps_follow_one_another_in_a_bounded_trace():
    profiler, network = LayerProfiler(trace_events=3), function([info((3,))], lambda add, x: add(ADD, x, x))
    step = Step.of((network.layers[1],), "CpuAcc")
    for _ in range(5):
        profiler.report_op_invoke_event(step, 1e9, -1, 0)
    starts = [event["ts"] for event in profiler.chrome_trace()["traceEvents"]]
    assert [later - earlier for earlier, later in pairwise(starts)] == pytest.approx([1e9, 1e9])
    assert (profiler.rows[0].calls, profiler.rows[0].microseconds) == (5, 5e9)


def test_a_trace_cannot_have_a_negative_length():
    with pytest.raises(ann.ArgumentError, match="trace_events"):
        LayerProfiler(trace_events=-1)
