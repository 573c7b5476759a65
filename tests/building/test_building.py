import math

import numpy as np
import pytest

import armnn_py as ann
from armnn_py.building import GraphBuilder, formulas, indexing, movement
from armnn_py.graph import DataType, Origin, Quantization, TensorInfo
from armnn_py.layers import PadMode

X = np.linspace(-4, 4, 12, dtype=np.float32).reshape(3, 4)


def run(formula, x=X, **options):
    """The rank is all that the formula gets to know of its input."""
    builder = GraphBuilder(**options)
    builder.network.add_output(formula(builder.input(TensorInfo([None] * x.ndim, x.dtype))).slot)
    return ann.compile(builder.network, ["CpuRef"])(x)[0]


def test_layers_stand_for_the_builders_operation():
    builder = GraphBuilder(name="scale", origins=(Origin("MUL"),))
    builder.input(TensorInfo([2])) * 2 + 1
    assert [(layer.name, layer.origins) for layer in builder.added] == [("scale", (Origin("MUL"),))] * 2


def test_a_number_takes_the_other_sides_elements():
    x = GraphBuilder().input(TensorInfo([2], DataType.INT8, Quantization(0.5, 10)))
    assert x.like(2).value == 14
    assert x.like(2).info.same_elements(x.info)


def test_constants_fold_only_on_request_and_the_inputs_shapes_never():
    assert (GraphBuilder().constant([1, 2]) + 1).value is None
    builder = GraphBuilder(folds=True)
    assert (builder.constant([1, 2]) + 1).value.tolist() == [2, 3]
    assert builder.input(TensorInfo([2])).exp().shape.value is None


def test_numbers_give_shapes_that_inference_can_read():
    x = GraphBuilder().input(TensorInfo([3, 4]))
    assert x.reshape(2, [-1, 2]).pad([0, 1, 0], [0, 0, 2])[1:, :2].info.shape == (1, 2, 4)
    assert movement.padded_or_cropped(x, [1, -1], [-2, 3]).info.shape == (2, 6)
    with pytest.raises(ann.GraphError, match="do not fit int32"):
        x.reshape(2**32 + 12)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (formulas.erf, np.vectorize(math.erf)(X)),
        (formulas.gelu, X * (1 + np.vectorize(math.erf)(X / math.sqrt(2))) / 2),
        (formulas.gelu_by_tanh, X * (1 + np.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3))) / 2),
        (formulas.soft_relu, np.log1p(np.exp(X))),
        (formulas.exp, np.exp(X)),
        (formulas.ceil, np.ceil(X)),
        (lambda x: formulas.standardized(x, [1], 0.0), (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True)),
    ],
)
def test_formulas(formula, expected):
    np.testing.assert_allclose(run(formula), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"folds": True, "index_type": DataType.INT64}])
def test_decompositions_follow_the_shape_of_the_call(options):
    spread = np.zeros((5, 10), np.float32)
    spread[::2, ::3] = X
    np.testing.assert_array_equal(run(lambda x: movement.dilated(x, [2, 3]), **options), spread)
    shuffled = run(lambda x: x.take(movement.shuffled_channels(x, 1, 2), 1), **options)
    np.testing.assert_array_equal(shuffled, X[:, [0, 2, 1, 3]])
    cropped = run(lambda x: movement.padded_or_cropped(x, 3 - x.shape, [1, 0], mode=PadMode.EDGE), **options)
    np.testing.assert_array_equal(cropped, X[[0, 1, 2, 2], 1:])
    mirrored = run(lambda x: indexing.reversed_sequences(x, x.builder.constant([3, 2, 1, 0]), 1, 0), **options)
    np.testing.assert_array_equal(mirrored, np.transpose([X[::-1, 0], X[[1, 0, 2], 1], X[:, 2], X[:, 3]]))
