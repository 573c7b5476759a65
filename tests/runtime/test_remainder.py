"""Shapes that the data gives in the middle of a run."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.cli.report import describe
from armnn_py.layers import ComparisonOperation, ReduceOperation
from armnn_py.optimizer import OptimizerOptions, RemainderStage
from tests.support.dynamic_models import ADD, MUL, Recorder, function, placed, repeated
from tests.support.graphs import assert_close, info, run_reference
from tests.support.streams import assert_serves_all, counted_compilations

RNG = np.random.default_rng(0)
WEIGHTS = RNG.standard_normal((5, 4)).astype(np.float32)


def floats(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def cuts(model):
    return [stage for stage in model.optimized.stages if isinstance(stage, RemainderStage)]


def positive_rows(add, x):
    is_positive = add(layers.Comparison(ComparisonOperation.GREATER), add(layers.Gather(1), x, 0), 0.0)
    found = add(layers.NonZero(ann.DataType.INT32), is_positive, name="find")
    return add(layers.Gather(), x, add(layers.Reshape(), found, [-1]))


def rows_with(positive, negative):
    x = floats(positive + negative, 4)
    x[:, 0] = RNG.permutation([1] * positive + [-1] * negative)
    return x


def assert_only_finding_falls_back(network, calls, compilations=1, **options):
    model = ann.compile(network, **options)
    for number, x in enumerate(calls):
        with counted_compilations() as counter:
            results = model(x)
        assert number < compilations or not counter
        assert {row.name for row in model.placement if row.backend != "CpuAcc"} == {"find"}
        assert_close(results, run_reference(network, x), tolerance=2e-2 if options else 1e-4)
    return model


@pytest.mark.parametrize("options", [{}, {"float16": True}])
def test_the_layers_after_non_zero_compile_once(options):
    def compute(add, x):
        rows = add(layers.Activation(), add(layers.FullyConnected(), positive_rows(add, x), WEIGHTS))
        # The mean has a known shape, but must not end the cut.
        mean = add(MUL, add(layers.Reduce(ReduceOperation.MEAN), rows, [0]), 0.5)
        return [add(ADD, rows, mean), add(layers.ShapeOf(), x)]

    calls = [rows_with(*counts) for counts in [(3, 4), (1, 1), (9, 0), (20, 13)]]
    assert len(cuts(assert_only_finding_falls_back(function([info((None, 4))], compute), calls, **options))) == 1


def test_a_cut_ends_where_the_shapes_are_known_again():
    def compute(add, x):
        for _ in range(3):
            x = add(ADD, x, add(layers.Reduce(ReduceOperation.MAX), positive_rows(add, x), [0]))
        return add(layers.Softmax(), x, name="last")

    calls = [rows_with(*counts) for counts in [(3, 4), (1, 1), (9, 2)]]
    model = assert_only_finding_falls_back(function([info((None, 4))], compute), calls)
    assert [layer.name for layer in model.optimized.stages[-1].subgraph.layers][-1] == "last"


def test_no_rows_are_right_too():
    network = function([info((None, 4))], lambda add, x: add(layers.FullyConnected(), positive_rows(add, x), WEIGHTS))
    model = ann.compile(network)
    for x in (rows_with(0, 3), rows_with(2, 3), rows_with(0, 0), rows_with(0, 5)):
        assert_close(model(x), run_reference(network, x))


def test_shapes_that_come_from_one_value_share_its_symbol():
    def compute(add, x, durations):
        frames = add(layers.Reduce(ReduceOperation.SUM), add(layers.Cast(ann.DataType.INT32), durations), [0])
        shape = add(layers.Stack(), add(MUL, frames, 2), 4)
        places = add(layers.Range(), 0.0, add(layers.Cast(ann.DataType.FLOAT32), add(ADD, frames, frames)), 1.0)
        return add(MUL, add(layers.BroadcastTo(), x, shape), add(layers.ExpandDims(), places, [1]))

    network = function([info((4,)), info((None,))], compute)
    calls = [[(4,), np.float32(each)] for each in ([2, 3], [1, 0, 0], [7] * 9)]
    (cut,) = cuts(assert_serves_all(network, calls))
    assert str(cut.children[0].network.outputs[0].inputs[0].info) == "float32[2*value1_0_0, 4]"


def test_a_shape_that_is_an_input_is_steered_by_its_values():
    def compute(add, x, shape):
        return add(layers.Softmax(), add(layers.Reshape(), x, shape, name="at"))

    network = function([info((24,)), info((2,), "int32")], compute)
    shapes = [[4, 6], [-1, 3], [2, 12], [24, 1], [-1, 8]]
    model = assert_serves_all(network, [[(24,), np.int32(shape)] for shape in shapes], compilations=2)
    for misfit in ([5, 5], [-2, -12]):
        with pytest.raises(ann.ExecutionError, match="'at'"):
            model(floats(24), misfit)
    with pytest.raises(ann.LimitError):
        ann.compile(function([info((1,), "int32")], lambda add, n: add(layers.BroadcastTo(), 1.0, n)))([2**31 - 1])


def test_a_bound_may_count_from_the_end():
    network = function(
        [info((9, 4)), info((1,), "int32")], lambda add, x, at: add(layers.StridedSlice(), x, at, [9], [1])
    )
    assert_serves_all(network, [[(9, 4), np.int32([at])] for at in (-3, 2, -7, 5, -2, 0)], compilations=2)


def test_a_state_that_grows_in_a_loop_compiles_once():
    def step(add, x):
        return add(layers.Concat(0), x, add(layers.Reduce(ReduceOperation.MEAN, keep_dims=True), add(ADD, x, 1.0), [0]))

    calls = [[(rows, 4), np.array(rounds, np.int32)] for rows, rounds in [(2, 3), (5, 40), (3, 0), (2, 1)]]
    assert_serves_all(repeated(info((None, 4)), step), calls)


def test_a_branch_after_a_cut_still_knows_the_outer_symbols():
    def scaled(add, rows, x):
        return add(MUL, rows, add(layers.Cast(ann.DataType.FLOAT32), add(layers.Gather(), add(layers.ShapeOf(), x), 0)))

    def compute(add, x):
        types = [info((None, 4))] * 2
        branches = function(types, scaled), function(types, lambda add, rows, x: add(ADD, rows, rows))
        is_small = add(layers.Comparison(ComparisonOperation.LESS), add(layers.Reduce(ReduceOperation.MAX), x), 50.0)
        return add(layers.If(*branches), is_small, positive_rows(add, x), x)

    calls = [rows_with(3, 4), rows_with(5, 9), 100 * rows_with(2, 1)]
    assert_only_finding_falls_back(function([info((None, 4))], compute), calls)


def test_data_that_keeps_asking_for_variants_gets_the_reference():
    network = function(
        [info((2,) * 4), info((4,), "int32")], lambda add, x, order: add(layers.Transpose(), x, order, name="t")
    )
    model, x = ann.compile(network), floats(2, 2, 2, 2)
    for order in permutations(range(4)):
        assert_close(model(x, order), [x.transpose(order)])
    assert "too many variants" in model.placement[0].declined["CpuAcc"]
    model(x, [0, 1, 3, 2])
    assert placed(model) == {"t": "CpuAcc"}


def test_threads_reach_a_cut_together_and_a_profiler_hears_of_each_call_once():
    recorder, calls = Recorder(), [rows_with(1 + n % 7, 3) for n in range(40)]
    model = ann.compile(function([info((None, 4))], positive_rows), profiler=recorder)
    with ThreadPoolExecutor(4) as pool:
        assert_close([result for (result,) in pool.map(model, calls)], [x[x[:, 0] > 0] for x in calls])
    assert len(recorder.heard["event"]) == len(calls)


def test_the_placement_is_known_before_a_run():
    model = ann.compile(function([info((6, 4))], lambda add, x: add(layers.Softmax(), positive_rows(add, x), name="s")))
    assert placed(model)["s"] == "CpuAcc"
    assert "stage 2.0.0: CpuAcc" in model.show("kernels")


def test_a_report_leads_through_a_cut():
    network = function([info(("n", 4))], lambda add, x: add(layers.Softmax(), positive_rows(add, x), name="s"))
    report = describe(network, OptimizerOptions())
    assert report["inputs"][0]["type"] == "float32[n, 4]"
    node, kinds = report["layers"][-1], []
    while sources := [each["from"] for each in node["inputs"] if each["from"] is not None]:
        node = report["layers"][sources[0]]
        kinds.append(node["kind"])
    assert (kinds[1], node["name"]) == ("Softmax", "a")
