"""Runs one TFLite operator on CpuRef and on LiteRT's reference kernels."""

from dataclasses import dataclass

import numpy as np

import armnn_py as ann
from tests.support.graphs import assert_close, info, random_array, run_reference
from tests.support.tflite_models import TfliteModel, run_litert


@dataclass
class TensorRecord:
    """An operand or, without a value, a result. A bare array or list stands for a plain constant."""

    value: np.ndarray | None = None
    dtype: str = "float32"
    quantization: tuple = ()
    """Scale, zero point and axis, as far as they are needed."""
    fed: bool = False
    declared_shape: tuple = ()
    """Of a result. Few operators look at it."""


def fed(value, *quantization):
    """An input of the model. Python numbers become int32 or float32."""
    if not isinstance(value, np.ndarray | np.generic):
        value = np.asarray(value).astype({"f": "float32", "i": "int32", "b": "bool"}[np.asarray(value).dtype.kind])
    return TensorRecord(np.asarray(value), value.dtype.name, quantization, fed=True)


def fixed(value, *quantization):
    return TensorRecord(value, value.dtype.name, quantization)


def result(dtype="float32", *quantization, shape=()):
    return TensorRecord(None, dtype, quantization, declared_shape=shape)


def noise(shape, dtype="float32", *quantization, seed=0):
    """An input with random values."""
    rng = np.random.default_rng([seed, *shape])
    return fed(random_array(info(shape, dtype, *quantization), rng), *quantization)


def weights(*arguments, seed=1):
    tensor = noise(*arguments, seed=seed)
    return fixed(tensor.value, *tensor.quantization)


def operator_model(name, operands, results=None, options=None):
    """The model and its inputs. Without `results`, there is one with the elements of the first operand."""
    model, indices = TfliteModel(), []
    for operand in operands:
        if not isinstance(operand, TensorRecord):
            indices.append(-1 if operand is None else model.constant(operand))
        elif operand.fed:
            indices.append(model.input(operand.value.shape, operand.dtype, *operand.quantization))
        else:
            indices.append(model.constant(operand.value, *operand.quantization))
    results = [operands[0]] if results is None else results if isinstance(results, list) else [results]
    outputs = [model.output(each.declared_shape, each.dtype, *each.quantization) for each in results]
    model.operator(name, indices, outputs, options)
    # LiteRT has withdrawn the first version of this operator.
    model.model.operatorCodes[-1].version = 2 if name == "BROADCAST_TO" else 1
    return model, [operand.value for operand in operands if isinstance(operand, TensorRecord) and operand.fed]


def run_operator(*operator):
    model, inputs = operator_model(*operator)
    return run_reference(ann.load(bytes(model)), *inputs)


def assert_model_like_litert(model, inputs, steps=0):
    assert_close(run_reference(ann.load(bytes(model)), *inputs), run_litert(model, *inputs), steps)


def assert_like_litert(*operator, **comparison):
    assert_model_like_litert(*operator_model(*operator), **comparison)
