"""One compilation for many shapes: inference, folding and the passes on expressions, and the choice of a variant."""

import numpy as np
import pytest

import armnn_py as ann
from armnn_py import layers
from armnn_py.graph.symbols import Scope, substituted
from armnn_py.layers import BinaryOperation, ComparisonOperation, DataLayout, Padding, UnaryOperation
from armnn_py.layers.slicing import Span
from armnn_py.runtime import SymbolWarning
from tests.support.dynamic_models import ADD, MUL, function
from tests.support.graphs import assert_close, info
from tests.support.streams import assert_serves_all, counted_compilations, random_extents

RNG = np.random.default_rng(0)
ROWS = info((1, None, 4))


def weights(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def length(add, x, axis=1):
    return add(layers.Gather(), add(layers.ShapeOf(), x), [axis])


def kinds(model):
    return [row.kind for row in model.placement]


def serves(network, calls, **options):
    return assert_serves_all(network, calls, "CpuRef", **options)


def rows(low=0, high=40):
    return [[(1, n, 4)] for (n,) in random_extents(low=low, high=high)]


def attention(add, x):
    shape = add(layers.Concat(0), [1], length(add, x), [2, 2])
    heads = add(layers.Transpose(), add(layers.Reshape(copy_zeros=True), x, shape), [0, 2, 1, 3])
    scores = add(layers.BatchMatMul(), heads, add(layers.Transpose(), heads, [0, 1, 3, 2]))
    return add(layers.BatchMatMul(), add(layers.Softmax(), scores), heads)


def positions(add, x):
    table = add(layers.StridedSlice(), weights(64, 4), [0], length(add, x), [1])
    places = add(layers.Range(), 0, add(layers.Reshape(), length(add, x), np.int32([])), 1)
    return add(ADD, add(ADD, x, table), add(layers.Gather(), weights(64, 4), places))


def float_positions(add, x):
    count = add(layers.Cast(ann.DataType.FLOAT32), length(add, x))
    return add(MUL, x, add(layers.Reshape(), add(layers.Range(), 0.0, count, 1.0), [-1, 1]))


def padded_to_eights(add, x):
    missing = add(
        layers.ElementwiseBinary(BinaryOperation.FLOOR_MOD),
        add(layers.ElementwiseUnary(UnaryOperation.NEG), length(add, x)),
        8,
    )
    return add(layers.Reshape(), add(layers.Pad(), x, add(layers.Concat(0), [0, 0, 0], missing, [0, 0])), [-1, 32])


def expanded(add, x):
    """As PyTorch exports `expand(-1, n, n)`."""
    shape = add(layers.Concat(0), [-1], length(add, x), length(add, x))
    shape = add(layers.Select(), add(layers.Comparison(ComparisonOperation.EQUAL), shape, -1), 1, shape)
    return add(layers.BroadcastTo(), add(layers.Slice(), x, [0, 0, 0], [1, -1, 1]), shape)


@pytest.mark.parametrize("compute", [attention, positions, float_positions, padded_to_eights, expanded])
def test_one_compilation_serves_every_length(compute):
    model = serves(function([ROWS], compute), rows())
    assert all(slot.info.is_known for layer in model.optimized.network.layers for slot in layer.outputs)
    assert "ShapeOf" not in kinds(model)


@pytest.mark.parametrize("first", [0, 1])
def test_a_first_call_with_no_or_one_row_serves_the_others(first):
    serves(function([ROWS], attention), [[(1, first, 4)], *rows()])


def test_the_passes_give_the_layers_that_they_give_for_numbers():
    def compute(add, x):
        options = {"layout": DataLayout.NCHW, "stride": (2, 2)}
        x = add(layers.Pad(), x, [0, 0, 0, 0, 1, 1, 1, 1])
        x = add(layers.Activation(), add(MUL, add(layers.Convolution2d(**options), x, filters), weights(5, 1, 1)))
        x = add(layers.Pooling2d(padding=Padding.SAME, **options), x)
        x = add(layers.Pooling2d(padding=((1, 1), (1, 1)), size=(3, 3), ceil_mode=True, **options), x)
        return add(layers.StridedSlice(end_mask=13), x, [0, 1, 0, 0], [0, 4, 0, 0], [1, 1, 1, 1])

    filters = weights(5, 3, 3, 3)
    network = function([info((1, 3, None, None))], compute)
    model = serves(network, [[(1, 3, *size)] for size in random_extents(low=1, high=30, symbols=2)])
    assert kinds(model) == kinds(ann.compile(network, ["CpuRef"], shapes={"a": (1, 3, 20, 21)}))


@pytest.mark.parametrize("scale", [2.0, 0.5, 1.5, 0.7])
def test_a_size_is_scaled_as_floats_would(scale):
    def compute(add, x):
        scaled = add(MUL, add(layers.Cast(ann.DataType.FLOAT32), length(add, x)), scale)
        floor = add(layers.ElementwiseUnary(UnaryOperation.FLOOR), scaled)
        return add(layers.BroadcastTo(), 1.0, add(layers.Cast(ann.DataType.INT32), floor))

    model = serves(function([ROWS], compute), rows())
    assert kinds(model) == ["BroadcastTo"]
    (formula,) = model.optimized.network.outputs[0].inputs[0].info.shape
    assert all(substituted(formula, [n]) == int(np.float32(n) * np.float32(scale)) for n in range(3000))


def test_extents_that_must_be_equal_get_one_formula():
    def compute(add, past, new, mask, scale):
        return add(MUL, add(ADD, add(layers.Concat(1), past, new), mask), scale)

    network = function([ROWS, ROWS, ROWS, info((None,))], compute)
    model = serves(network, [[(1, a, 4), (1, b, 4), (1, a + b, 4), (4,)] for a, b in random_extents(symbols=2)])
    shapes = [str(layer.output.info) for layer in model.optimized.network.inputs]
    assert shapes == ["float32[1, a_1, 4]", "float32[1, b_1, 4]", "float32[1, b_1 + a_1, 4]", "float32[4]"]
    with pytest.raises(ann.ArgumentError, match=r"'a' \[1, 2, 4\], 'b' \[1, 3, 4\], 'c' \[1, 4, 4\]"):
        model(*(np.zeros(shape) for shape in [(1, 2, 4), (1, 3, 4), (1, 4, 4), (4,)]))


def test_a_picture_that_is_halved_and_doubled_has_an_even_symbol():
    def compute(add, x):
        halved = add(layers.Pooling2d(stride=(2, 2), padding=Padding.SAME), x)
        return add(ADD, x, add(layers.Tile(), halved, [1, 2, 2, 1]))

    network = function([info((1, None, None, 2))], compute)
    model = serves(network, [[(1, 2 * h, 2 * w, 2)] for h, w in random_extents(low=1, high=9, symbols=2)])
    assert str(model.optimized.network.inputs[0].output.info) == "float32[1, 2*a_1, 2*a_2, 2]"
    with pytest.raises(ann.ArgumentError, match="do not broadcast"):
        model(np.zeros((1, 5, 4, 2)))


def test_a_broadcast_of_one_row_is_another_variant():
    network = function([ROWS, ROWS], lambda add, a, b: add(ADD, a, b))
    pairs = [(3, 3), (1, 4), (5, 1), (1, 1), (0, 0), (1, 0), (7, 7), (1, 9), (2, 1)]
    serves(network, [[(1, a, 4), (1, b, 4)] for a, b in pairs], compilations=3)


def test_a_batch_of_one_is_a_number_and_is_preferred():
    model = serves(
        function([info((None, 4))], lambda add, x: add(ADD, x, x)), [[(1, 4)], [(3, 4)], [(0, 4)]], compilations=2
    )
    model(np.zeros((1, 4)))
    assert model.optimized.network.inputs[0].output.info.shape == (1, 4)


def test_a_shape_can_be_a_result_and_choose_a_branch():
    def compute(add, x):
        branches = (function([ROWS], lambda add, x, step=step: add(step, x, x)) for step in (ADD, MUL))
        is_long = add(layers.Comparison(ComparisonOperation.GREATER), length(add, x), 5)
        return [add(layers.If(*branches), is_long, x), add(layers.ShapeOf(), x)]

    serves(function([ROWS], compute), rows(), compilations=2)


def test_a_growing_state_compiles_once_it_has_grown():
    network = ann.INetwork()
    seen = network.add(layers.Concat(1), network.add_state(weights(1, 0, 4), "seen"), network.add_input(ROWS))
    network.update_state("seen", seen)
    network.add_output(seen)
    model, parts = ann.compile(network, ["CpuRef"]), [weights(1, n, 4) for n in (2, 3, 1, 0, 4)]
    model(parts[0]), model(parts[1])
    with counted_compilations() as counter:
        assert_close([model(part) for part in parts[2:]][-1], [np.concatenate(parts, 1)])
    assert not counter


@pytest.mark.parametrize("limit", ["tensor_bytes", "memory_bytes", "operations"])
def test_limits_hold_for_shapes_that_need_no_compiling(limit):
    model = serves(function([ROWS], attention), rows())
    with ann.limits.changed(**{limit: 100_000}), counted_compilations() as counter:
        model(np.zeros((1, 41, 4), np.float32))
        with pytest.raises(ann.LimitError, match=limit):
            model(np.zeros((1, 200, 4), np.float32))
    assert not counter


def test_numbers_stand_in_where_symbols_fail(monkeypatch):
    def infer_shape(self, x):
        return x.shape and tuple(extent and extent >> 0 for extent in x.shape)

    monkeypatch.setattr(layers.Softmax, "infer_shape", infer_shape)
    model = ann.compile(function([ROWS], lambda add, x: add(layers.Softmax(), x)), ["CpuRef"])
    with pytest.warns(SymbolWarning, match="TypeError"):
        assert_close(model(np.zeros((1, 3, 4))), [np.full((1, 3, 4), 0.25, np.float32)])


def test_a_span_is_pythons_slice_for_every_extent_that_passes_its_guards():
    bounds = [None, -9, -3, -1, 0, 2, 9]
    for entry in (slice(a, b, step) for a in bounds for b in bounds for step in (1, 2, -1, -3)):
        for first in (0, 1, 5):
            scope = Scope()
            span = Span.of(entry, scope.symbol("n", first))
            for n in (n for n in range(12) if all(substituted(guard, [n]) >= 0 for guard in scope.guards)):
                start, count, step = (substituted(each, [n]) for each in span)
                assert range(start, start + count * step, step) == range(n)[entry]


@pytest.mark.parametrize("padding", [Padding.SAME, Padding.SAME_LOWER, Padding.VALID, ((1, 2), (1, 2))])
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_windows_need_no_guard(padding, ceil_mode):
    for size, stride in ((1, 2), (2, 3), (3, 1), (3, 2), (4, 3), (7, 2)):
        scope = Scope()
        pooling = layers.Pooling2d(size=(size, size), stride=(stride, stride), padding=padding, ceil_mode=ceil_mode)
        window = pooling.window(0, scope.symbol("n", 9), size)
        for n in range(size, 20):
            fixed = pooling.window(0, n, size)
            assert [substituted(each, [n]) for each in (window.positions, window.before)] == [
                fixed.positions,
                fixed.before,
            ]
            assert window.overhang >= fixed.overhang
        assert not scope.guards


@pytest.mark.parametrize("use", [ann.compile, ann.optimize, ann.serialize])
def test_symbols_do_not_leave_their_model(use):
    model = serves(function([ROWS], attention), [[(1, 3, 4)]])
    with pytest.raises(ann.ArgumentError, match="a compiled model's symbols"):
        use(model.optimized.network)
