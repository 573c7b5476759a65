"""Python hears of Ctrl-C only between native calls, so a long run is several."""

import signal

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.cpu_acc import workload
from armnn_py.backends.cpu_acc.scheduling import sharing
from armnn_py.backends.cpu_acc.scheduling.steps import steps_in
from tests.support.dynamic_models import function
from tests.support.graphs import assert_close, assert_matches_reference, info, one_layer, random_inputs, run_reference
from tests.support.schedules import change_costs, images_of, inverted_residual, shrink_machine


def test_ctrl_c_stops_a_long_compiled_subgraph_and_the_model_works_afterwards(monkeypatch):
    change_costs(monkeypatch, hertz=1000)
    network = function([info((4, 9))], lambda add, x: add(layers.Softmax(axis=0), add(layers.Softmax(), x)))
    model, inputs = ann.compile(network, ["CpuAcc"], threads=1), random_inputs(network)
    run_phases, calls = workload.NativeWorkload._run_phases, []

    def interrupted_once(*arguments):
        run_phases(*arguments)
        calls.append(arguments)
        if len(calls) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(workload.NativeWorkload, "_run_phases", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        model(*inputs)
    assert_close(model(*inputs), run_reference(network, *inputs))
    assert len(calls) > 2, "a whole run takes more calls than the interrupted one"


LARGE = {
    "convolution": lambda: one_layer(layers.Convolution2d(), info((1, 60, 30, 8)), np.ones((16, 5, 5, 8), np.float32)),
    "few large products": lambda: one_layer(layers.BatchMatMul(), info((2, 200, 64)), info((2, 64, 64))),
    "few long rows": lambda: one_layer(layers.Transpose(), info((2, 300, 100)), [0, 2, 1]),
    "bands": lambda: inverted_residual(batch=1, size=40, channels=8, expanded=32),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LARGE)
def test_one_large_kernel_is_many_short_phases(name, threads, monkeypatch):
    shrink_machine(monkeypatch, 50_000)
    change_costs(monkeypatch, hertz=500_000, multiply_adds=16)
    longest = 400_000
    (image,) = images_of(assert_matches_reference(LARGE[name](), threads=threads))
    durations = [sharing.duration(chunk, image.target.costs) for phase in image.schedule.phases for chunk in phase]
    assert sum(durations) > 8 * longest
    # A step takes whole tasks, so it may be a little longer.
    assert max(durations) < 2 * longest


def test_a_call_is_short_even_if_no_estimate_holds(monkeypatch):
    change_costs(monkeypatch, hertz=2e7)
    filters = np.random.default_rng(0).standard_normal((64, 3, 3, 64), np.float32) / 24
    network = one_layer(layers.Convolution2d(), info((1, 34, 34, 64)), filters)
    (image,) = images_of(assert_matches_reference(network, threads=1))
    costs, phases = image.target.costs, image.schedule.phases
    rows = [sum(s.last - s.first for s in steps_in(phase) if s.nest.kernel.estimate is not None) for phase in phases]
    assert sum(rows) == 32
    assert max(rows) * 32 * filters.size * costs.window_work < 2 * costs.longest_call
