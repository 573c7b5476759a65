"""Each option's effect, delegates and telemetry."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import lite
from armnn_py.backends import BufferHandle, Device, Refusal
from armnn_py.lite import Delegate, Interpreter, NnApiDelegate, RuntimeFlavor, TfLiteRuntime
from tests.support.dynamic_models import Recorder, tflite_counter
from tests.support.dynamic_models import picky as picky
from tests.support.needs import DIGITS, shared
from tests.support.plugins import plug_in, registered, remote
from tests.support.tflite_models import TfliteModel, options

Options = Interpreter.Options
X = np.float32([0.1, -0.7])
OK = 2**32
ACCELERATOR = [Device("chip", is_accelerator=True)]


def tripling():
    model = TfliteModel()
    x = model.input((2,))
    doubled = model.apply("ADD", [x, x], (2,), options=options("Add", fusedActivationFunction=1))
    model.graph.outputs = [model.apply("SUB", [doubled, model.apply("NEG", [x], (2,))], (2,))]
    return model


def ready(settings=None, model=None, **arguments):
    interpreter = Interpreter(model_content=bytes(model or tripling()), options=settings, **arguments)
    interpreter.allocate_tensors()
    return interpreter


def run(interpreter, x=X):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def backends(interpreter):
    return {row.backend for row in interpreter.placement}


def declining(backend_id, **members):
    return plug_in(backend_id, plan=lambda self, layer: Refusal("no"), **members)


def spying(backend_id, started, **members):
    return plug_in(backend_id, __post_init__=lambda self: started.append(self), **members)


def test_setters_chain_and_a_copy_has_lists_of_its_own():
    first = Options().set_num_threads(3).set_cancellable(True).add_delegate(Delegate("CpuRef")).add_delegate_factory(id)
    second = Options(first)
    assert vars(second) == vars(first)
    second.add_delegate(NnApiDelegate()).add_delegate_factory(id).set_num_threads(1)
    assert (len(first.delegates), len(first.delegate_factories), first.num_threads) == (1, 1, 3)


@pytest.mark.parametrize(
    "setter", ["add_delegate", "add_delegate_factory", "set_num_threads", "set_runtime", "set_telemetry_profiler"]
)
def test_a_setter_refuses_the_wrong_type(setter):
    with pytest.raises(ann.ArgumentError, match="'GpuAcc'"):
        getattr(Options(), setter)("GpuAcc")


def test_xnnpack_stands_for_cpu_acc():
    assert backends(ready()) == {"CpuAcc"}
    assert backends(ready(Options().set_use_xnnpack(False))) == {"CpuRef"}
    assert backends(ready(experimental_op_resolver_type=lite.OpResolverType.BUILTIN_REF)) == {"CpuRef"}


def test_node_fusion_can_be_disabled():
    plain = Options().set_use_xnnpack(False)
    assert (
        len(ready(plain, experimental_disable_delegate_node_fusion=True).placement) == len(ready(plain).placement) + 1
    )


def test_delegates_come_before_factories_then_nnapi_then_xnnpack():
    kinds = [*map(declining, ["A", "B", "C", "D"]), declining("Npu", devices=ACCELERATOR)]
    settings = Options().set_use_nnapi(True).add_delegate_factory(lambda flavor: Delegate("C"))
    settings.add_delegate(Delegate("B")).add_delegate_factory(lambda flavor: Delegate("A")).add_delegate(Delegate("D"))
    with registered(*kinds):
        row = ready(settings).placement[0]
    assert [key for key in row.declined if key != "GpuAcc"][:5] == ["B", "D", "C", "A", "Npu"]


def test_a_delegate_passes_its_options_and_may_repeat_a_backend():
    def build(backend, subgraph):
        if backend.options["fail"]:
            raise ann.BackendError("told to")
        return plug_in("Plain").build(backend, subgraph)

    with registered(plug_in("Twice", option_names={"fail"}, build=build)):
        interpreter = ready(experimental_delegates=[Delegate("Twice", {"fail": fail}) for fail in (True, True, False)])
    assert backends(interpreter) == {"Twice"}
    assert list(interpreter.placement[0].declined) == ["Twice", "Twice (2)"]
    np.testing.assert_allclose(run(interpreter), [0.3, -0.7], rtol=1e-6)


def test_the_interpreter_closes_what_factories_made_and_never_the_callers():
    mine, made = Delegate("Picky"), []

    def factory(flavor):
        made.append((flavor, Delegate("CpuRef")))
        return made[-1][1]

    settings = Options().add_delegate(mine).add_delegate_factory(factory).add_delegate_factory(lambda flavor: None)
    with ready(settings) as interpreter:
        assert [(flavor, delegate.closed) for flavor, delegate in made] == [(RuntimeFlavor.APPLICATION, False)]
    with pytest.raises(RuntimeError, match="closed"):
        interpreter.invoke()
    ready(settings)
    gc.collect()
    with pytest.raises(RuntimeError, match="no backend has this id") as held:
        ready(settings.add_delegate(Delegate("Absent")))
    assert isinstance(held.value, ann.BackendError)
    assert [delegate.closed for _, delegate in made] == [True] * 3
    assert not mine.closed
    with pytest.raises(RuntimeError, match="has been closed"):
        ready(Options().add_delegate(made[0][1]))


def test_load_delegate_takes_a_backend_or_arm_nns_library():
    assert backends(ready(experimental_delegates=[lite.load_delegate("Picky")])) == {"Picky"}
    with pytest.warns(UserWarning, match="logging-severity"):
        armnn = lite.load_delegate("lib/libarmnnDelegate.so", {"backends": "Picky,CpuRef", "logging-severity": "info"})
    assert backends(ready(experimental_delegates=[armnn])) == {"Picky"}
    for caught in (ValueError, OSError):
        with pytest.raises(caught, match=r"Failed to load delegate from libedgetpu\.so\.1"):
            lite.load_delegate("libedgetpu.so.1")


def test_nnapi_uses_accelerators_and_only_those():
    with registered(plug_in("Host")):
        assert "Host" not in backends(ready(Options().set_use_nnapi(True)))
    with registered(plug_in("Npu", devices=ACCELERATOR)):
        assert "Npu" not in backends(ready())
        assert backends(ready(Options().set_use_nnapi(True))) <= {"Npu", "GpuAcc"}


@pytest.mark.parametrize("allow", [False, True])
def test_the_nnapi_delegate_allows_fp16_for_the_accelerators_alone(allow):
    npus, others = [], []
    with registered(spying("Npu", npus, devices=ACCELERATOR), spying("Other", others)):
        ready(Options().add_delegate(NnApiDelegate().set_allow_fp16(allow)).add_delegate(Delegate("Other")))
    assert (npus[-1].settings.float16, others[-1].settings.float16) == (allow, False)


def test_threads_reach_the_backends():
    started = []
    with registered(spying("Spy", started)):
        for threads in (0, 1, 3, -1):
            ready(Options().set_num_threads(threads).add_delegate(Delegate("Spy")))
        ready(Options().add_delegate(Delegate("Spy")), num_threads=5)
    every_cpu = ann.runtime.CompileOptions().settings.threads
    assert [backend.settings.threads for backend in started] == [1, 1, 3, every_cpu, 5]
    with pytest.raises(ValueError, match="at least -1"):
        ready(Options().set_num_threads(-2))


def test_fp16_precision_is_deprecated_and_works():
    with pytest.warns(DeprecationWarning, match="NnApiDelegate"):
        halved = run(ready(Options().set_allow_fp16_precision_for_fp32(True)))
    assert halved.dtype == np.float32
    assert 1e-6 < np.abs(halved - run(ready())).max() < 1e-3


@pytest.mark.parametrize("allow", [False, True])
def test_buffer_handles_pass_from_one_interpreter_to_the_next(allow):
    copies = []
    with registered(remote("Remote", copies)):
        first, second = (
            ready(Options().add_delegate(Delegate("Remote")).set_allow_buffer_handle_output(allow)) for _ in "12"
        )
    output = first.get_output_details()[0]["index"]
    first.set_tensor(0, X)
    first.invoke()
    handle = first.get_buffer_handle(output)
    assert isinstance(handle, BufferHandle) == allow
    np.testing.assert_allclose(run(second, handle or first.get_tensor(output)), [0.9, -0.7], rtol=1e-6)
    assert copies == [("host", "Remote"), ("Remote", "host")] * (1 if allow else 2)
    np.testing.assert_array_equal(run(second), first.tensor(output)())


def test_cancelling_needs_the_option_which_backends_hear_of():
    started = []
    with registered(spying("Spy", started)):
        for allow in (False, True):
            ready(Options().set_cancellable(allow).add_delegate(Delegate("Spy")))
    assert [backend.settings.cancellable for backend in started] == [False, True]
    for cancel in (lambda it: it.cancel(), lambda it: it.set_cancelled(True)):
        with pytest.raises(RuntimeError, match="set_cancellable"):
            cancel(ready())


def test_set_cancelled_holds_until_it_is_cleared_and_cancel_does_not():
    interpreter = ready(Options().set_cancellable(True))
    expected = run(interpreter)
    interpreter.set_cancelled(True)
    interpreter.cancel()
    for _ in range(2):
        with pytest.raises(ann.CancelledError):
            run(interpreter)
    interpreter.set_cancelled(False)
    interpreter.cancel()
    np.testing.assert_array_equal(run(interpreter), expected)


def test_another_thread_cancels_an_endless_loop():
    model, running = TfliteModel(), threading.Event()
    tflite_counter(model, 2**31 - 1, lambda model, x: model.apply("NEG", [x], (2,)))
    struct = lite.TelemetryProfilerStruct(
        data=[],
        report_begin_op_invoke_event=lambda self, *step: running.set(),
        report_telemetry_event=lambda self, *event: self.data.append(event),
    )
    interpreter = ready(Options().set_cancellable(True).set_telemetry_profiler(struct), model)
    with ann.limits.changed(loop_rounds=2**31), ThreadPoolExecutor(1) as pool:
        call = pool.submit(interpreter.invoke)
        running.wait()
        interpreter.cancel()
        with pytest.raises(RuntimeError, match="cancelled"):
            call.result()
    assert struct.data[-1] == ("Invoke", OK + 8)


@pytest.mark.parametrize("runtime", [TfLiteRuntime.FROM_SYSTEM_ONLY, TfLiteRuntime.PREFER_SYSTEM_OVER_APPLICATION])
def test_the_systems_runtime_is_litert(runtime):
    flavors = []
    settings = Options().set_runtime(runtime).add_delegate_factory(flavors.append).add_delegate(NnApiDelegate())
    with ready(settings) as interpreter:
        assert flavors == [interpreter.runtime_flavor] == [RuntimeFlavor.SYSTEM]
        np.testing.assert_allclose(run(interpreter), run(ready()), rtol=1e-6)
        assert interpreter._get_ops_details()[-1]["op_name"] == "DELEGATE"
    assert ready(Options(settings).set_use_xnnpack(False))._get_ops_details()[-1]["op_name"] == "SUB"
    with pytest.raises(RuntimeError, match="closed"):
        interpreter.invoke()
    with pytest.raises(ValueError, match="SYSTEM runtime cannot use"):
        ready(Options(settings).add_delegate_factory(lambda flavor: Delegate("CpuRef")))
    with pytest.raises(ValueError, match="add_delegate_factory"):
        ready(settings.add_delegate(Delegate("CpuRef")))


@pytest.mark.parametrize("obstacle", ["cannot be imported", "cancellation"])
def test_only_prefer_falls_back_on_the_applications_runtime(monkeypatch, obstacle):
    settings = Options().set_cancellable(obstacle == "cancellation")
    if not settings.cancellable:
        monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    preferred = ready(settings.set_runtime(TfLiteRuntime.PREFER_SYSTEM_OVER_APPLICATION))
    assert preferred.runtime_flavor is RuntimeFlavor.APPLICATION
    with pytest.raises(RuntimeError, match=obstacle):
        ready(settings.set_runtime(TfLiteRuntime.FROM_SYSTEM_ONLY))


def test_operators_are_reported_by_name_and_index():
    recorder = Recorder()
    run(ready(Options().set_use_xnnpack(False).set_telemetry_profiler(recorder)))
    assert recorder.heard["begin"] == [("ADD", 0, 0), ("NEG", 1, 0), ("SUB", 2, 0)]
    assert recorder.heard["end"] == [(0,), (1,), (2,)]
    assert recorder.heard["event"] == [("Invoke", OK)]


def test_settings_come_first_and_describe_the_model_and_each_delegate():
    recorder = Recorder()
    settings = Options().set_telemetry_profiler(recorder).add_delegate(Delegate("Picky"))
    interpreter = ready(settings, DIGITS.read_bytes())
    (_, model), (name, delegate) = recorder.heard["settings"]
    detail = interpreter.get_input_details()[0]
    assert model.source == 1
    assert model.data["quantizations"][0][detail["index"]]["scales"] == [detail["quantization"][0]]
    assert (name, delegate.source) == ("Picky::Prepare", 2)
    assert 0 < delegate.data["nodes_delegated"] <= len(interpreter._get_ops_details())
    with pytest.raises(RuntimeError):
        ready(settings.add_delegate(Delegate("Absent")))
    assert recorder.heard["event"] == [("ModifyGraphWithDelegate", code) for code in (OK, OK, OK, OK + 2)]


def test_settings_name_the_converters_optimization_modes():
    recorder = Recorder()
    Interpreter(shared("conformance/models/mnist_lstm_int8.tflite"), options=Options().set_telemetry_profiler(recorder))
    assert recorder.heard["settings"][0][1].data["optimization_modes"] == ["PTQ_FULL_INTEGER"]


def test_all_six_callbacks_of_the_struct_fire():
    model, heard = TfliteModel(), {}
    indices = model.apply("CAST", [model.apply("ABS", [model.input((2,))], (2,))], (2,), "int32")
    model.operator("GATHER", [model.constant(X), indices], [model.output((2,))], options("Gather"))
    names = [field.name for field in fields(lite.TelemetryProfilerStruct)][1:]
    callbacks = {name: lambda struct, *arguments, name=name: struct.data.update({name: arguments}) for name in names}
    profiler = lite.make_telemetry_profiler(lite.TelemetryProfilerStruct(heard, **callbacks))
    interpreter = ready(Options().set_telemetry_profiler(profiler), model)
    run(interpreter)
    assert heard["report_op_invoke_event"][0].backend == "CpuAcc"
    with pytest.raises(RuntimeError, match="GATHER"):
        run(interpreter, X * 100)
    assert len(heard) == 6
    assert "GATHER" in heard["report_telemetry_op_event"][0]
    assert heard["report_telemetry_op_event"][-1] == heard["report_telemetry_event"][-1] == OK + 1
