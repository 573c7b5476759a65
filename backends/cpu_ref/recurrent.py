"""Recurrent layers: the walk along a sequence, and the cells that compute on real values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from armnn_py.backends.cpu_ref.elementwise import ACTIVATIONS
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, clipped, reference
from armnn_py.backends.cpu_ref.recurrent_integer import IntegerLstmCell
from armnn_py.backends.lstm_rescaling import LstmRescales
from armnn_py.backends.rescaling import per_tensor
from armnn_py.errors import ExecutionError
from armnn_py.graph import Array, TensorInfo
from armnn_py.layers import Activation
from armnn_py.layers.recurrent import Gru, Lstm, LstmInputs, Recurrence, Rnn

Step: TypeAlias = Callable[..., Sequence[Array]]
"""step(x, *states) gives the next states, each with the batch first. The first state is the output."""


def _unroll(
    layer: Recurrence, step: Step, x: Array, states: Sequence[Array], lengths: Tensor | None, idle: int = 0
) -> list[Array]:
    """The outputs in the layout of x, then the last states. Past a sequence's length its output is `idle`."""
    outputs = np.full((*x.shape[:-1], states[0].shape[1]), idle, states[0].dtype)
    steps, emitted = (
        each[None] if x.ndim == 2 else each if layer.time_major else each.swapaxes(0, 1) for each in (x, outputs)
    )
    ends = np.full(len(states[0]), len(steps)) if lengths is None else lengths.value
    if ((ends < 0) | (ends > len(steps))).any():
        raise ExecutionError(f"lengths {ends.tolist()} do not fit a sequence of {len(steps)} steps")
    for time in range(len(steps))[:: -1 if layer.reverse else 1]:
        running = (time < ends)[:, None]
        states = [np.where(running, *pair) for pair in zip(step(steps[time], *states), states, strict=True)]
        emitted[time] = np.where(running, states[0], idle)
    return [outputs, *states]


def _real(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else tensor.real.astype(np.float64)


def _initial(layer: Recurrence, x: Tensor, state: Tensor | None, width: int) -> Array:
    batch = x.value.shape[-2 if layer.time_major else 0]
    return np.zeros((batch, width)) if state is None else state.real.astype(np.float64)


def _activated(activation: Activation, values: Array) -> Array:
    return ACTIVATIONS[activation.function](values, activation.a, activation.b)


@reference(Rnn)
def rnn(
    layer: Rnn,
    result: TensorInfo,
    x: Tensor,
    weights: Tensor,
    recurrent_weights: Tensor,
    bias: Tensor | None,
    state: Tensor | None,
    lengths: Tensor | None,
) -> Sequence[Result]:
    recurrent = recurrent_weights.real.T
    sums = x.real.astype(np.float64) @ weights.real.T + (0 if bias is None else bias.real)

    def step(from_input: Array, previous: Array) -> list[Array]:
        return [_activated(layer.activation, clipped(from_input + previous @ recurrent, layer.gate_clip))]

    return _unroll(layer, step, sums, [_initial(layer, x, state, len(recurrent))], lengths)


@reference(Gru)
def gru(
    layer: Gru,
    result: TensorInfo,
    x: Tensor,
    weights: Tensor,
    recurrent_weights: Tensor,
    bias: Tensor | None,
    recurrent_bias: Tensor | None,
    state: Tensor | None,
    lengths: Tensor | None,
) -> Sequence[Result]:
    recurrent = recurrent_weights.real.T
    sums = x.real.astype(np.float64) @ weights.real.T + (0 if bias is None else bias.real)
    matrices = np.split(recurrent, 3, axis=1)
    offsets = np.split(np.zeros(recurrent.shape[1]) if recurrent_bias is None else recurrent_bias.real, 3)

    def step(from_input: Array, previous: Array) -> list[Array]:
        def activated(activation: Activation, part: int, remembered: Array) -> Array:
            return _activated(activation, clipped(given[part] + remembered, layer.gate_clip))

        def kept(part: int, seen: Array) -> Array:
            return np.asarray(seen @ matrices[part] + offsets[part])

        given = np.split(from_input, 3, axis=1)
        update, reset = (activated(layer.gate_activation, part, kept(part, previous)) for part in (0, 1))
        remembered = reset * kept(2, previous) if layer.reset_after else kept(2, reset * previous)
        return [(1 - update) * activated(layer.activation, 2, remembered) + update * previous]

    return _unroll(layer, step, sums, [_initial(layer, x, state, len(recurrent))], lengths)


@reference(Lstm)
def lstm(layer: Lstm, result: TensorInfo, *tensors: Tensor | None) -> Sequence[Result]:
    inputs = LstmInputs.of(tensors)
    x, state, cell = inputs.x, inputs.output_state, inputs.cell_state
    if state and cell and (rescales := LstmRescales.of(layer, LstmInputs.of(tensors), result)):
        steps = LstmInputs.of([None if tensor is None else tensor.steps for tensor in tensors])
        step, idle = IntegerLstmCell(steps, rescales, state.info), per_tensor(result).zero_point
        stored = _unroll(layer, step, steps.x, [state.value.astype(np.int64), cell.steps], inputs.lengths, idle)
        types = result, state.info, cell.info
        return [Tensor(info, each.astype(info.dtype.numpy)) for info, each in zip(types, stored, strict=True)]
    units, width = inputs.gates["output"].recurrent_weights.value.shape
    states = [_initial(layer, x, state, width), _initial(layer, x, cell, units)]
    states.append(np.zeros((len(states[0]), len(inputs.gates) * units)))
    real = LstmInputs.of(list(map(_real, tensors)))
    return _unroll(layer, partial(_lstm_step, layer, real), real.x, states, inputs.lengths)[: layer.output_count]


def _lstm_step(layer: Lstm, inputs: LstmInputs[Array], x: Array, state: Array, cell: Array, _: Array) -> list[Array]:
    """The next output state, cell state and scratch area."""

    def gate(name: str, activation: Activation, cell: Array) -> Array:
        own = inputs.gates[name]
        sums = x @ own.weights.T + state @ own.recurrent_weights.T
        if own.peephole is not None:
            sums += cell * own.peephole
        if own.norm is not None:
            sums = own.norm * (sums - sums.mean(1, keepdims=True)) / np.sqrt(sums.var(1, keepdims=True) + 1e-8)
        return _activated(activation, clipped(sums if own.bias is None else sums + own.bias, layer.gate_clip))

    coupled = "input" not in inputs.gates
    forget = gate("forget", layer.gate_activation, cell)
    admit = 1 - forget if coupled else gate("input", layer.gate_activation, cell)
    cell = clipped(forget * cell + admit * gate("cell", layer.cell_activation, cell), layer.cell_clip)
    activated = _activated(layer.output_activation, cell)
    output = hidden = gate("output", layer.gate_activation, cell) * activated
    if inputs.projection is not None:
        bias = 0 if inputs.projection_bias is None else inputs.projection_bias
        output = clipped(hidden @ inputs.projection.T + bias, layer.projection_clip)
    scratch = [activated, admit, hidden] if coupled else [admit, activated, forget, hidden]
    return [output, cell, np.stack(scratch).reshape(len(x), len(scratch) * cell.shape[1])]
