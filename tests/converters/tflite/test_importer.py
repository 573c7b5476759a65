"""Files, signatures, subgraphs, variables and custom operators."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

import armnn_py as ann
from armnn_py.converters import tflite
from armnn_py.converters.tflite.node import CONVERTERS
from tests.support.dynamic_models import MUL, tflite_bank, tflite_counter
from tests.support.graphs import assert_close, run_reference
from tests.support.tflite_models import TfliteModel, litert_reference, options, run_litert

X = np.float32([3, -4])


def assert_calls_match_litert(model, *calls):
    """Both keep their state from one call to the next."""
    ours, theirs = ann.compile(ann.load(bytes(model))), litert_reference(model)
    theirs.allocate_tensors()
    for inputs in calls:
        for detail, value in zip(theirs.get_input_details(), inputs, strict=True):
            theirs.set_tensor(detail["index"], value)
        theirs.invoke()
        assert_close(
            ours(*inputs), [np.asarray(theirs.get_tensor(each["index"])) for each in theirs.get_output_details()]
        )


def unary(name, settings=None):
    model = TfliteModel()
    model.operator(name, [model.input((2,))], [model.output((2,))], settings)
    return model


@pytest.fixture
def converters():
    before = dict(CONVERTERS)
    yield
    CONVERTERS.clear()
    CONVERTERS.update(before)


def scale(node):
    return node.emit(MUL, node.input(0), np.float32(node.flex_options["factor"]))


@pytest.mark.parametrize(("name", "unset"), [("NEG", "builtinCode"), ("NEG", "deprecatedBuiltinCode"), ("SIGN", None)])
def test_the_larger_operator_code_counts(name, unset):
    model = unary(name)
    if unset:
        setattr(model.model.operatorCodes[0], unset, 0)
    assert_close(run_reference(ann.load(bytes(model)), X), run_litert(unary(name), X))


def test_outputs_are_bound_by_tensor():
    model = TfliteModel()
    x = model.input((2,))
    first, second = model.apply("NEG", [x], (2,)), model.apply("ABS", [x], (2,))
    model.graph.outputs = [second, x, first, second]
    assert_close(run_reference(ann.load(bytes(model)), X), [abs(X), X, -X, abs(X)])


def test_one_error_lists_the_missing_operators_of_all_the_subgraphs_in_use():
    model = unary("FlexErf")
    tflite_counter(model, 1, lambda model, x: model.apply("Mine", [model.apply("Mine", [x], (2,))], (2,)))
    model.start_subgraph()
    model.operator("Unused", [], [])
    with pytest.raises(ann.UnsupportedError, match=r"no converter: FlexErf, Mine \(2 times\)$"):
        ann.load(bytes(model))


def test_buffers_and_custom_options_may_follow_the_flatbuffer(converters):
    tflite.converts("Scale")(scale)
    model, attributes = TfliteModel(), bytes(flexbuffers.Dumps({"factor": 2}))
    operator = model.operator("Scale", [model.constant(X)], [model.output((2,))])
    model.model.buffers[1] = schema.BufferT(offset=1001, size=X.nbytes)
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 1001 + X.nbytes, len(attributes)
    content = bytes(model).ljust(1001) + X.tobytes() + attributes
    assert_close(run_reference(ann.load(content)), [2 * X])
    with pytest.raises(ann.FormatError, match="truncated"):
        ann.load(content[:-1])


def test_a_converter_for_a_custom_operator(converters):
    tflite.converts("Scale")(scale)
    assert_close(run_reference(ann.load(bytes(unary("Scale", flexbuffers.Dumps({"factor": 0.5})))), X), [X / 2])
    with pytest.raises(ann.FormatError, match=r"Scale:0.*FlexBuffers"):
        ann.load(bytes(unary("Scale", b"\xff")))
    tflite.converts("Scale")(lambda node: None)
    with pytest.raises(ann.FormatError, match="must return an output slot"):
        ann.load(bytes(unary("Scale")))
    with pytest.raises(ann.ArgumentError, match="names of its operators"):
        tflite.converts(scale)


def test_a_custom_converter_deals_in_slots(converters):
    @tflite.converts("Square")
    def square(node):
        assert node.inputs == [node.input(0)] == [node.optional(0)]
        assert (node.optional(1), node.custom_options, node.results) == (None, b"", [node.result])
        doubled = node.data.add(MUL, node.input(0), np.float32(2))
        result = node.emit(MUL, doubled, node.input(0))
        assert {type(node.input(0)), type(doubled), type(result)} == {ann.OutputSlot}
        return [result]

    assert_close(run_reference(ann.load(bytes(unary("Square"))), X), [2 * X * X])


def test_a_composite_runs_as_its_decomposition_or_its_own_converter(converters):
    attributes = list(flexbuffers.Dumps({"factor": 3}))
    composite = options(
        "StableHLOComposite", name="my.op", decompositionSubgraphIndex=1, compositeAttributes=attributes
    )
    model = unary("STABLEHLO_COMPOSITE", composite)
    model.start_subgraph()
    model.operator("NEG", [model.input((2,))], [model.output((2,))])
    assert_calls_match_litert(model, [X])
    assert [row.name for row in ann.compile(ann.load(bytes(model))).placement] == ["NEG:1.0"]
    tflite.converts("my.op")(scale)
    assert_close(run_reference(ann.load(bytes(model)), X), [3 * X])


def test_a_subgraph_may_not_call_itself():
    with pytest.raises(ann.FormatError, match="calls itself"):
        ann.load(bytes(unary("STABLEHLO_COMPOSITE", options("StableHLOComposite", name="again"))))


def test_a_signature_picks_a_subgraph_and_names_its_ends():
    content = bytes(tflite_bank())
    model = ann.compile(ann.load(content, signature="balance"))
    assert [binding.name for binding in (*model.inputs, *model.outputs)] == ["x", "product", "debt"]
    assert_close(model(x=[X, X]), [np.float32([[3, -8]] * 2), np.float32([-1, -2])])
    with pytest.raises(ann.ArgumentError, match=r"no signature 'rob'; the model has \['deposit', 'balance'\]"):
        ann.load(content, signature="rob")


def test_a_reset_returns_a_variable_to_what_call_once_computed():
    assert_calls_match_litert(tflite_bank(), [X], [X], [X])
    model = ann.compile(ann.load(bytes(tflite_bank())))
    first = model(X)
    model.reset_state()
    assert_close(model(X), first)


def add_to(model, handle, value):
    total = model.apply("ADD", [model.apply("READ_VARIABLE", [handle], (2,)), value], (2,))
    model.operator("ASSIGN_VARIABLE", [handle, total], [])
    return total


def with_variables(*names):
    model = TfliteModel()
    model.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    main = model.graph
    model.start_subgraph()
    for number, name in enumerate(names):
        model.operator("ASSIGN_VARIABLE", [model.handle(name), model.constant(np.float32([number, 1]))], [])
    model.graph = main
    return model


def read_out(model, *names):
    model.graph.outputs += [model.apply("READ_VARIABLE", [model.handle(name)], (2,)) for name in names]


def test_a_loop_changes_variables():
    model = with_variables("a", "b")
    tflite_counter(model, 3, lambda model, x: add_to(model, model.handle("a"), add_to(model, model.handle("b"), x)))
    read_out(model, "a", "b")
    assert_calls_match_litert(model, [X], [X])


def test_branches_change_different_variables_and_take_handles():
    model = with_variables("a", "b", "c")
    operands = [model.input((1,), "bool"), model.handle("b"), model.input((2,))]
    model.operator("IF", operands, [model.output((2,))], options("If", thenSubgraphIndex=2, elseSubgraphIndex=3))
    read_out(model, "a", "b", "c")
    model.start_subgraph()
    handle, x = model.input((), "resource"), model.input((2,))
    model.graph.outputs = [add_to(model, model.handle("a"), add_to(model, handle, x))]
    model.start_subgraph()
    handle, x = model.input((), "resource"), model.input((2,))
    add_to(model, model.handle("c"), x)
    model.graph.outputs = [model.apply("READ_VARIABLE", [handle], (2,))]
    assert_calls_match_litert(model, *([np.array([flag]), X] for flag in (True, False, False, True)))


def test_case_picks_a_branch_and_otherwise_the_last():
    model = TfliteModel()
    operands = [model.input((), "int32"), model.input((2,))]
    model.operator(
        "STABLEHLO_CASE", operands, [model.output((2,))], options("StablehloCase", branchSubgraphIndices=[1, 2, 3])
    )
    for name in ("NEG", "ABS", "SQUARE"):
        model.start_subgraph()
        model.operator(name, [model.input((2,))], [model.output((2,))])
    assert_calls_match_litert(model, *([np.int32(index), X] for index in range(-1, 4)))


def looping_bank():
    model = tflite_bank()
    model.graph = model.model.subgraphs[0]
    tflite_counter(model, 2, lambda model, x: add_to(model, model.handle("money"), x))
    model.graph.outputs.append(model.sparse(np.float32([[0, 1], [2, 0]])))
    return bytes(model)


INTACT = looping_bank()


@settings(max_examples=300)
@given(
    st.dictionaries(st.integers(8, len(INTACT) - 1), st.integers(0, 9) | st.integers(0, 255), min_size=1, max_size=3)
)
def test_a_damaged_file_loads_or_raises_our_error(damage):
    with suppress(ann.Error):
        assert ann.load(bytes(damage.get(at, byte) for at, byte in enumerate(INTACT))).layers is not None


def test_a_truncated_file_is_named_as_such():
    for size in range(8, len(INTACT) - 8, 37):
        with pytest.raises(ann.FormatError, match="truncated or damaged"):
            ann.load(INTACT[:size])


def test_loading_imports_nothing_heavy():
    script = "import sys, armnn_py; armnn_py.load(sys.stdin.buffer.read()); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], input=INTACT, capture_output=True, check=True
    ).stdout.split()
    assert not {b"tflite", b"numba", b"llvmlite", b"networkx", b"rich"} & set(loaded)
