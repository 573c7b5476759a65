"""Models with loops and state, a backend that plays an accelerator, and a profiler that listens."""

from collections import defaultdict

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends import Refusal
from armnn_py.backends.cpu_ref import CpuRef
from armnn_py.layers import BinaryOperation, ComparisonOperation
from armnn_py.runtime import TelemetryProfiler
from tests.support.graphs import info
from tests.support.plugins import registered
from tests.support.tflite_models import TfliteModel, options

ADD, MUL = layers.ElementwiseBinary(BinaryOperation.ADD), layers.ElementwiseBinary(BinaryOperation.MUL)
COUNTER = info((), "int32")


def function(types, compute):
    """The network of `compute(add, *inputs)`, where `add` adds a layer with one result and returns that."""
    network = ann.INetwork()
    inputs = [network.add_input(each, name) for each, name in zip(types, "abcdef", strict=False)]
    results = compute(lambda *arguments, **named: network.add(*arguments, **named).output, *inputs)
    for result in results if isinstance(results, list | tuple) else [results]:
        network.add_output(result)
    return network


def repeated(tensor, step):
    """A network of (x, rounds) that applies `step(add, x)` that many times."""
    types = [COUNTER, COUNTER, tensor]
    condition = function(types, lambda add, i, n, x: add(layers.Comparison(ComparisonOperation.LESS), i, n, name="go"))
    body = function(types, lambda add, i, n, x: [add(ADD, i, 1, name="count"), n, step(add, x)])
    loop = layers.While(condition, body)
    return function([tensor, COUNTER], lambda add, x, n: x.layer.network.add(loop, 0, n, x, name="loop").outputs[2])


def running_total(shape=(None,)):
    """Returns the sum of all the elements of all its inputs so far."""
    network = ann.INetwork()
    x, before = network.add_input(info(shape), "x"), network.add_state(np.zeros((), np.float32), "total")
    total = network.add(ADD, before, network.add(layers.Reduce(layers.ReduceOperation.SUM), x, list(range(len(shape)))))
    network.update_state("total", total)
    network.add_output(total, "total")
    return network


def tflite_counter(model, rounds, step):
    """Adds a WHILE over (count, value) to the first subgraph, with `step(model, value)` as its body's work."""
    first = model.input((2,))
    results = [model.tensor((), "int32"), model.output((2,))]
    callees = options(
        "While", condSubgraphIndex=len(model.model.subgraphs), bodySubgraphIndex=len(model.model.subgraphs) + 1
    )
    main = model.graph
    model.operator("WHILE", [model.constant(0), first], results, callees)
    model.start_subgraph()
    count, _ = model.input((), "int32"), model.input((2,))
    model.graph.outputs = [model.apply("LESS", [count, model.constant(rounds)], (), "bool")]
    model.start_subgraph()
    count, value = model.input((), "int32"), model.input((2,))
    model.graph.outputs = [model.apply("ADD", [count, model.constant(1)], (), "int32"), step(model, value)]
    model.graph = main


def tflite_bank():
    """A variable that starts at [1, 2]. The signature `deposit` adds to it, and `balance` gives its product with x."""
    model = TfliteModel()
    start = options("CallOnce", initSubgraphIndex=2)
    model.operator("CALL_ONCE", [], [], start)
    amount, handle = model.input((2,)), model.handle("money")
    total = model.apply("ADD", [model.apply("READ_VARIABLE", [handle], (2,)), amount], (2,))
    model.operator("ASSIGN_VARIABLE", [handle, total], [])
    model.graph.outputs = [total]
    model.signature("deposit", {"amount": amount}, {"total": total})
    model.start_subgraph()
    model.operator("CALL_ONCE", [], [], start)
    x, money = model.input((None, 2)), model.apply("READ_VARIABLE", [model.handle("money")], (2,))
    model.graph.outputs = [model.apply("MUL", [x, money], (None, 2)), model.apply("NEG", [money], (2,))]
    model.signature("balance", {"x": x}, dict(zip(["product", "debt"], model.graph.outputs, strict=True)))
    model.start_subgraph()
    initial = model.apply("NEG", [model.constant(np.float32([-1, -2]))], (2,))
    model.operator("ASSIGN_VARIABLE", [model.handle("money"), initial], [])
    return model


class Picky(CpuRef):
    """Like an accelerator, it needs known shapes. It declines layers called "slow", and fails to build "broken"."""

    id = "Picky"
    interface_version = 1
    takes_symbols = False
    option_names = frozenset({"built", "missing"})

    def __post_init__(self):
        if self.options.get("missing"):
            raise ann.BackendError("there is no device")

    def plan(self, layer):
        if layer.name.startswith("slow"):
            return Refusal("too slow")
        slots = [*filter(None, layer.sources), *layer.outputs]
        return super().plan(layer) if all(slot.info.is_static for slot in slots) else Refusal("unknown shape")

    def build(self, subgraph):
        if any(layer.name.startswith("broken") for layer in subgraph.layers):
            raise ann.BackendError("out of registers")
        self.options.get("built", []).append([slot.info.shape for slot in subgraph.inputs])
        return super().build(subgraph)


@pytest.fixture(autouse=True)
def picky():
    """Registers the backend for the tests of each module that imports this."""
    with registered(Picky):
        yield


def placed(model):
    return {row.name: row.backend for row in model.placement}


class Recorder(TelemetryProfiler):
    def __init__(self):
        self.heard = defaultdict(list)

    def report_settings(self, *arguments):
        self.heard["settings"].append(arguments)

    def report_telemetry_event(self, *arguments):
        self.heard["event"].append(arguments)

    def report_telemetry_op_event(self, *arguments):
        self.heard["op_event"].append(arguments)

    def report_begin_op_invoke_event(self, *arguments):
        self.heard["begin"].append(arguments)
        return len(self.heard["begin"]) - 1

    def report_end_op_invoke_event(self, *arguments):
        self.heard["end"].append(arguments)

    def report_op_invoke_event(self, *arguments):
        self.heard["measured"].append(arguments)
