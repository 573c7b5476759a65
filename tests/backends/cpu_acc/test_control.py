"""If and While as jumps in generated code."""

import signal

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.cpu_acc import workload
from armnn_py.optimizer import Stage
from armnn_py.runtime import LayerProfiler
from tests.support.dynamic_models import ADD, COUNTER, MUL, function, repeated
from tests.support.exporting import job_of, mismatches, run_exported
from tests.support.graphs import assert_close, assert_matches_reference, info
from tests.support.onnx_models import load, parsed, run_peer
from tests.support.streams import assert_serves_all, counted_compilations, random_extents

FLAG, VECTOR, TRIPLE = info((), "bool"), info((None,)), info((3,))
X = np.float32([1, 2, 3])
WEIGHTS = np.random.default_rng(0).normal(0, 0.4, (6, 6)).astype(np.float32)


def is_one_program(model):
    (stage,) = model.optimized.stages
    return isinstance(stage, Stage) and stage.backend.id == "CpuAcc"


def doubling(tensor=VECTOR):
    return repeated(tensor, lambda add, x: add(ADD, x, x, name="double"))


def choosing(tensor=VECTOR, otherwise=lambda add, x: add(MUL, x, x, name="square")):
    choice = layers.If(function([tensor], lambda add, x: add(ADD, x, x, name="double")), function([tensor], otherwise))
    return function([FLAG, tensor], lambda add, flag, x: add(ADD, add(choice, flag, x, name="if"), x, name="after"))


def test_a_while_takes_any_rounds_and_any_shape():
    calls = [[(extent,), np.array(rounds, np.int32)] for extent, rounds in random_extents(5, symbols=2)]
    model = assert_serves_all(doubling(), calls)
    assert is_one_program(model)
    within = {row.name: row.within for row in model.placement}
    assert within == {"go": ("loop.condition",), "count": ("loop.body",), "double": ("loop.body",)}


def test_an_if_takes_either_branch_and_placement_tells_them_apart():
    model = assert_serves_all(choosing(), [[np.array(each % 2 == 0), (each,)] for (each,) in random_extents(5)])
    assert is_one_program(model)
    within = [(row.name, row.within) for row in model.placement]
    assert within == [("double", ("if.then_branch",)), ("square", ("if.else_branch",)), ("after", ())]
    assert "unless" in model.show("schedule")


@pytest.mark.parametrize("otherwise", [lambda add, x: x, lambda add, x: x.layer.network.add_constant(X * 7)])
def test_a_branch_may_compute_nothing(otherwise):
    assert is_one_program(assert_matches_reference(choosing(TRIPLE, otherwise), inputs=[np.array(False), X]))


def test_values_that_swap_places_do_not_overwrite_each_other():
    types = [COUNTER, TRIPLE, TRIPLE]
    less = layers.Comparison(layers.ComparisonOperation.LESS)
    condition = function(types, lambda add, left, a, b: add(less, 0, left))
    loop = layers.While(condition, function(types, lambda add, left, a, b: [add(ADD, left, -1), b, a]))
    network = function(types, lambda add, *values: values[0].layer.network.add(loop, *values).outputs)
    assert is_one_program(assert_matches_reference(network, inputs=[np.array(3, np.int32), X, -X]))


def test_weights_that_pass_through_a_loop_are_never_moved():
    types = [COUNTER, info((1, 6)), info((6, 6))]
    less = layers.Comparison(layers.ComparisonOperation.LESS)
    body = function(types, lambda add, left, x, w: [add(ADD, left, -1), add(layers.FullyConnected(), x, w), w])
    loop = layers.While(function(types, lambda add, left, x, w: add(less, 0, left)), body)
    network = function(types[:2], lambda add, left, x: x.layer.network.add(loop, left, x, WEIGHTS).outputs[1])
    model = assert_matches_reference(network, inputs=[np.array(3, np.int32), WEIGHTS[:1]])
    assert "slide 24 B" in model.show("schedule")
    assert f"slide {WEIGHTS.nbytes} B" not in model.show("schedule")


