"""Operators that keep the stored values although the file gives their result another scale."""

import numpy as np
import pytest

import armnn_py as ann
from tests.support.graphs import assert_matches_reference, run_reference
from tests.support.tflite_models import TfliteModel, options, run_litert
from tests.support.tflite_operators import assert_like_litert, noise, operator_model, result

X, OTHER = noise([1, 4, 4, 4], "int8", 0.1, 3), noise([1, 4, 4, 4], "int8", 0.3, -9, seed=2)
POOL = options("Pool2D", filterHeight=2, filterWidth=2, strideH=2, strideW=2)
OPERATORS = {
    "AVERAGE_POOL_2D": ([X], POOL),
    "BROADCAST_TO": ([X, [2, 4, 4, 4]], None),
    "DEPTH_TO_SPACE": ([X], options("DepthToSpace", blockSize=2)),
    "GATHER": ([X, [3, 0]], options("Gather", axis=1)),
    "MAXIMUM": ([X, OTHER], None),
    "MAX_POOL_2D": ([X], POOL),
    "PAD": ([X, [[0, 0], [1, 1], [0, 0], [0, 0]]], None),
    "RESHAPE": ([X, [64]], None),
    "RESIZE_BILINEAR": ([X, [8, 8]], options("ResizeBilinear")),
    "SELECT_V2": ([noise([4], "bool"), X, OTHER], None),
    "SLICE": ([X, [0, 1, 1, 1], [1, 2, 2, 2]], None),
    "SPLIT": ([0, X], options("Split", numSplits=1)),
    "TRANSPOSE": ([X, [0, 2, 1, 3]], None),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_stored_values_are_kept(name):
    operands, settings = OPERATORS[name]
    assert_like_litert(name, operands, result("int8", 0.2, 5), settings)


@pytest.mark.parametrize("name", ["RESHAPE", "MAXIMUM"])
def test_the_result_may_lack_a_scale(name):
    assert_like_litert(name, OPERATORS[name][0], result("int8"))


def test_a_scale_that_is_a_rounding_error_away_does_not_cost_the_accelerated_backend():
    model, _ = operator_model("AVERAGE_POOL_2D", [X], result("int8", 0.1000001, 3), POOL)
    assert_matches_reference(ann.load(bytes(model)), steps=0)


@pytest.mark.parametrize(
    ("name", "dtype", "settings"),
    [
        ("ADD", "int32", options("Add", fusedActivationFunction=3)),
        ("SUB", "int64", options("Sub")),
        ("MUL", "int32", options("Mul")),
        ("SQUARED_DIFFERENCE", "int32", None),
        ("CONCATENATION", "int64", options("Concatenation")),
        ("LESS", "bool", None),
    ],
)
def test_arithmetic_on_wide_integers_ignores_their_scales(name, dtype, settings):
    model, wide = TfliteModel(), "int32" if dtype == "bool" else dtype
    x = np.array([10, 1, -30, 3], wide)
    operands = [model.input(x.shape, wide, 0.5), model.constant(np.array([1, 2, 3, 5], wide), 0.125)]
    y = model.output((8,) if name == "CONCATENATION" else (4,), dtype, None if dtype == "bool" else 2.0)
    model.operator(name, operands, [y], settings)
    network = ann.load(bytes(model))
    np.testing.assert_array_equal(run_reference(network, x), run_litert(model, x), strict=True)
    assert network.outputs[0].inputs[0].info.quantization == (None if dtype == "bool" else ann.Quantization(2.0))
