"""Layers that carry a state along a sequence. The state goes in and comes out as ordinary tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

from armnn_py.graph import DataType, Descriptor, Extents, Operand, Quantization, TensorInfo
from armnn_py.layers.elementwise import Activation, ActivationFunction
from armnn_py.layers.shapes import agree, of_rank, product, require

T = TypeVar("T")

_TANH = Activation(ActivationFunction.TANH)
_SIGMOID = Activation(ActivationFunction.SIGMOID)


@dataclass(frozen=True)
class Gate(Generic[T]):
    """The inputs of one gate of an LSTM."""

    weights: T
    recurrent_weights: T
    peephole: T | None
    bias: T | None
    norm: T | None


@dataclass(frozen=True)
class LstmInputs(Generic[T]):
    """The inputs of an `Lstm` layer by role, whether they are slots, operands or arrays."""

    x: T
    output_state: T | None
    cell_state: T | None
    gates: dict[str, Gate[T]]
    """In the order input, forget, cell, output. A coupled LSTM has no input gate."""
    projection: T | None
    projection_bias: T | None
    lengths: T | None

    @classmethod
    def of(cls, inputs: Sequence[T | None]) -> LstmInputs[T]:
        """`inputs` follow the layer's slots; those at the end may be left off."""
        named: dict[str, Any] = {port.name: each for port, each in zip(Lstm.ports(), inputs, strict=False)}
        gates = {}
        for name in ("input", "forget", "cell", "output"):
            weights, recurrent = named.get(f"input_to_{name}"), named.get(f"recurrent_to_{name}")
            if weights is not None and recurrent is not None:
                others = (named.get(port) for port in (f"cell_to_{name}", f"{name}_bias", f"{name}_norm"))
                gates[name] = Gate(weights, recurrent, *others)
            else:
                coupled = name == "input" and weights is None and recurrent is None
                require(coupled, f"the {name} gate needs both input and recurrent weights")
        state = named.get("output_state"), named.get("cell_state")
        return cls(named["x"], *state, gates, *map(named.get, ("projection", "projection_bias", "lengths")))


def _check_shape(operand: Operand | None, extents: Extents, role: str) -> None:
    if operand is not None:
        for extent, expected in zip(of_rank(operand, len(extents), role), extents, strict=True):
            agree(extent, expected, f"an extent of the {role} {operand.info} and the one that the other inputs imply")


def _state(x: Operand, state: Operand | None, extents: Extents, role: str) -> TensorInfo:
    """The type of a state's next value."""
    _check_shape(state, extents, role)
    require(state is not None or x.dtype.is_float, f"with quantized data, the {role} must be given")
    return (state or x).info.with_shape(extents)


@dataclass(frozen=True, kw_only=True)
class Recurrence(Descriptor):
    """A cell that is stepped along x: [batch, time, depth], or [batch, depth] for a single step.

    A float state that is left out starts at zero. `lengths` gives each sequence of the batch its own number of
    steps; past them, its state stands still and its output is zero.
    """

    time_major: bool = False
    """Whether x and the output are [time, batch, depth]."""
    reverse: bool = False
    """Whether the steps run from last to first. The output stays in the order of x."""
    gate_clip: float = 0.0
    """Unless 0, bounds the magnitude of what goes into a gate's activation."""

    def check(self) -> None:
        for activation in (getattr(self, each.name) for each in fields(self) if isinstance(each.default, Activation)):
            require(isinstance(activation, Activation), f"{activation!r} is not an Activation")
        require(self.gate_clip >= 0, "a clip cannot be negative")

    def _batch_and_depth(self, x: Operand, lengths: Operand | None) -> tuple[int | None, int | None]:
        require(x.rank in (None, 2, 3), f"the input must have rank 2 or 3, not {x.info}")
        require(lengths is None or lengths.dtype.is_integer, "the lengths must be integers")
        batch, depth = (None, None) if x.shape is None else (x.shape[-2 if self.time_major else 0], x.shape[-1])
        _check_shape(lengths, (batch,), "lengths")
        return batch, depth

    @staticmethod
    def _sequence(x: Operand, state: TensorInfo, width: int | None) -> TensorInfo:
        return state.with_shape(None if x.shape is None else (*x.shape[:-1], width))


