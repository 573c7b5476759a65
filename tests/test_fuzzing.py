"""The quick version of `python -m tests.support.fuzzing`, on models built here."""

from collections import Counter

import numpy as np
import pytest

import armnn_py as ann
from armnn_py.converters.nnapi import Model, to_json
from tests.support import nnapi_models, onnx_models
from tests.support.dynamic_models import tflite_bank
from tests.support.fuzzing import Sample, attempt, variants, verdicts
from tests.support.needs import DIGITS
from tests.support.random_graphs import random_network
from tests.support.tflite_models import TfliteModel

WEIGHTS = np.linspace(-1, 1, 36, dtype=np.float32).reshape(2, 3, 3, 2)


def tflite_files():
    model = TfliteModel()
    table = model.apply("DENSIFY", [model.sparse(np.eye(4, dtype=np.float32))], (4, 4))
    rows = model.apply("GATHER", [table, model.constant([3, 0])], (2, 4))
    padded = model.apply("PAD", [model.input((1, 2)), model.constant([[1, 0], [1, 1]])], (2, 4))
    model.graph.outputs = [model.apply("ADD", [rows, padded], (2, 4))]
    return DIGITS.read_bytes(), bytes(tflite_bank()), bytes(model)


def armnn_files():
    """Without the checksum's mark, as Arm NN writes them, so that the damage reaches the reader."""
    files = (ann.serialize(random_network(1, dtype, steps=2), strict=True) for dtype in ("float32", "uint8"))
    return [content[:8] + bytes(12) + content[20:] for content in files]


def onnx_files():
    text = """(float[1, 2, 6, 6] x) => (float y) {
        a = Conv <pads = [1, 1, 1, 1], strides = [1, 1]> (x, w)
        b = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (a)
        c = Reshape(b, s)
        y = Softmax <axis = 1> (c)
    }"""
    return [onnx_models.parsed(text, w=WEIGHTS.transpose(0, 3, 1, 2), s=[1, -1]).SerializeToString()]


def nnapi_files():
    model = Model()
    image = nnapi_models.given(model, (1, 6, 6, 2))
    filtered = nnapi_models.add(model, "CONV_2D", image, WEIGHTS, np.float32([1, 2]), 1, 1, 1, 1)
    nnapi_models.add(model, "AVERAGE_POOL_2D", filtered, 1, 2, 2, 2, 2, 0, last=True)
    return [to_json(model).encode()]


@pytest.mark.parametrize("files", [tflite_files, armnn_files, onnx_files, nnapi_files])
def test_a_damaged_file_runs_or_raises_our_error(files):
    samples = [Sample(f"file {index}", content) for index, content in enumerate(files())]
    assert [attempt(sample.content, ()) for sample in samples] == [("ran", "")] * len(samples)
    results = list(verdicts(variants([samples], range(150), seed=0)))
    assert [(number, details) for number, _, _, verdict, details in results if verdict == "fault"] == []
    counts = Counter(verdict for *_, verdict, _ in results)
    assert min(counts["ran"], counts["refused"]) >= 5
