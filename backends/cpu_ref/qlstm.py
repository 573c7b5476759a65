"""Arm NN's int8 LSTM cell. Where it rounds decides the last bits of the cell state, so the steps follow its own."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref.elementwise import sigmoid
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, clipped, reference
from armnn_py.backends.cpu_ref.loops import compiled
from armnn_py.backends.rescaling import per_tensor
from armnn_py.graph import Array, DataType, Quantization, TensorInfo
from armnn_py.layers.recurrent import Gate, LstmInputs

_GATES = ("input", "forget", "cell", "output")
_NORM_UNIT = 1024
_NORMED_SCALE = 2**-12


def _rounded(real: Array, scale: float, zero_point: int = 0, dtype: DataType = DataType.INT16) -> Array:
    info = TensorInfo(None, dtype, Quantization(scale, zero_point))
    return info.dequantize(info.quantize(real.astype(np.float32)))


def _accumulated(sums: Array, x: Array, weights: Array, scale: float) -> Array:
    """sums + x @ weights.T, in which every partial sum is rounded to int16."""
    sums, x, weights = (np.array(each, np.float32, order="C") for each in (sums, x, weights))
    _add_rounding(sums, x, weights, np.float32(scale))
    return sums


@compiled
def _add_rounding(sums: Array, x: Array, weights: Array, scale: np.float32) -> None:
    for row, unit in np.ndindex(sums.shape):
        for index in range(x.shape[1]):
            steps = np.float64((sums[row, unit] + x[row, index] * weights[unit, index]) / scale)
            rounded = np.trunc(steps + np.copysign(0.5, steps))
            sums[row, unit] = np.float32(min(max(rounded, -(2.0**15)), 2.0**15 - 1)) * scale


def _gate_sums(gate: Gate[Tensor], x: Tensor, state: Array, cell: Array, scale: float) -> Array:
    sums = _accumulated(np.zeros_like(cell), x.real, gate.weights.real, scale)
    sums = _accumulated(sums, state, gate.recurrent_weights.real, scale)
    if gate.peephole is not None:
        sums = _rounded(sums + gate.peephole.real * cell, scale)
    if gate.norm is None:
        return sums
    norm_scale = per_tensor(gate.norm.info).scale
    step = per_tensor(x.info).scale * norm_scale * _NORM_UNIT
    deviation = sums.std(axis=1, keepdims=True)
    normal = _rounded((sums - sums.mean(axis=1, keepdims=True)) / np.where(deviation, deviation, 1), step)
    bias = 0 if gate.bias is None else gate.bias.value.astype(np.float32) * (norm_scale / _NORM_UNIT)
    return _rounded(_rounded(normal * gate.norm.real, step) + bias, _NORMED_SCALE)


@reference(layers.QLstm)
def q_lstm(layer: layers.QLstm, result: TensorInfo, *tensors: Tensor | None) -> list[Result]:
    inputs = LstmInputs.of(tensors)
    assert inputs.output_state is not None
    assert inputs.cell_state is not None
    state, cell, step = inputs.output_state.real, inputs.cell_state.real, per_tensor(inputs.cell_state.info).scale

    def gate(name: str, cell: Array) -> Array:
        sums = _gate_sums(inputs.gates[name], inputs.x, state, cell, layer.gate_scales[_GATES.index(name)])
        return _rounded(np.tanh(sums) if name == "cell" else sigmoid(sums), step)

    forget = gate("forget", cell)
    admit = gate("input", cell) if "input" in inputs.gates else _rounded(1 - forget, step)
    cell = _rounded(_rounded(forget * cell, step) + admit * gate("cell", cell), step)
    cell = _rounded(clipped(cell, layer.cell_clip), step)
    final = per_tensor(result)
    hidden = layer.hidden or final
    output = _rounded(
        gate("output", cell) * _rounded(np.tanh(cell), step), hidden.scale, hidden.zero_point, result.dtype
    )
    if inputs.projection is not None:
        sums = np.zeros_like(state) + (0 if inputs.projection_bias is None else inputs.projection_bias.real)
        sums = _accumulated(_rounded(sums, final.scale), output, inputs.projection.real, final.scale)
        output = clipped(sums, layer.projection_clip)
    stored = Tensor(result, result.quantize(output))
    return [stored, stored, cell]
