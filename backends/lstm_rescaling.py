"""The multipliers, shifts and bounds that TFLite derives from an integer LSTM's scales.

CpuRef applies them and the lowering turns them into expressions. The factors are worked out in float32 where
TFLite does so, since their last bits reach the result.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from armnn_py.backends.rescaling import Rescale, has_integer_kernel, per_tensor
from armnn_py.graph import DataType, Operand, TensorInfo
from armnn_py.layers.recurrent import Gate, Lstm, LstmInputs

GATE_SCALE = 2.0**-12
"""What goes into a gate's activation is an int16 with 3 integer bits."""


@dataclass(frozen=True)
class GateRescales:
    """Each term is rescaled by itself, and the running sum saturates to int16 after each."""

    input: Rescale
    """For x times the weights, plus the bias unless there is a norm."""
    recurrent: Rescale
    peephole: Rescale | None
    norm: Rescale | None
    """For the normalized sum times the norm, plus the bias."""
    least_variance: int
    """Stands in for a variance that rounds to zero."""


@dataclass(frozen=True)
class LstmRescales:
    gates: dict[str, GateRescales]
    cell_integer_bits: int
    """input * cell shifts right by 15 more than this, and the cell state's tanh table has this many."""
    cell_bounds: tuple[int, int]
    hidden: Rescale
    """For the output gate times the cell state's tanh."""
    hidden_zero_point: int
    """What is added to that before it saturates to int8. A projection takes it off again."""
    projection: Rescale | None
    output_bounds: tuple[int, int]
    """Of the stored output."""

    @classmethod
    def of(cls, layer: Lstm, inputs: LstmInputs[Operand], result: TensorInfo) -> LstmRescales | None:
        """None where TFLite has no integer kernel for these types, so that the layer computes on real values."""
        state, cell = inputs.output_state, inputs.cell_state
        if state is None or cell is None or not _has_integer_kernel(layer, inputs, state, cell):
            return None
        scales = dict(zip(("input", "forget", "cell", "output"), layer.gate_scales, strict=True))
        hidden = layer.hidden or per_tensor(state.info)
        projection = inputs.projection
        return cls(
            gates={name: _gate(gate, scales[name], inputs.x, state, cell) for name, gate in inputs.gates.items()},
            cell_integer_bits=15 + round(math.log2(_scale(cell))),
            cell_bounds=_clip_bounds(layer.cell_clip, cell.info),
            hidden=Rescale.by(np.float32(2.0**-30 / hidden.scale)),
            # Ahead of a projection TFLite negates the zero point, which only moves the point of saturation.
            hidden_zero_point=-hidden.zero_point if projection else hidden.zero_point,
            projection=Rescale.by(_scale(projection) * np.float32(hidden.scale) / _scale(state))
            if projection
            else None,
            output_bounds=_clip_bounds(layer.projection_clip if projection else 0, result),
        )


def quantized_lstm_rescale(weights: TensorInfo) -> Rescale:
    """For the gate sums of a `QuantizedLstm`, whose data have scale 2**-7."""
    return Rescale.by(2.0**-7 * per_tensor(weights).scale / GATE_SCALE)


def _scale(operand: Operand) -> np.float32:
    return np.float32(per_tensor(operand.info).scale)


def _has_integer_kernel(layer: Lstm, inputs: LstmInputs[Operand], state: Operand, cell: Operand) -> bool:
    gates = inputs.gates.values()
    matrices = [inputs.projection, *(each for gate in gates for each in (gate.weights, gate.recurrent_weights))]
    vectors = [cell, *(each for gate in gates for each in (gate.peephole, gate.norm))]
    typed = [(each, DataType.INT8) for each in (inputs.x, state, *matrices)]
    typed += [(each, DataType.INT16) for each in vectors]
    exponent = math.log2(_scale(cell))
    return (
        all(each is None or (each.dtype is dtype and has_integer_kernel(each.info)) for each, dtype in typed)
        and all(each is None or each.dtype.is_integer for each in (inputs.projection_bias, *(g.bias for g in gates)))
        and abs(exponent - round(exponent)) < 1e-3
        and -15 <= round(exponent) <= -9
        and layer.has_usual_activations
        and not layer.gate_clip
    )


def _gate(gate: Gate[Operand], normed_scale: float, x: Operand, state: Operand, cell: Operand) -> GateRescales:
    scale = np.float32(GATE_SCALE if gate.norm is None else normed_scale)
    cell_scale = 2.0 ** round(math.log2(_scale(cell)))
    return GateRescales(
        input=Rescale.by(_scale(gate.weights) * _scale(x) / scale),
        recurrent=Rescale.by(_scale(gate.recurrent_weights) * _scale(state) / scale),
        peephole=Rescale.by(cell_scale * _scale(gate.peephole) / scale) if gate.peephole else None,
        norm=Rescale.by(_scale(gate.norm) / GATE_SCALE) if gate.norm else None,
        least_variance=max(1, int(10000 * _scale(gate.norm))) if gate.norm else 1,
    )


def _clip_bounds(clip: float, info: TensorInfo) -> tuple[int, int]:
    """TFLite bounds the stored number, whatever the zero point."""
    steps = int(np.minimum(np.float32(clip) / np.float32(per_tensor(info).scale), info.dtype.limits[1]))
    return (-steps, steps) if steps else info.dtype.limits
