"""The recurrent operations that TFLite and NNAPI define alike, with their operands in the same order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.lite_operators import FUSED_CLAMPS
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import TensorInfo
from armnn_py.layers import Activation, ActivationFunction
from armnn_py.layers.recurrent import Lstm, Rnn

Operands: TypeAlias = Sequence[Tensor | None]

ACTIVATIONS = {
    0: Activation(ActivationFunction.LINEAR),
    **{code: Activation.clamping(*FUSED_CLAMPS[code]) for code in (1, 2, 3)},
    4: Activation(ActivationFunction.TANH),
    6: Activation(ActivationFunction.SIGMOID),
}
"""By the codes of TFLite, NNAPI and Arm NN."""


def cell_activation(code: int) -> Activation:
    if code not in ACTIVATIONS:
        raise UnsupportedError(f"activation {code} is not supported")
    return ACTIVATIONS[code]


def lstm_descriptor(activation: int, cell_clip: float, projection_clip: float, time_major: bool = False) -> Lstm:
    function = cell_activation(activation)
    return Lstm(
        cell_activation=function,
        output_activation=function,
        cell_clip=cell_clip,
        projection_clip=projection_clip,
        time_major=time_major,
    )


def bidirectional_lstm(
    x: Tensor, layer: Lstm, inputs: Operands, merge: bool, norms: Operands = ()
) -> tuple[list[Tensor], list[Tensor]]:
    """The outputs, and the four last states. `inputs` are the operation's first 48, and `norms` its eight."""

    def direction(backward: bool) -> list[Tensor]:
        weights, state = inputs[1 + 17 * backward :][:17], inputs[35 + 2 * backward :][:2]
        read, joined = _fed(backward, x, weights[:4], inputs[39], inputs[40 + 4 * backward :][:4])
        operands = read, *state, *joined, *weights[4:], *norms[4 * backward :][:4]
        return x.builder.layer(replace(layer, reverse=backward), *operands)

    return _both_ways(direction, merge)


def bidirectional_rnn(x: Tensor, layer: Rnn, inputs: Operands, merge: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The outputs, and the two last states. `inputs` are the operation's first 12."""

    def direction(backward: bool) -> list[Tensor]:
        weights, *others = inputs[1 + 4 * backward :][:4]
        read, joined = _fed(backward, x, [weights], inputs[9], [inputs[10 + backward]])
        return x.builder.layer(replace(layer, reverse=backward), read, *joined, *others)

    return _both_ways(direction, merge)


def _both_ways(direction: Callable[[bool], list[Tensor]], merge: bool) -> tuple[list[Tensor], list[Tensor]]:
    (forward, *first), (backward, *second) = direction(False), direction(True)
    return [forward.apply(layers.Concat(), backward)] if merge else [forward, backward], first + second


def _fed(backward: bool, x: Tensor, weights: Operands, aux: Tensor | None, more: Operands) -> tuple[Tensor, Operands]:
    """What one direction reads, and its weights for that.

    An auxiliary input with weights of its own lengthens x. Without them, it is what the backward direction reads.
    """
    if aux is None or not any(more):
        return aux if aux and backward else x, weights
    pairs, real = zip(weights, more, strict=True), x.info.with_shape(None)
    joined = [own and own.apply(layers.Concat(), added, output=real) for own, added in pairs]
    return x.apply(layers.Concat(), aux), joined


def svdf(
    operands: Sequence[Tensor], bias: Tensor | None, rank: int, result: TensorInfo, shifted: bool = False
) -> tuple[Tensor, Tensor]:
    """The output ahead of its activation, and the next state, for x, the two weights and the state.

    Each filter's newest feature is pushed into its memory, and each unit weighs the memories of `rank` filters.
    Both products are convolutions over one pixel, since those round integer sums as TFLite's SVDF does.
    NNAPI keeps the state `shifted`: the oldest feature is gone already, and a zero holds the place of the next.
    """
    x, feature_weights, time_weights, state = operands
    if feature_weights.info.rank != 2 or time_weights.info.rank != 2:
        raise FormatError(f"the weights must be matrices, not {feature_weights.info} and {time_weights.info}")
    (filters, depth), (_, memory) = feature_weights.info.static_shape, time_weights.info.static_shape
    if rank < 1 or filters % rank:
        raise FormatError(f"{filters} filters do not divide into units of rank {rank}")
    units = filters // rank
    kernels = feature_weights.reshape(filters, 1, 1, depth)
    features = x.reshape(-1, 1, 1, depth).apply(layers.Convolution2d(), kernels, output=state.info)
    kept = state.reshape(-1, filters, memory).apply(layers.Slice(), [0, 0, 1 - shifted], [-1, -1, memory - 1])
    remembered = kept.apply(layers.Concat(), features.reshape(-1, filters, 1))
    pixels, kernels = remembered.reshape(-1, 1, 1, filters * memory), time_weights.reshape(units, 1, 1, rank * memory)
    # An int32 bias is what selects that rounding for 16-bit data.
    no_bias = None if result.dtype.is_float else np.zeros(units, np.int32)
    output = pixels.apply(layers.Convolution2d(), kernels, bias or no_bias, output=result)
    if shifted:
        remembered = remembered.apply(layers.Slice(), [0, 0, 1], [-1, -1, -1]).pad([0, 0, 0], [0, 0, 1])
    return output.reshape(-1, units), remembered.reshape(-1, filters * memory)