def nesting(inner):
    """Runs `inner`, a network of (x, rounds), with 10 rounds in each round of its own."""
    call = layers.If(inner, function([inner.inputs[0].output.info, COUNTER], lambda add, x, rounds: x))
    positive = layers.Comparison(layers.ComparisonOperation.LESS)
    first = layers.Gather()
    return lambda add, x: add(call, add(positive, 0.0, add(first, x, 0)), x, 10)


@pytest.mark.parametrize("options", [{}, {"pin": {"outer": "CpuRef"}}])
def test_inner_rounds_count_towards_the_limit_of_the_outermost_loop(options):
    step = nesting(repeated(TRIPLE, lambda add, x: add(ADD, x, 1.0)))
    model = ann.compile(repeated(TRIPLE, lambda add, x: add(MUL, step(add, x), X, name="outer")), **options)
    assert is_one_program(model) == (not options)
    with ann.limits.changed(loop_rounds=22):
        for _ in range(2):
            assert_close(model(X, 2), [((X + 10) * X + 10) * X])
    with ann.limits.changed(loop_rounds=21), pytest.raises(ann.LimitError, match=r"'loop'.* reached round 22"):
        model(X, 2)


def test_a_bad_index_in_one_round_fails_the_run():
    network = repeated(COUNTER, lambda add, at: add(layers.Gather(), np.int32([1, 2, 9, 0]), at, name="follow"))
    model = ann.compile(network, ["CpuAcc"])
    assert is_one_program(model)
    with pytest.raises(ann.ExecutionError, match=r"follow.*out of bounds"):
        model(0, 2**31 - 1)
    assert model(0, 3) == (9,)


def test_a_bad_index_matters_only_in_the_branch_that_runs():
    picks = function([COUNTER], lambda add, at: add(layers.Gather(), np.int32([5, 6]), at))
    choice = layers.If(picks, function([COUNTER], lambda add, at: at))
    model = ann.compile(function([FLAG, COUNTER], lambda add, flag, at: add(choice, flag, at)), ["CpuAcc"])
    assert is_one_program(model)
    with pytest.raises(ann.ExecutionError, match="out of bounds"):
        model(True, 7)
    assert (model(False, 7), model(True, 1)) == ((7,), (6,))


@pytest.mark.parametrize("error", [KeyboardInterrupt, ann.CancelledError])
def test_an_endless_loop_can_be_stopped(monkeypatch, error):
    model, run_phases = (
        ann.compile(repeated(TRIPLE, lambda add, x: add(ADD, x, 1.0))),
        workload.NativeWorkload._run_phases,
    )

    def stopped(*arguments):
        run_phases(*arguments)
        signal.raise_signal(signal.SIGINT) if error is KeyboardInterrupt else model.cancel()

    with monkeypatch.context() as patch, ann.limits.changed(loop_rounds=2**70):
        patch.setattr(workload.NativeWorkload, "_run_phases", stopped)
        with pytest.raises(error):
            model(X, 2**31 - 1)
    assert_close(model(X, 200_000), [X + 200_000])


def test_layers_that_fuse_across_the_border_of_a_loop_keep_their_rows():
    inner = doubling(TRIPLE).layers_of(layers.While)[0].descriptor

    def compute(add, x, rounds):
        last = x.layer.network.add(inner, 0, add(ADD, rounds, 1, name="before"), x).outputs[2]
        return [last, add(MUL, last, last, name="after")]

    model = assert_matches_reference(function([TRIPLE, COUNTER], compute), inputs=[X, np.array(2, np.int32)])
    assert [row.name for row in model.placement] == ["before", "go", "count", "double", "after"]


def test_a_profile_has_the_layers_that_ran():
    profiler = LayerProfiler()
    ann.compile(choosing(TRIPLE), ["CpuAcc"], profiler=profiler)(True, X)
    assert [row.layer for row in profiler.rows] == ["if", "double", "after"]


