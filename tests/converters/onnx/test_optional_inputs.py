"""Inputs that have an initializer."""

import pickle

import numpy as np
import onnx
import pytest

import armnn_py as ann
from tests.support.onnx_models import load, parsed

X = np.float32([[1, 2, 3, 4]])


def affine(inputs="float[1] gain, float[1, 4] x, float[K] offset"):
    text = f"({inputs}) => (y) {{ twice = Add(gain, gain) scaled = Mul(x, twice) y = Add(scaled, offset) }}"
    return parsed(text, gain=np.float32([2]), offset=np.float32([1]))


def test_each_is_given_by_name_or_left_out():
    model = ann.compile(load(affine()), kept_shapes=2)
    assert [each.name for each in model.inputs] == ["x"]
    assert [(each.name, each.info.shape) for each in model.optional_inputs] == [("gain", (1,)), ("offset", (None,))]
    for _ in range(2):
        np.testing.assert_array_equal(model(X)[0], 4 * X + 1)
        np.testing.assert_array_equal(model(X, gain=[5])[0], 10 * X + 1)
        np.testing.assert_array_equal(model(offset=X[0], x=X)[0], 5 * X)
        np.testing.assert_array_equal(model(X, offset=[7], gain=[0.5])[0], X + 7)
        assert {row.backend for row in model.placement} == {"CpuAcc"}
    with pytest.raises(ann.ArgumentError, match=r"'gain' takes float32\[1\]"):
        model(X, gain=[1, 2])
    with pytest.raises(ann.ArgumentError, match=r"no value was given for \['x'\]"):
        model(gain=[1])


def test_defaults_compile_as_constants_do():
    assert str(ann.optimize(load(affine()))) == str(ann.optimize(load(affine("float[1, 4] x"))))


def test_a_parameter_of_an_operator_can_be_given():
    text = "(float[1, 4] x, float top, int64[2] shape) => (y) { c = Clip(x, , top) y = Reshape(c, shape) }"
    model = ann.compile(load(parsed(text, top=np.float32(2), shape=np.int64([2, 2]))))
    assert model(X)[0].tolist() == [[1, 2], [2, 2]]
    assert model(X, top=3, shape=[4, 1])[0].tolist() == [[1], [2], [3], [3]]


def test_calls_with_and_without_one_share_their_state():
    text = "(float[1] gain) => (y) { r = RandomUniform<shape=[4], seed=1.0>() y = Mul(r, gain) }"
    plain, mixed = (ann.compile(load(parsed(text, gain=np.float32([1])))) for _ in range(2))
    np.testing.assert_array_equal([mixed(), mixed(gain=[1]), mixed()], [plain(), plain(), plain()])


def test_they_outlast_the_files_a_copy_other_shapes_and_pickling(tmp_path):
    onnx.save(affine(), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    network = ann.load(tmp_path / "model.onnx")
    for path in tmp_path.iterdir():
        path.unlink()
    model = pickle.loads(pickle.dumps(ann.compile(network.copy(), shapes={"x": (4,)})))
    np.testing.assert_array_equal(model(X[0], gain=[5])[0], 10 * X[0] + 1)


def test_an_edit_is_never_lost_to_one():
    network = load(affine())
    network.insert(ann.layers.Softmax(), network.outputs[0].inputs[0])
    with pytest.raises(ann.ArgumentError, match="'gain' does not exist"):
        ann.compile(network)(X, gain=[5])


def test_there_are_none_before_ir_version_4():
    model = affine()
    model.ir_version = 3
    assert ann.compile(load(model)).optional_inputs == ()
