"""Recurrent operators. Their state lives in variable tensors, which each updates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters import recurrent
from armnn_py.converters.recurrent import cell_activation, lstm_descriptor
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import DataType, Quantization, TensorInfo
from armnn_py.layers.recurrent import Lstm, QuantizedLstm, Rnn

_BASIC_KERNEL = 1
_TANH = 4


def _inputs(node: TfliteOperator, count: int) -> list[Tensor | None]:
    """The first `count` inputs. Old hybrid models label their weights uint8, though the bytes are signed."""
    inputs = node.optionals(0, count)
    for index, x in enumerate(inputs):
        if x and x.info.quantization and x.dtype is DataType.UINT8 and node.input(0).dtype.is_float:
            signed = TensorInfo(None, DataType.INT8, Quantization(x.info.quantization.scale))
            inputs[index] = x.apply(layers.Cast(DataType.INT8), output=signed)
    return inputs


def _update(node: TfliteOperator, indices: Iterable[int], states: Sequence[Tensor]) -> None:
    for index, state in zip(indices, states, strict=True):
        flat = node.input(index).info.rank == 1
        node.update_variable(index, (state.reshape(-1) if flat else state).slot)


def _unflatten_states(node: TfliteOperator, inputs: list[Tensor | None], first: int, recurrent_weights: int) -> None:
    """TFLite lets an LSTM's two states be vectors."""
    extents = node.input(recurrent_weights).info.shape or (None,)
    for index, width in ((first, extents[-1]), (first + 1, extents[0])):
        if node.input(index).info.rank == 1 and width:
            inputs[index] = node.input(index).reshape(-1, width)


def _rnn(node: TfliteOperator) -> Rnn:
    activation = cell_activation(node.options.get("fused_activation_function", 0))
    return Rnn(activation=activation, time_major=node.flag("time_major"))


def _lstm(node: TfliteOperator) -> Lstm:
    option = node.options.get
    clips = option("cell_clip", 0.0), option("proj_clip", 0.0)
    return lstm_descriptor(option("fused_activation_function", 0), *clips, node.flag("time_major"))


def _integer_lstm(node: TfliteOperator) -> Lstm:
    """The integer kernel always uses tanh, and finds the scales of its inner values in the intermediates."""
    if len(node.intermediates) != 5:
        raise UnsupportedError(f"an integer LSTM needs 5 intermediate tensors, not {len(node.intermediates)}")
    *gates, hidden = (info.quantization for info in node.intermediates)
    scales = tuple(
        default if gate is None else gate.scale for gate, default in zip(gates, Lstm.gate_scales, strict=True)
    )
    tanh = cell_activation(_TANH)
    return replace(_lstm(node), cell_activation=tanh, output_activation=tanh, gate_scales=scales, hidden=hidden)


@converts("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(node: TfliteOperator) -> Tensor:
    output, state = node.builder.layer(_rnn(node), *_inputs(node, 5))
    _update(node, [4], [state])
    return output


@converts("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(node: TfliteOperator) -> Sequence[Tensor]:
    outputs, states = recurrent.bidirectional_rnn(
        node.input(), _rnn(node), _inputs(node, 12), node.flag("merge_outputs")
    )
    _update(node, [4, 8], states)
    return outputs


@converts("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(node: TfliteOperator) -> Tensor | Sequence[Tensor]:
    if node.options.get("kernel_type", 0) == _BASIC_KERNEL:
        return _basic_lstm(node)
    inputs = _inputs(node, 24)
    _unflatten_states(node, inputs, 18, recurrent_weights=8)
    for index in range(5, 9):
        # Independently recurrent cells store only the diagonal.
        if (weights := inputs[index]) and weights.info.rank == 1:
            identity = np.eye(weights.info.size, dtype=np.float32)
            inputs[index] = node.builder.constant(identity) * weights
    layer = _lstm(node) if node.input(0).dtype.is_float else _integer_lstm(node)
    sources = inputs[0], *inputs[18:20], *inputs[1:18], *inputs[20:]
    output, *states = node.builder.layer(layer, *sources, output=[node.result, None, None])
    _update(node, [18, 19], states)
    return output


def _basic_lstm(node: TfliteOperator) -> list[Tensor]:
    """One matrix holds all the weights, for x and then the last output. The last two results are work areas."""
    x, output_state, weights, bias, cell_state = node.inputs(5)
    if not (x.info.shape and output_state.info.shape) or len(node.results) != 4:
        raise FormatError("the basic LSTM kernel takes matrices and has four outputs")
    depth, units = x.info.shape[-1], output_state.info.shape[-1]

    def by_gate(stacked: Tensor) -> list[Tensor]:
        admit, candidate, forget, emit = stacked.split(4)
        return [admit, forget, candidate, emit]

    def columns(*widths: int) -> list[list[Tensor]]:
        return [by_gate(part) for part in weights.split(2, 1, widths)]

    if depth is None or units is None:
        raise UnsupportedError("the basic LSTM kernel needs known depths")
    if x.dtype.is_float:
        direct, fed_back = columns(depth, units)
        sources = x, output_state, cell_state, *direct, *fed_back, None, None, None, *by_gate(bias)
        _, output, cell = node.builder.layer(Lstm(), *sources)
    else:
        fed_back, direct = columns(units, depth)
        sources = x, cell_state, output_state, *direct, *fed_back, *by_gate(bias)
        cell, output = node.builder.layer(QuantizedLstm(), *sources)
    for index, state in ((1, output), (4, cell)):
        if (tensor := node.record(index)) and tensor.is_variable:
            node.update_variable(index, state.slot)
    joined = x.apply(layers.Concat(), output_state)
    return [output, cell, joined, joined.apply(layers.FullyConnected(), weights, bias, output=node.results[3])]


@converts("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(node: TfliteOperator) -> Sequence[Tensor]:
    inputs = _inputs(node, 48)
    _unflatten_states(node, inputs, 35, recurrent_weights=8)
    _unflatten_states(node, inputs, 37, recurrent_weights=25)
    outputs, states = recurrent.bidirectional_lstm(node.input(), _lstm(node), inputs, node.flag("merge_outputs"))
    _update(node, range(35, 39), states)
    return outputs


@converts("SVDF")
def svdf(node: TfliteOperator) -> Tensor:
    operands = [each or node.input(index) for index, each in enumerate(_inputs(node, 3))]
    output, state = recurrent.svdf([*operands, node.input(4)], node.optional(3), node.options["rank"], node.result)
    _update(node, [4], [state])
    code = node.options["fused_activation_function"]
    # The integer kernel demands a ReLU, and leaves it to the range of the output.
    return output.apply(cell_activation(code)) if code and node.input().dtype.is_float else output