@dataclass(frozen=True, kw_only=True)
class Rnn(Recurrence):
    """state = activation(x @ weights.T + state @ recurrent_weights.T + bias).

    The results are the state after each step, and the last state.
    """

    activation: Activation = _TANH

    output_count = 2

    def infer(
        self,
        x: Operand,
        weights: Operand,
        recurrent_weights: Operand,
        bias: Operand | None = None,
        state: Operand | None = None,
        lengths: Operand | None = None,
    ) -> Sequence[TensorInfo]:
        batch, depth = self._batch_and_depth(x, lengths)
        units, _ = of_rank(weights, 2, "weights")
        _check_shape(weights, (units, depth), "weights")
        _check_shape(recurrent_weights, (units, units), "recurrent weights")
        _check_shape(bias, (units,), "bias")
        last = _state(x, state, (batch, units), "state")
        return [self._sequence(x, last, units), last]


@dataclass(frozen=True, kw_only=True)
class Gru(Recurrence):
    """A gated recurrent unit. The results are the state after each step, and the last state.

    Weights and biases hold three parts along their first axis: for the update gate, the reset gate and the candidate.
    With given(x) = x @ weights.T + bias and kept(state) = state @ recurrent_weights.T + recurrent_bias, in each part:

        update, reset = gate_activation(given(x) + kept(state))
        candidate = activation(given(x) + kept(reset * state))
        state = (1 - update) * candidate + update * state
    """

    gate_activation: Activation = _SIGMOID
    activation: Activation = _TANH
    reset_after: bool = False
    """Whether the candidate takes reset * kept(state) instead, as in PyTorch and Keras."""

    output_count = 2

    def infer(
        self,
        x: Operand,
        weights: Operand,
        recurrent_weights: Operand,
        bias: Operand | None = None,
        recurrent_bias: Operand | None = None,
        state: Operand | None = None,
        lengths: Operand | None = None,
    ) -> Sequence[TensorInfo]:
        batch, depth = self._batch_and_depth(x, lengths)
        _, units = of_rank(recurrent_weights, 2, "recurrent weights")
        rows = product([3, units])
        _check_shape(weights, (rows, depth), "weights")
        _check_shape(recurrent_weights, (rows, units), "recurrent weights")
        _check_shape(bias, (rows,), "bias")
        _check_shape(recurrent_bias, (rows,), "recurrent bias")
        last = _state(x, state, (batch, units), "state")
        return [self._sequence(x, last, units), last]