SCAN = """(float[2, 6] start, float[LENGTH, 2, 6] x) => (float[2, 6] last, float[LENGTH, 2, 6] y) {
    last, y = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = body(float[2, 6] h, float[2, 6] row)
        => (float[2, 6] next, float[2, 6] out) {
        mixed = MatMul(h, w)  sum = Add(mixed, row)  next = Tanh(sum)  out = Neg(next)
    }>(start, x)
}"""
FOR = """(float[2, 6] start, float[LENGTH, 2, 6] x) => (float[2, 6] last, float[LENGTH, 2, 6] y) {
    shape = Shape(x)  zero = Constant<value_int = 0>()  length = Gather(shape, zero)
    last, y = Loop<body = body(int64 i, bool go, float[2, 6] h) => (bool again, float[2, 6] next, float[2, 6] out) {
        row = Gather(x, i)  mixed = MatMul(h, w)  next = Add(mixed, row)  out = Tanh(next)  again = Identity(go)
    }>(length, , start)
}"""


def sequence(length):
    return WEIGHTS[:2], np.random.default_rng(length).standard_normal((length, 2, 6), np.float32)


@pytest.mark.parametrize("text", [SCAN, FOR], ids=["Scan", "Loop"])
def test_onnx_loops_stack_their_rows_in_place(text):
    proto = parsed(text, w=WEIGHTS)
    model = ann.compile(load(proto), ["CpuAcc"])
    for number, (length,) in enumerate(random_extents(4, low=1)):
        with counted_compilations() as counter:
            assert_close(model(*sequence(length)), run_peer(proto, *sequence(length)), tolerance=1e-3)
        assert is_one_program(model)
        assert not (number and counter)
    assert_close(ann.compile(load(proto))(*sequence(0)), sequence(0))


def test_a_sequence_that_a_loop_appends_to_is_stacked():
    proto = parsed(
        """(float[2, 6] start, float[LENGTH, 2, 6] x) => (float[LENGTH, 2, 6] y) {
            shape = Shape(x)  zero = Constant<value_int = 0>()  length = Gather(shape, zero)  empty = SequenceEmpty()
            last, rows = Loop<body = body(int64 i, bool go, float[2, 6] h, seq(float[2, 6]) kept)
                => (bool again, float[2, 6] next, seq(float[2, 6]) longer) {
                row = Gather(x, i)  next = Add(h, row)  longer = SequenceInsert(kept, next)  again = Identity(go)
            }>(length, , start, empty)
            y = ConcatFromSequence<axis = 0, new_axis = 1>(rows)
        }"""
    )
    model = ann.compile(load(proto))
    for length in (9, 1, 50):
        assert_close(model(*sequence(length)), run_peer(proto, *sequence(length)))
        assert "for round <" in model.show("kernels")


def test_an_input_may_give_the_number_of_rows():
    text = FOR.replace("] x) =>", "] x, int64 count) =>").replace("(length, , start)", "(count, , start)")
    proto = parsed(text.replace("float[LENGTH, 2, 6] y", "float[N, 2, 6] y"), w=WEIGHTS)
    model = ann.compile(load(proto), ["CpuAcc"])
    for count in (7, 1, 9):
        inputs = *sequence(9), np.array(count)
        assert_close(model(*inputs), run_peer(proto, *inputs), tolerance=1e-3)
        assert "for round <" in model.show("kernels")


@pytest.mark.parametrize(("length", "is_loop"), [(5, False), (100, True)])
def test_only_a_short_counted_loop_is_unrolled(length, is_loop):
    network = load(parsed(SCAN.replace("LENGTH", str(length)), w=WEIGHTS))
    model = assert_matches_reference(network, inputs=sequence(length))
    assert any(row.within for row in model.placement) == is_loop


def test_loops_and_branches_are_exported(tmp_path):
    jobs = [
        job_of("while", doubling(TRIPLE), [X, np.array(5, np.int32)]),
        job_of("if", choosing(TRIPLE), [np.array(False), X]),
        job_of("scan", load(parsed(SCAN.replace("LENGTH", "1100"), w=WEIGHTS / 2)), sequence(1100)),
    ]
    assert not mismatches(jobs, run_exported(tmp_path, jobs))
