"""A counted loop becomes straight code, with the same results."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.backends.cpu_acc.store import ConstantStore
from armnn_py.layers import ComparisonOperation
from tests.support.dynamic_models import ADD, COUNTER, MUL, function, repeated
from tests.support.graphs import assert_close, info, random_inputs, run_reference
from tests.support.rewriting import kinds
from tests.support.streams import assert_serves_all

LESS = layers.Comparison(ComparisonOperation.LESS)
WEIGHTS = np.random.default_rng(0).normal(0, 0.3, (8, 8)).astype(np.float32)


def overwritten(add, outputs, index, row):
    """A TensorArray's write, as TensorFlow's converter spells it."""

    def listed(number, *rest):
        return add(layers.Concat(0), add(layers.Reshape(), number, [1]), list(rest))

    before = add(layers.Slice(), outputs, [0, 0], listed(index, -1))
    after = add(layers.Slice(), outputs, listed(add(ADD, index, 1), 0), [-1, -1])
    return add(layers.Concat(0), before, row, after)


def appended(add, outputs, index, row):
    return add(layers.Concat(0), outputs, row)


def scattered(add, outputs, index, row):
    return add(layers.ScatterNd(), outputs, add(layers.Reshape(), index, [1, 1]), row)


def recurrent(steps, write):
    types = [COUNTER, COUNTER, info((None, 8)), info((1, 8)), info((None, 8))]

    def step(add, index, length, x, state, outputs):
        mixed = add(layers.BatchMatMul(), state, WEIGHTS)
        state = add(layers.Activation(layers.ActivationFunction.TANH), add(ADD, mixed, add(layers.Gather(), x, index)))
        return add(ADD, index, 1), length, x, state, write(add, outputs, index, state)

    def run(add, x):
        loop = layers.While(
            function(types, lambda add, index, length, *_: add(LESS, index, length)), function(types, step)
        )
        length = add(layers.Gather(), add(layers.ShapeOf(), x), 0)
        outputs = add(MUL, x, 0.0) if write is not appended else np.zeros((0, 8), np.float32)
        return x.layer.network.add(loop, 0, length, x, np.zeros((1, 8), np.float32), outputs).outputs[3:]

    return function([info((steps, 8))], run)


def counted(rounds, step=lambda add, x: add(MUL, x, 1.001)):
    network = repeated(info((2,)), step)
    count = network.inputs[1]
    count.output.replace_uses_with(network.add_constant(rounds))
    network.remove(count)
    return network


@pytest.mark.parametrize("write", [overwritten, appended, scattered])
@pytest.mark.parametrize("steps", [1, 2, 20])
def test_a_recurrent_loop_runs_as_one_subgraph_once_its_length_is_fixed(write, steps):
    network, x = recurrent(None, write), random_inputs(recurrent(steps, write))
    assert "While" in kinds(ann.optimize(network).network)
    model = ann.compile(network, ["CpuAcc", "CpuRef"], shapes={"a": (steps, 8)})
    assert_close(model(*x), run_reference(network, *x, disabled_passes=["unroll_loops"]))
    assert [stage.backend.id for stage in model.optimized.stages] == ["CpuAcc"]
    assert not {"While", "Slice", "ScatterNd"} & set(kinds(model.optimized.network))


@pytest.mark.parametrize("write", [overwritten, appended, scattered])
def test_a_loop_that_collects_rows_stacks_them_at_any_length(write):
    network = recurrent(None, write)
    model = assert_serves_all(network, [[(steps, 8)] for steps in (9, 1, 70)])
    (loop,) = model.optimized.network.layers_of(layers.While)
    assert (loop.descriptor.stacked, len(model.optimized.stages)) == (1, 1)
    for steps in (0, 9):
        x = np.ones((steps, 8), np.float32)
        assert_close(ann.compile(network)(x), run_reference(network, x, disabled_passes=["stack_rows"]))


@pytest.mark.parametrize(
    "write",
    [
        lambda add, outputs, index, row: scattered(add, outputs, add(MUL, index, 0), row),
        lambda add, outputs, index, row: overwritten(add, outputs, add(MUL, index, add(MUL, index, 0)), row),
        lambda add, outputs, index, row: scattered(
            add, outputs, index, add(ADD, row, add(layers.Gather(), outputs, 0))
        ),
    ],
    ids=["one row", "not the counter", "read as well"],
)
def test_other_writes_stay(write):
    assert ann.optimize(recurrent(None, write)).network.layers_of(layers.While)[0].descriptor.stacked == 0


@pytest.mark.parametrize("rounds", [0, 3])
def test_rows_are_appended_along_any_axis_for_as_many_rounds_as_an_input_says(rounds):
    network = repeated(info((2, 1)), lambda add, x: add(layers.Concat(-1), x, np.float32([[1, 2], [3, 4]])))
    (result,) = (model := ann.compile(network))(np.float32([[7], [8]]), rounds)
    assert result.tolist() == [[7, *[1, 2] * rounds], [8, *[3, 4] * rounds]]
    assert "stacked=1" in model.show("optimized")


def test_the_rounds_share_their_weights_and_their_code():
    def size(steps):
        (stage,) = ann.optimize(recurrent(steps, overwritten), ["CpuAcc"]).stages
        image = stage.backend.image(stage.subgraph)
        return image.constants(ConstantStore()).block.size, len({nest.signature for nest in image.nests})

    assert size(5) == size(20)


@pytest.mark.parametrize("rounds", [0, 1, 1024, 1025])
def test_a_loop_is_unrolled_up_to_a_number_of_rounds(rounds):
    model = ann.compile(counted(rounds), ["CpuRef"])
    assert ("While" in kinds(model.optimized.network)) == (rounds > 1024)
    np.testing.assert_allclose(model(np.float32([1, 2]))[0], 1.001**rounds * np.array([1, 2]), rtol=1e-3)


def test_a_loop_inside_a_loop_stays_and_so_does_that():
    def inner(add, x):
        (loop,) = counted(3).layers_of(layers.While)
        return x.layer.network.add(loop.descriptor, 0, 3, x).outputs[2]

    (outer,) = ann.optimize(counted(4, inner), ["CpuRef"]).network.layers_of(layers.While)
    assert "While" in kinds(outer.descriptor.body)


@pytest.mark.parametrize(
    "step",
    [
        lambda add, index, x: add(ADD, x, add(layers.Cast(ann.DataType.FLOAT32), index)),
        lambda add, index, x: add(layers.Softmax(), add(layers.Concat(0), x, [1.0])),
    ],
    ids=["a number of its own", "a shape of its own"],
)
@pytest.mark.parametrize("rounds", [16, 17])
def test_only_a_few_unequal_rounds_are_unrolled(step, rounds):
    types = [COUNTER, info((None,))]
    condition = function(types, lambda add, index, x: add(LESS, index, rounds))
    loop = layers.While(condition, function(types, lambda add, index, x: [add(ADD, index, 1), step(add, index, x)]))
    network = function([info((2,))], lambda add, x: x.layer.network.add(loop, 0, x).outputs[1])
    assert ("While" in kinds(ann.optimize(network).network)) == (rounds > 16)


def test_a_loop_cannot_be_pinned_as_a_whole():
    with pytest.raises(ann.ArgumentError, match="no layer called 'loop'"):
        ann.compile(counted(3), pin={"loop": "CpuRef"})


def test_a_loop_that_depends_on_an_input_stays():
    assert kinds(ann.optimize(repeated(info((2,)), lambda add, x: add(MUL, x, x))).network) == ["While"]


def test_unrolling_does_not_evade_the_limit_on_rounds():
    with ann.limits.changed(loop_rounds=5), pytest.raises(ann.LimitError, match="loop_rounds"):
        ann.compile(counted(6))(np.float32([1, 2]))