@dataclass(frozen=True, kw_only=True)
class Lstm(Recurrence):
    """Long short-term memory. The results are the output of each step, the last output and the last cell state.

    Each gate sums x @ input_to_gate.T, output_state @ recurrent_to_gate.T and cell_state * cell_to_gate; given a
    norm, normalizes that over the units and multiplies by the norm; adds its bias; and applies its activation. Then

        cell_state = forget * cell_state + input * cell
        output_state = (output * output_activation(cell_state)) @ projection.T + projection_bias

    where the output gate has seen the new cell state. Without weights for the input gate, input = 1 - forget.

    With int8 data and weights and an int16 cell state whose scale is a power of two, the arithmetic is TFLite's
    fixed point. Otherwise quantized inputs stand for their real values.
    """

    gate_activation: Activation = _SIGMOID
    """Of the input, forget and output gates."""
    cell_activation: Activation = _TANH
    output_activation: Activation = _TANH
    cell_clip: float = 0.0
    """Unless 0, bounds the magnitude of the cell state."""
    projection_clip: float = 0.0
    """Unless 0, bounds the magnitude of a projected output."""
    gate_scales: tuple[float, ...] = (2**-12,) * 4
    """In fixed point with norms: the scales of the input, forget, cell and output gates' sums."""
    hidden: Quantization | None = None
    """In fixed point: how the output is quantized ahead of any projection. By default, as the output state is."""
    scratch: bool = False
    """Adds a fourth result, the work area that NNAPI and Arm NN expose: [batch, gates * units], holding one after
    another the last step's input gate, activated cell state, forget gate and unprojected output. A coupled LSTM
    leaves the first out, and has its input gate in place of the forget gate."""

    @property
    def output_count(self) -> int:
        return 3 + self.scratch

    @property
    def has_usual_activations(self) -> bool:
        functions = (each.function for each in (self.gate_activation, self.cell_activation, self.output_activation))
        return tuple(functions) == (_SIGMOID.function, _TANH.function, _TANH.function)

    def check(self) -> None:
        super().check()
        require(min(self.cell_clip, self.projection_clip) >= 0, "a clip cannot be negative")
        require(len(self.gate_scales) == 4, f"there are four gates, not {len(self.gate_scales)}")

    def infer(
        self,
        x: Operand,
        output_state: Operand | None = None,
        cell_state: Operand | None = None,
        input_to_input: Operand | None = None,
        input_to_forget: Operand | None = None,
        input_to_cell: Operand | None = None,
        input_to_output: Operand | None = None,
        recurrent_to_input: Operand | None = None,
        recurrent_to_forget: Operand | None = None,
        recurrent_to_cell: Operand | None = None,
        recurrent_to_output: Operand | None = None,
        cell_to_input: Operand | None = None,
        cell_to_forget: Operand | None = None,
        cell_to_output: Operand | None = None,
        input_bias: Operand | None = None,
        forget_bias: Operand | None = None,
        cell_bias: Operand | None = None,
        output_bias: Operand | None = None,
        projection: Operand | None = None,
        projection_bias: Operand | None = None,
        input_norm: Operand | None = None,
        forget_norm: Operand | None = None,
        cell_norm: Operand | None = None,
        output_norm: Operand | None = None,
        lengths: Operand | None = None,
    ) -> Sequence[TensorInfo]:
        given = locals()
        gates = LstmInputs.of([given[port.name] for port in self.ports()]).gates
        batch, depth = self._batch_and_depth(x, lengths)
        units, width = of_rank(gates["output"].recurrent_weights, 2, "output gate's recurrent weights")
        for (name, gate), scale in zip(reversed(gates.items()), reversed(self.gate_scales), strict=False):
            _check_shape(gate.weights, (units, depth), f"{name} gate's weights")
            _check_shape(gate.recurrent_weights, (units, width), f"{name} gate's recurrent weights")
            for role, vector in (("peephole", gate.peephole), ("bias", gate.bias), ("norm", gate.norm)):
                _check_shape(vector, (units,), f"{name} gate's {role}")
            require(gate.norm is None or scale > 0, f"the {name} gate's scale must be positive, not {scale}")
        if projection is None:
            agree(units, width, "without a projection, the numbers of units and of outputs")
        else:
            _check_shape(projection, (width, units), "projection")
            _check_shape(projection_bias, (width,), "projection bias")
        last = _state(x, output_state, (batch, width), "output state")
        results = [self._sequence(x, last, width), last, _state(x, cell_state, (batch, units), "cell state")]
        if self.scratch:
            require(x.dtype.is_float, "only a float LSTM has a scratch result")
            results.append(x.info.with_shape((batch, product([len(gates), units]))))
        return results


@dataclass(frozen=True)
class QuantizedLstm(Descriptor):
    """One step of the first quantized LSTM of TFLite, NNAPI and Arm NN. The results are the cell state and the output.

    Its formats are fixed, whatever the tensors declare: x and the output are uint8 with scale 2**-7 and zero point
    128, and the cell state is int16 with scale 2**-11. All weights share one quantization.

    As in Android and the Compute Library, the names of the weights mislead: a gate's recurrent weights and then its
    input weights are joined into one matrix, which multiplies x and then the output state joined into one row.
    """

    output_count = 2

    def infer(
        self,
        x: Operand,
        cell_state: Operand,
        output_state: Operand,
        input_to_input: Operand,
        input_to_forget: Operand,
        input_to_cell: Operand,
        input_to_output: Operand,
        recurrent_to_input: Operand,
        recurrent_to_forget: Operand,
        recurrent_to_cell: Operand,
        recurrent_to_output: Operand,
        input_bias: Operand,
        forget_bias: Operand,
        cell_bias: Operand,
        output_bias: Operand,
    ) -> Sequence[TensorInfo]:
        types = x.dtype, output_state.dtype, cell_state.dtype
        require(types == (DataType.UINT8, DataType.UINT8, DataType.INT16), "it takes uint8 data and an int16 cell")
        batch, depth = of_rank(x, 2, "input")
        units, _ = of_rank(input_to_input, 2, "weights")
        for weights in (input_to_input, input_to_forget, input_to_cell, input_to_output):
            _check_shape(weights, (units, depth), "weights")
        for weights in (recurrent_to_input, recurrent_to_forget, recurrent_to_cell, recurrent_to_output):
            _check_shape(weights, (units, units), "recurrent weights")
        for bias in (input_bias, forget_bias, cell_bias, output_bias):
            _check_shape(bias, (units,), "bias")
        extents = batch, units
        return [_state(x, cell_state, extents, "cell state"), _state(x, output_state, extents, "output state")]
