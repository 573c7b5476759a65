"""Named extents: a contract when given by hand, and a guess when they come from a file."""

import pickle
import warnings

import numpy as np
import onnx.parser
import pytest

import armnn_py as ann
from armnn_py import layers, lite
from tests.support.dynamic_models import function
from tests.support.graphs import assert_close, info
from tests.support.streams import assert_serves_all, counted_compilations
from tests.support.tflite_models import TfliteModel


def joined(*types):
    return function(types, lambda add, a, b: add(layers.Concat(1), a, b))


def exported():
    text = """<ir_version: 8, opset_import: ["" : 17]>
        joined (float[batch, n] a, float[batch, n] b) => (float[?, ?] y) { y = Concat<axis = 1>(a, b) }"""
    return ann.load(onnx.parser.parse_model(text).SerializeToString())


def test_a_name_is_an_unknown_extent_that_prints():
    named = info(("batch", "n + 1\x1b", None, 8))
    assert (named.shape, named.names) == ((None, None, None, 8), ("batch", "n + 1\x1b", None, None))
    assert str(named) == r'float32[batch, "n + 1\u001b", ?, 8]'
    assert named == info((None, None, None, 8))
    assert pickle.loads(pickle.dumps(named)).names == named.names
    assert named.with_shape((1, 2, 3, 8)).names == ()


@pytest.mark.parametrize("shape", [("", 2), ("3", 2), "batch"])
def test_other_text_is_no_shape(shape):
    with pytest.raises(ann.GraphError):
        info(shape)


def test_names_given_by_hand_name_the_symbols_and_bind_every_call():
    model = ann.compile(joined(info((1, 2)), info((1, 2))), ["CpuRef"], shapes={"a": (1, "n"), "b": (1, "n")})
    for _ in range(2):
        with pytest.raises(ann.ArgumentError, match="'n' is 2 on axis 1 of input 'a', but 3 on axis 1 of input 'b'"):
            model(np.zeros((1, 2)), np.zeros((1, 3)))
        assert model(np.zeros((1, 4)), np.zeros((1, 4)))[0].shape == (1, 8)
    assert "float32[1, 2*n] = Concat" in str(model.optimized)


def test_an_exporters_names_are_only_a_guess():
    network = exported()
    assert str(network.inputs[0].output.info) == "float32[batch, n]"
    calls = [[(2, a), (2, b)] for a, b in [(3, 3), (2, 5), (4, 4), (0, 1), (7, 2)]]
    assert_serves_all(network, calls, "CpuRef", compilations=2)


def test_names_are_saved_with_what_they_mean():
    for network in (exported(), joined(info(("rows", "n")), info(("rows", "m")))):
        with warnings.catch_warnings(action="ignore"):
            loaded = ann.load(ann.serialize(network))
        for before, after in zip(network.inputs, loaded.inputs, strict=True):
            assert vars(after.output.info) == vars(before.output.info)


def doubling(shape):
    model = TfliteModel()
    x = model.input(shape)
    model.graph.outputs = [model.apply("ADD", [x, x], shape)]
    return bytes(model)


def test_a_tflite_signature_names_the_batch():
    assert str(ann.load(doubling((None, None, 3))).inputs[0].output.info) == "float32[batch, ?, 3]"


def test_resizing_an_axis_again_compiles_nothing():
    interpreter = lite.Interpreter(
        model_content=doubling((1, 4, 3)), experimental_op_resolver_type=lite.OpResolverType.BUILTIN_REF
    )
    for number, length in enumerate([4, 6, 9, 1, 4, 30]):
        x = np.arange(3 * length, dtype=np.float32).reshape(1, length, 3)
        with counted_compilations() as counter:
            interpreter.resize_tensor_input(0, x.shape)
            interpreter.allocate_tensors()
            (output,) = interpreter.get_output_details()
            assert output["shape"].tolist() == list(x.shape)
            interpreter.set_tensor(0, x)
            interpreter.invoke()
        assert_close([interpreter.get_tensor(output["index"])], [2 * x])
        assert bool(counter) == (number < 2)
