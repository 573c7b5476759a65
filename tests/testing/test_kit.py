import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends import Formulas, Refusal, Workload
from armnn_py.backends.cpu_ref import CpuRef
from armnn_py.graph import Descriptor
from armnn_py.testing import CASES, Verdict, check_backend, check_case, check_shapes
from tests.support.plugins import plug_in, registered

BY_NAME = {case.name: case for case in CASES}


def test_every_layer_that_a_backend_is_offered_has_a_case():
    exported = [getattr(layers, name) for name in layers.__all__]
    kinds = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, Descriptor)}
    assert kinds - {type(case.descriptor) for case in CASES} == {layers.If, layers.While, layers.StandIn}
    assert len(BY_NAME) == len(CASES)


def test_cpu_ref_keeps_the_interfaces_promises_in_every_case():
    report = check_backend("CpuRef")
    assert len(report.having(Verdict.PASSED)) == len(CASES), str(report)


@pytest.mark.parametrize("exact", [False, True])
def test_cpu_acc_passes(exact):
    cases = [case for case in CASES if case.dtype.is_integer or not exact]
    report = check_backend("CpuAcc", cases, exact=exact)
    assert report.ok, str(report)
    assert len(report.having(Verdict.PASSED)) > 0.75 * len(cases)


def faulty(fault):
    """A backend whose runs go through `fault(run, inputs, memory)`."""

    class Faulty(Workload):
        def __init__(self, inner):
            self.inner, self.memory = inner, []

        def run(self, inputs, control):
            return fault(lambda arrays: self.inner.run(arrays, control)[0], inputs, self.memory)

    return plug_in("Faulty", build=lambda self, subgraph: Faulty(CpuRef.build(self, subgraph)))


def two_steps_off(run, inputs, memory):
    return [run(inputs) ^ 2]


def widens(run, inputs, memory):
    return [run(inputs).astype(np.int32)]


def scribbles(run, inputs, memory):
    result = run(inputs)
    inputs[0][...] = 0
    return [result]


def reuses_its_result(run, inputs, memory):
    memory.append(run(inputs))
    memory[0][...] = memory[-1]
    return memory[:1]


def ignores_strides(run, inputs, memory):
    (x,) = inputs
    return [run([np.lib.stride_tricks.as_strided(x, strides=np.empty_like(x).strides)])]


@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        (two_steps_off, "differs in 555 of 555"),
        (widens, "is int32[3, 5, 37], not int8"),
        (scribbles, "changed an input"),
        (reuses_its_result, "once its inputs were reused"),
        (ignores_strides, "with strided inputs"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_faults_are_caught(fault, detail):
    with registered(faulty(fault)):
        outcome = check_case("Faulty", BY_NAME["Softmax-int8"])
    assert outcome.verdict is Verdict.FAILED
    assert detail in outcome.detail


def test_claiming_a_layer_and_then_failing_to_build_it_is_a_fault():
    def build(self, subgraph):
        raise ann.BackendError("out of registers")

    with registered(plug_in("Boastful", build=build)):
        assert "failed to build: out of registers" in str(check_backend("Boastful", CASES[:1]))


def test_an_exception_in_plan_is_a_fault_and_no_refusal():
    with registered(plug_in("Clumsy", plan=lambda self, layer: {}["tiles"])):
        outcome = check_case("Clumsy", CASES[0])
    assert outcome.verdict is Verdict.FAILED
    assert "KeyError: 'tiles'" in outcome.detail


def test_declining_everything_is_no_pass():
    with registered(plug_in("Idle", plan=lambda self, layer: Refusal("it is asleep"))):
        report = check_backend("Idle", CASES[:2])
    assert (report.ok, str(report)) == (False, "Idle: 0 passed, 2 declined, 0 failed")
    assert report.outcomes[0].detail == "it is asleep"


def test_a_missing_backend_is_an_error():
    with pytest.raises(ann.BackendError, match="no backend has this id"):
        check_backend("Absent")


def test_streams_of_shapes_find_a_backend_that_keeps_its_first_extents():
    class Stale(Workload):
        def __init__(self, subgraph):
            self.shape = Formulas(subgraph.outputs[0].info.shape)
            self.inner, self.first = CpuRef().build(subgraph), None

        def run(self, inputs, control):
            self.first = self.first or self.shape(control.extents)
            return [np.resize(*self.inner.run(inputs, control), self.first)]

    class Symbolic(CpuRef):
        id, interface_version = "Symbolic", 1

        def build(self, subgraph):
            return Stale(subgraph)

    cases = [case for case in CASES if isinstance(case.descriptor, layers.Softmax)][:1]
    with registered(Symbolic):
        (outcome,) = check_shapes("Symbolic", cases).outcomes
        assert (outcome.verdict, "the result of Softmax" in outcome.detail) == (Verdict.FAILED, True)
        Symbolic.takes_symbols = False
        with pytest.raises(ann.ArgumentError, match="does not take symbols"):
            check_shapes("Symbolic", cases)


def test_every_layer_infers_from_symbols_what_it_infers_from_numbers():
    report = check_shapes("CpuRef", {type(case.descriptor): case for case in reversed(CASES)}.values())
    assert report.ok, str(report)
