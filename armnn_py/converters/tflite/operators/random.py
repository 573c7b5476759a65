"""Random numbers. With the same seeds they are TFLite's, call after call."""

from __future__ import annotations

from copy import copy

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.formulas import normal_numbers
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.errors import FormatError
from armnn_py.graph import DataType, TensorInfo
from armnn_py.layers import ReduceOperation

_THREEFRY = 2


@converts("STABLEHLO_RNG_BIT_GENERATOR")
def bit_generator(node: TfliteOperator) -> list[Tensor]:
    result = node.results[-1] if node.results else node.result
    if (size := result.dtype.numpy.itemsize) < 4:
        raise FormatError(f"it cannot generate {result.dtype.value}")
    layer = layers.RandomBits(threefry=node.options.get("algorithm", 0) == _THREEFRY)
    state, words = node.builder.layer(layer, node.input(0), result.nbytes // 4)
    return [state, words.reshape(result.static_shape, [size // 4] * (size > 4)).bitcast(result.dtype)]


def _draw(node: TfliteOperator, count: Tensor, skip: Tensor | None = None) -> Tensor:
    """The next words of the operator's own generator. `skip` overrides how far its counter moves on."""
    key = f"{node.kind}:{node.subgraph.index}:{node.operator.index}"
    seeds = np.array([node.options.get("seed", 0), 0, node.options.get("seed2", 0)], np.int64).view(np.uint64)
    if not seeds.any():
        seeds[::2] = np.random.default_rng().integers(2**64, size=2, dtype=np.uint64)
    node.scope.resources.initial.setdefault(key, seeds)
    # The file has no tensor for the state, which is kept like a variable.
    tensor = copy(node.subgraph.tensors[node.operator.inputs[0]])
    tensor.info = TensorInfo(seeds.shape, DataType.UINT64)
    state = node.builder.tensor(node.scope.read(key, tensor))
    advanced, words = node.builder.layer(layers.RandomBits(), state, count)
    if skip is not None:
        advanced = state + skip.cast(DataType.UINT64) * [0, 1, 0]
    node.scope.write(key, tensor, advanced.slot)
    return words


def _fraction(words: Tensor, bits: int = 23, dtype: DataType = DataType.FLOAT32) -> Tensor:
    """The lowest bits as a number in [0, 1)."""
    return (words & ((1 << bits) - 1)).cast(dtype) * 2.0**-bits


def _columns(words: Tensor) -> list[Tensor]:
    """The first and the second word of each pair."""
    pairs = words.reshape(-1, 2)
    return [pairs.take(column, axis=1) for column in range(2)]


@converts("RANDOM_UNIFORM")
def uniform(node: TfliteOperator) -> Tensor:
    return node.emit(layers.Reshape(), _fraction(_draw(node, node.input().product())), node.input())


@converts("RANDOM_STANDARD_NORMAL")
def standard_normal(node: TfliteOperator) -> Tensor:
    count = node.input().product()
    first, second = map(_fraction, _columns(_draw(node, count + count % 2)))
    pairs = node.builder.stack(normal_numbers(first.maximum(1e-7), second), 1)
    return node.emit(layers.Reshape(), pairs.reshape(-1)[:count], node.input())


@converts("MULTINOMIAL")
def multinomial(node: TfliteOperator) -> Tensor:
    """Counts the classes whose cumulative probability a uniform number has reached."""
    logits = node.input(0).cast(DataType.FLOAT64)
    batch, samples = logits.extent([0]), node.input(1).reshape(1)
    upper, lower = _columns(_draw(node, batch * samples * 2, skip=batch * ((samples + 3) / 4) * 2048))
    chances = _fraction(upper, 20, DataType.FLOAT64) + lower.cast(DataType.FLOAT64) * 2.0**-52
    cumulative = logits.apply(layers.Softmax()).apply(layers.CumSum(), 1).unsqueeze(1)
    reached = (chances.reshape(batch, samples, 1) < cumulative).select(0, 1)
    return node.emit(layers.Reduce(ReduceOperation.SUM), reached, [-1])
