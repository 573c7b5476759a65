"""Recurrent operations. Their states are ordinary inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from armnn_py.building import Tensor
from armnn_py.converters import recurrent
from armnn_py.converters.nnapi.node import NnapiOperation, converts
from armnn_py.converters.recurrent import cell_activation, lstm_descriptor
from armnn_py.graph import Quantization
from armnn_py.layers import Lstm, QuantizedLstm, Rnn


def _lstm_at(node: NnapiOperation, first: int, time_major: bool = False) -> Lstm:
    """From the activation and the two clips."""
    return lstm_descriptor(node.integer(first), node.number(first + 1), node.number(first + 2), time_major)


def _add_lstm(node: NnapiOperation, layer: Lstm, norms: int) -> Sequence[Tensor]:
    sources = node.input(0), node.input(18), node.input(19), *node.optionals(1, 18), *node.optionals(norms, norms + 4)
    return node.builder.layer(layer, *sources)


def _with_states(node: NnapiOperation, outputs: Sequence[Tensor], states: Sequence[Tensor]) -> Sequence[Tensor]:
    """Since HAL 1.3, a sequence operation may list its last states after its outputs."""
    return [*outputs, *states] if len(node.results) > len(outputs) else outputs


@converts("LSTM", inputs=(23, 27))
def lstm(node: NnapiOperation) -> Sequence[Tensor]:
    output, output_state, cell_state, scratch = _add_lstm(node, replace(_lstm_at(node, 20), scratch=True), norms=23)
    return scratch, output_state, cell_state, output


@converts("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs=(24, 28))
def sequence_lstm(node: NnapiOperation) -> Sequence[Tensor]:
    output, *states = _add_lstm(node, _lstm_at(node, 20, time_major=node.flag(23)), norms=24)
    return _with_states(node, [output], states)


@converts("BIDIRECTIONAL_SEQUENCE_LSTM", inputs=(53, 61))
def bidirectional_lstm(node: NnapiOperation) -> Sequence[Tensor]:
    layer = _lstm_at(node, 48, time_major=node.flag(52))
    results = recurrent.bidirectional_lstm(
        node.input(), layer, node.optionals(0, 48), node.flag(51), node.optionals(53)
    )
    return _with_states(node, *results)


@converts("QUANTIZED_LSTM", inputs=32)
def quantized_lstm(node: NnapiOperation) -> Sequence[Tensor]:
    layer = Lstm(
        cell_clip=node.number(24),
        projection_clip=node.number(25),
        gate_scales=tuple(map(node.number, range(26, 30))),
        hidden=Quantization(node.number(31), node.integer(30)),
    )
    output, *states = _add_lstm(node, layer, norms=20)
    return *states, output


@converts("QUANTIZED_16BIT_LSTM", inputs=15)
def quantized_16bit_lstm(node: NnapiOperation) -> Sequence[Tensor]:
    return node.builder.layer(QuantizedLstm(), *map(node.input, (0, 13, 14, *range(1, 13))))


@converts("RNN", inputs=6)
def rnn(node: NnapiOperation) -> Sequence[Tensor]:
    return node.builder.layer(Rnn(activation=cell_activation(node.integer(5))), *node.optionals(0, 5))[::-1]


@converts("UNIDIRECTIONAL_SEQUENCE_RNN", inputs=7)
def sequence_rnn(node: NnapiOperation) -> Sequence[Tensor]:
    layer = Rnn(activation=cell_activation(node.integer(5)), time_major=node.flag(6))
    output, state = node.builder.layer(layer, *node.optionals(0, 5))
    return _with_states(node, [output], [state])


@converts("BIDIRECTIONAL_SEQUENCE_RNN", inputs=15)
def bidirectional_rnn(node: NnapiOperation) -> Sequence[Tensor]:
    layer = Rnn(activation=cell_activation(node.integer(12)), time_major=node.flag(13))
    return _with_states(node, *recurrent.bidirectional_rnn(node.input(), layer, node.optionals(0, 12), node.flag(14)))


@converts("SVDF", inputs=7)
def svdf(node: NnapiOperation) -> Sequence[Tensor]:
    operands = [node.input(index) for index in (0, 1, 2, 4)]
    output, state = recurrent.svdf(operands, node.optional(3), node.integer(5), node.results[-1], shifted=True)
    code = node.integer(6)
    return state, output.apply(cell_activation(code)) if code else output
