"""Small float recurrent layers."""

import numpy as np

from armnn_py import layers
from tests.support.graphs import one_layer

DEPTH = 5


def weights(*shape):
    return np.random.default_rng(shape).normal(0, shape[-1] ** -0.5, shape).astype(np.float32)


def recurrent(kind, x, lengths=None, units=12, **parameters):
    if kind == "rnn":
        return one_layer(
            layers.Rnn(**parameters), x, weights(units, DEPTH), weights(units, units), weights(units), None, lengths
        )
    if kind == "lstm":
        matrices = [*weights(4, units, DEPTH), *weights(4, 1, units, units)[:, 0]]
        return one_layer(layers.Lstm(**parameters), x, None, None, *matrices, *weights(7, units), *[None] * 6, lengths)
    operands = weights(3 * units, DEPTH), weights(3 * units, units), *weights(2, 3 * units)
    return one_layer(layers.Gru(reset_after=kind == "gru_reset_after", **parameters), x, *operands, None, lengths)


KINDS = ["rnn", "lstm", "gru", "gru_reset_after"]
