"""Recurrent layers: one product for the input's share of every step, and then a loop over the steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnn_py.backends.fixed_point import ONE, sigmoid_table, tanh_table
from armnn_py.backends.lowering.blocks import scan
from armnn_py.backends.lowering.context import Lowering, Placed, decline_if, lowers
from armnn_py.backends.lowering.elementwise import ACTIVATIONS
from armnn_py.backends.lowering.expressions import F32, I32, I64, Expr, Op, constant, load, look_up, parameter, select
from armnn_py.backends.lowering.kernels import Store
from armnn_py.backends.lowering.numbers import from_real, real, rescaled, rounding_shift, steps
from armnn_py.backends.lowering.views import View
from armnn_py.backends.lstm_rescaling import LstmRescales
from armnn_py.backends.rescaling import Rescale, per_tensor
from armnn_py.graph import Array, DataType, TensorInfo
from armnn_py.layers import Activation
from armnn_py.layers.recurrent import Gru, Lstm, LstmInputs, Rnn

_MOST_STEPS = 2048
"""For a machine that has to unroll them."""
_I16 = DataType.INT16

Step = Callable[[View, Sequence[View]], Sequence[View]]
"""step(the input's share, states) gives the next states. The first is the output."""


def _time_first(lowering: Lowering[Any], sequence: View) -> View:
    if len(sequence.shape) == 2:
        return sequence.pick(None)
    return sequence if lowering.descriptor.time_major else sequence.transpose([1, 0, 2])


def _recur(
    lowering: Lowering[Any], shares: View, states: Sequence[View], step: Step, stored: Callable[..., Expr]
) -> None:
    """`stored(view, index, result)` turns state `index` into the elements of a result."""
    length = shares.shape[0]
    if not lowering.machine.jumps:
        decline_if(length < 1, "a tensor is empty")
        decline_if(length > _MOST_STEPS, f"it has more than {_MOST_STEPS} steps")
    sequences, outputs = [shares], lowering.output()
    if (lengths := lowering.optional(len(lowering.descriptor.ports()) - 1)) is not None:
        sequences.append(_running(lowering, lengths.view, length))

    def one_round(rows: Sequence[View], before: Sequence[View]) -> tuple[Sequence[View], Sequence[View]]:
        after = step(rows[0], before)
        if lengths is None:
            return after, after[:1]

        def while_running(new: View, otherwise: Expr | int) -> View:
            return lowering.computed(new.shape, select(load(rows[1].repeat_over(new.shape[1:])), load(new), otherwise))

        kept = [while_running(new, load(old)) for new, old in zip(after, before, strict=True)]
        return kept, [while_running(after[0], 0)]

    order = slice(None, None, -1 if lowering.descriptor.reverse else 1)
    last, (stack,) = scan(lowering, one_round, states, [each.pick(order) for each in sequences])
    lowering.map(_time_first(lowering, outputs.view), stored(stack.pick(order), 0, outputs.info))
    for index, state in enumerate(last):
        lowering.map(lowering.output(index + 1).view, stored(state, index, lowering.output(index + 1).info))


def _running(lowering: Lowering[Any], lengths: View, length: int) -> View:
    """[time, batch]: whether a sequence reaches that step."""
    given, shape = load(lowering.copy(lengths)).cast(I64), (length, *lengths.shape)
    lowering.check((given < 0) | (given > length), f"the lengths do not fit a sequence of {length} steps")
    times = load(lowering.positions(length).repeat_over(lengths.shape)).cast(I64)
    return lowering.computed(shape, times < load(lengths.broadcast_to(shape)).cast(I64))


def _product(lowering: Lowering[Any], x: View, weights: View, finish: Callable[[Expr, tuple[int, ...]], Expr]) -> View:
    """finish(x @ weights.T, its shape), in a temporary."""
    shape = (*x.shape[:-1], weights.shape[0])
    result = View.temporary(finish(constant(0, F32 if x.dtype.is_float else I32), shape).dtype, shape)
    return lowering.multiply(x, weights, result, lambda sums: finish(sums, shape))


def _stored(tensor: Placed) -> Array:
    data = tensor.view.data
    decline_if(data is None, "its weights are not constants")
    return np.asarray(data)


def _floats(tensor: Placed) -> Array:
    return tensor.info.dequantize(_stored(tensor)).astype(np.float32)


def _activated(activation: Activation, value: Expr, clip: float = 0) -> Expr:
    return ACTIVATIONS[activation.function](value.clamp(-clip, clip) if clip else value, activation.a, activation.b)


def _float_data(lowering: Lowering[Any]) -> View:
    x = lowering.float_input()
    return _time_first(lowering, lowering.held(x.shape, real(x)))


def _float_state(lowering: Lowering[Any], state: Placed | None, index: int) -> View:
    shape = lowering.output(index).shape
    return lowering.held(shape, constant(0, F32) if state is None else real(state).cast(F32))


def _from_float(state: View, index: int, result: TensorInfo) -> Expr:
    return from_real(load(state), result)


@lowers(Rnn)
def rnn(lowering: Lowering[Rnn]) -> None:
    layer, bias = lowering.descriptor, lowering.optional(3)
    weights, recurrent = (View.constant(_floats(lowering.input(index))) for index in (1, 2))
    offsets = np.zeros(1, np.float32) if bias is None else _floats(bias)
    shares = _product(lowering, _float_data(lowering), weights, lambda sums, shape: sums + parameter(offsets, shape))

    def step(share: View, states: Sequence[View]) -> list[View]:
        def finish(sums: Expr, shape: tuple[int, ...]) -> Expr:
            return _activated(layer.activation, sums + load(share), layer.gate_clip)

        return [_product(lowering, states[0], recurrent, finish)]

    _recur(lowering, shares, [_float_state(lowering, lowering.optional(4), 1)], step, _from_float)


@lowers(Gru)
def gru(lowering: Lowering[Gru]) -> None:
    layer, shape = lowering.descriptor, lowering.output(1).shape
    weights, recurrent = (_floats(lowering.input(index)) for index in (1, 2))
    bias, recurrent_bias = (
        np.zeros(len(weights), np.float32) if each is None else _floats(each) for each in map(lowering.optional, (3, 4))
    )
    units = shape[1]
    gates, new = slice(2 * units), slice(2 * units, None)
    # All but the bias that the reset gate may scale is added once, ahead of the steps.
    early = bias + np.concatenate([recurrent_bias[gates], recurrent_bias[new] * (not layer.reset_after)])
    x = _float_data(lowering)
    shares = _product(lowering, x, View.constant(weights), lambda sums, shape: sums + parameter(early, shape))
    for_gates, for_new = View.constant(recurrent[gates]), View.constant(recurrent[new])

    def step(share: View, states: Sequence[View]) -> list[View]:
        def opened(sums: Expr, _: tuple[int, ...]) -> Expr:
            return _activated(layer.gate_activation, sums + load(share.along(1, gates)), layer.gate_clip)

        (state,) = states
        both = _product(lowering, state, for_gates, opened)
        update, reset = load(both.along(1, slice(units))), load(both.along(1, slice(units, None)))

        def mixed(sums: Expr, _: tuple[int, ...]) -> Expr:
            remembered = reset * (sums + parameter(recurrent_bias[new], shape)) if layer.reset_after else sums
            candidate = _activated(layer.activation, load(share.along(1, new)) + remembered, layer.gate_clip)
            return (1 - update) * candidate + update * load(state)

        seen = state if layer.reset_after else lowering.computed(shape, reset * load(state))
        return [_product(lowering, seen, for_new, mixed)]

    _recur(lowering, shares, [_float_state(lowering, lowering.optional(5), 1)], step, _from_float)


@lowers(Lstm)
def lstm(lowering: Lowering[Lstm]) -> None:
    layer = lowering.descriptor
    decline_if(layer.scratch and lowering.layer.outputs[-1].use_count, "its work area is read")
    inputs = LstmInputs.of(list(map(lowering.optional, range(len(lowering.layer.inputs)))))
    rescales = LstmRescales.of(layer, LstmInputs.of(lowering.layer.operands()), lowering.output().info)
    if rescales is None:
        _float_lstm(lowering, inputs)
    else:
        _integer_lstm(lowering, inputs, rescales)


def _by_gate(inputs: LstmInputs[Placed], sums: View) -> dict[str, View]:
    split = sums.reshape((sums.shape[0], len(inputs.gates), sums.shape[1] // len(inputs.gates)))
    return {name: split.along(1, index) for index, name in enumerate(inputs.gates)}


def _float_lstm(lowering: Lowering[Lstm], inputs: LstmInputs[Placed]) -> None:
    layer, gates, shape = lowering.descriptor, inputs.gates.values(), lowering.output(2).shape
    weights = View.constant(np.concatenate([_floats(gate.weights) for gate in gates]))
    recurrent = View.constant(np.concatenate([_floats(gate.recurrent_weights) for gate in gates]))
    projection = View.constant(_floats(inputs.projection)) if inputs.projection else None
    vectors = [inputs.projection_bias, *(each for gate in gates for each in (gate.peephole, gate.bias, gate.norm))]
    known = {each: View.constant(_floats(each)) for each in vectors if each is not None}

    def vector(tensor: Placed | None, shape: tuple[int, ...]) -> Expr:
        return constant(0, F32) if tensor is None else load(known[tensor].broadcast_to(shape))

    def normalized(value: Expr) -> Expr:
        rows, units = lowering.computed(shape, value), shape[1]
        mean = lowering.reduce(Op.ADD, load(rows), View.temporary(F32, shape[:1]), lambda sums: sums / units)
        centred = load(rows) - load(mean.repeat_over([units]))
        spread = View.temporary(F32, shape[:1])
        lowering.reduce(Op.ADD, centred * centred, spread, lambda sums: (sums / units + 1e-8).apply(Op.SQRT))
        return centred / load(spread.repeat_over([units]))

    def project(sums: Expr, shape: tuple[int, ...]) -> Expr:
        value, clip = sums + vector(inputs.projection_bias, shape), layer.projection_clip
        return value.clamp(-clip, clip) if clip else value

    def step(share: View, states: Sequence[View]) -> list[View]:
        sums = _by_gate(inputs, _product(lowering, states[0], recurrent, lambda sums, _: sums + load(share)))

        def gate(name: str, cell: View) -> Expr:
            own, value = inputs.gates[name], load(sums[name])
            value = value + load(cell) * vector(own.peephole, shape) if own.peephole else value
            value = normalized(value) * vector(own.norm, shape) if own.norm else value
            activation = layer.cell_activation if name == "cell" else layer.gate_activation
            return _activated(activation, value + vector(own.bias, shape), layer.gate_clip)

        forget = gate("forget", states[1])
        admit = gate("input", states[1]) if "input" in sums else 1 - forget
        value = forget * load(states[1]) + admit * gate("cell", states[1])
        cell = lowering.computed(shape, value.clamp(-layer.cell_clip, layer.cell_clip) if layer.cell_clip else value)
        hidden = lowering.computed(shape, gate("output", cell) * _activated(layer.output_activation, load(cell)))
        return [hidden if projection is None else _product(lowering, hidden, projection, project), cell]

    shares = _product(lowering, _float_data(lowering), weights, lambda sums, _: sums)
    states = _float_state(lowering, inputs.output_state, 1), _float_state(lowering, inputs.cell_state, 2)
    _recur(lowering, shares, states, step, _from_float)


def _integer_lstm(lowering: Lowering[Lstm], inputs: LstmInputs[Placed], rescales: LstmRescales) -> None:
    """The bits of CpuRef's `IntegerLstmCell`. Both states are kept as int16, less their zero points."""
    gates, shape = inputs.gates.values(), lowering.output(2).shape
    decline_if(any(gate.norm for gate in gates), "its fixed-point layer norm has no kernel")
    assert inputs.output_state is not None
    assert inputs.cell_state is not None
    zero_point = per_tensor(inputs.output_state.info).zero_point
    tables = {"cell": tanh_table(), "gate": sigmoid_table(), "state": tanh_table(rescales.cell_integer_bits)}

    def matrix(*parts: Placed) -> View:
        decline_if(any(per_tensor(each.info).zero_point for each in parts), "its weights have a zero point")
        decline_if(parts[0].shape[1] * 255 * 128 >= 2**30, "its sums would overflow")
        return View.constant(np.concatenate(list(map(_stored, parts))))

    def integers(tensor: Placed | None, length: int) -> Array:
        return np.zeros(length, np.int32) if tensor is None else _stored(tensor).astype(np.int32)

    def for_all_gates(role: str) -> Rescale:
        return Rescale.by(np.repeat([getattr(gate, role).factor for gate in rescales.gates.values()], shape[1]))

    def saturated(value: Expr) -> Expr:
        return value.clamp(*_I16.limits)

    def looked_up(table: str, value: Expr) -> Expr:
        return look_up(tables[table], value & 0xFFFF, shape).cast(I32)

    bias, from_input = np.concatenate([integers(gate.bias, shape[1]) for gate in gates]), for_all_gates("input")
    recurrent, from_state = matrix(*(gate.recurrent_weights for gate in gates)), for_all_gates("recurrent")
    projection = matrix(inputs.projection) if inputs.projection else None
    low, high = (bound - zero_point for bound in rescales.output_bounds)

    def project(sums: Expr, shape: tuple[int, ...]) -> Expr:
        assert rescales.projection is not None
        biased = sums + parameter(integers(inputs.projection_bias, shape[-1]), shape)
        return rescaled(biased, rescales.projection, shape, exact=True).clamp(low, high).cast(_I16)

    def step(share: View, states: Sequence[View]) -> list[View]:
        def finish(sums: Expr, shape: tuple[int, ...]) -> Expr:
            return saturated(load(share) + rescaled(sums, from_state, shape, exact=True))

        sums = _by_gate(inputs, _product(lowering, states[0], recurrent, finish))

        def gate(name: str, cell: Expr) -> Expr:
            value, peephole, rescale = load(sums[name]), inputs.gates[name].peephole, rescales.gates[name].peephole
            if peephole and rescale:
                weighted = cell * steps(peephole.broadcast_to(shape), I32)
                value = saturated(value + rescaled(weighted, rescale, shape, exact=True))
            return looked_up("cell" if name == "cell" else "gate", value)

        before = load(states[1]).cast(I32)
        forget = gate("forget", before)
        admit = gate("input", before) if "input" in sums else ONE - forget
        admitted = rounding_shift(admit * gate("cell", before), 15 + rescales.cell_integer_bits)
        cell = (rounding_shift(forget * before, 15) + admitted).clamp(*rescales.cell_bounds)
        hidden = rescaled(gate("output", cell) * looked_up("state", cell), rescales.hidden, shape, exact=True)
        stored = (hidden + rescales.hidden_zero_point).clamp(*DataType.INT8.limits)
        output = stored - rescales.hidden_zero_point if projection else (stored - zero_point).clamp(low, high)
        new = View.temporary(_I16, shape), View.temporary(_I16, shape)
        lowering.map_all([Store(new[0], output.cast(_I16)), Store(new[1], cell.cast(_I16))])
        return [_product(lowering, new[0], projection, project) if projection else new[0], new[1]]

    def stored(state: View, index: int, result: TensorInfo) -> Expr:
        return (load(state).cast(I32) + (0 if index else zero_point)).cast(result.dtype)

    kept = [inputs.output_state.info, inputs.output_state.info, inputs.cell_state.info]
    changed = any(not slot.info.same_elements(info) for slot, info in zip(lowering.layer.outputs, kept, strict=True))
    decline_if(changed, "a result is not quantized as its state is")
    shares = _product(
        lowering,
        _time_first(lowering, lowering.held(inputs.x.shape, steps(inputs.x, _I16))),
        matrix(*(gate.weights for gate in gates)),
        lambda sums, shape: saturated(rescaled(sums + parameter(bias, shape), from_input, shape, exact=True)),
    )
    states = [lowering.held(each.shape, steps(each, _I16)) for each in (inputs.output_state, inputs.cell_state)]
    _recur(lowering, shares, states, step, stored)
