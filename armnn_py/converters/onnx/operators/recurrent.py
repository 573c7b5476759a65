"""RNN, GRU and LSTM. Each direction is a layer of its own, or a loop where no layer has the cell's arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.onnx.children import Child, loop
from armnn_py.converters.onnx.node import OnnxNode, converts
from armnn_py.graph import DataType
from armnn_py.layers import Activation, ActivationFunction
from armnn_py.layers.shapes import require

Nonlinearity: TypeAlias = Activation | Callable[[Tensor], Tensor]

# For each activation: the defaults of the alpha and the beta that it consumes, and the function for those.
_ACTIVATIONS: dict[str, tuple[tuple[float, ...], Callable[..., Nonlinearity]]] = {
    "relu": ((), Activation),
    "tanh": ((), lambda: Activation(ActivationFunction.TANH)),
    "sigmoid": ((), lambda: Activation(ActivationFunction.SIGMOID)),
    "softplus": ((), lambda: Activation(ActivationFunction.SOFT_RELU)),
    "softsign": ((), lambda: lambda x: x / (abs(x) + 1)),
    "leakyrelu": ((0.01,), lambda a: Activation(ActivationFunction.LEAKY_RELU, a)),
    "elu": ((1.0,), lambda a: Activation(ActivationFunction.ELU, a)),
    "thresholdedrelu": ((1.0,), lambda a: lambda x: x.where(x >= a, 0)),
    "affine": ((1.0, 0.0), lambda a, b: Activation(ActivationFunction.LINEAR, a, b)),
    "scaledtanh": ((1.0, 1.0), lambda a, b: lambda x: (x * b).tanh() * a),
    "hardsigmoid": ((0.2, 0.5), lambda a, b: lambda x: (x * a + b).clip(0, 1)),
}


@dataclass(frozen=True)
class _Direction:
    """The operands of one direction, time first. Weights and biases hold one gate after another."""

    node: OnnxNode
    reverse: bool
    activations: Sequence[Nonlinearity]
    x: Tensor
    weights: Tensor
    recurrent_weights: Tensor
    bias: Tensor
    recurrent_bias: Tensor
    lengths: Tensor | None
    state: list[Tensor]
    peepholes: Tensor | None

    def activated(self, index: int, x: Tensor, clips: bool = True) -> Tensor:
        if clips and (clip := self.node.get("clip")):
            x = x.clamp(-clip, clip)
        function = self.activations[index]
        return x.apply(function) if isinstance(function, Activation) else function(x)

    @property
    def has_layer_activations(self) -> bool:
        return all(isinstance(function, Activation) for function in self.activations)

    @property
    def recurrence(self) -> dict[str, Any]:
        return {"time_major": True, "reverse": self.reverse, "gate_clip": self.node.get("clip", 0.0)}


def _linear(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return x.apply(layers.FullyConnected(keep_dims=True), weights, bias)


def _looped(direction: _Direction, cell: Callable[[_Direction, Tensor], list[Tensor]]) -> list[Tensor]:
    """Steps `cell`, which gives the next state for the weighted input of one step."""
    weighted = _linear(direction.x, direction.weights, direction.bias)

    def step(body: Child, index: Tensor, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        sequence, read = body.read(weighted), body.read
        time = sequence.extent(0) - 1 - index if direction.reverse else index
        inner = replace(
            direction,
            recurrent_weights=read(direction.recurrent_weights),
            recurrent_bias=read(direction.recurrent_bias),
            peepholes=direction.peepholes and read(direction.peepholes),
            state=state,
        )
        updated = cell(inner, sequence.take(time))
        if direction.lengths is None:
            return updated, updated[:1]
        running = (time < read(direction.lengths).cast(DataType.INT64)).unsqueeze(1)
        return [new.where(running, old) for new, old in zip(updated, state, strict=True)], [
            updated[0].where(running, 0)
        ]

    last, (outputs,) = loop(weighted.builder, step, direction.state, weighted.extent(0))
    outputs = outputs.reshape(weighted.extent(0), direction.state[0].shape)
    return [outputs.reversed(0) if direction.reverse else outputs, *last]


def _rnn(direction: _Direction) -> list[Tensor]:
    def cell(d: _Direction, weighted: Tensor) -> list[Tensor]:
        return [d.activated(0, weighted + _linear(d.state[0], d.recurrent_weights, d.recurrent_bias))]

    d = direction
    if not isinstance(activation := d.activations[0], Activation):
        return _looped(d, cell)
    layer = layers.Rnn(activation=activation, **d.recurrence)
    return d.x.builder.layer(layer, d.x, d.weights, d.recurrent_weights, d.bias + d.recurrent_bias, *d.state, d.lengths)


def _gru(direction: _Direction) -> list[Tensor]:
    def cell(d: _Direction, weighted: Tensor) -> list[Tensor]:
        (state,), inputs = d.state, weighted.split(3, -1)
        for_update, for_reset, for_new = zip(d.recurrent_weights.split(3), d.recurrent_bias.split(3), strict=True)
        update = d.activated(0, inputs[0] + _linear(state, *for_update))
        reset = d.activated(0, inputs[1] + _linear(state, *for_reset))
        remembered = (
            reset * _linear(state, *for_new) if d.node["linear_before_reset"] else _linear(reset * state, *for_new)
        )
        return [(1 - update) * d.activated(1, inputs[2] + remembered) + update * state]

    d = direction
    if not d.has_layer_activations:
        return _looped(d, cell)
    roles: dict[str, Any] = dict(zip(("gate_activation", "activation"), d.activations, strict=True))
    layer = layers.Gru(reset_after=bool(d.node["linear_before_reset"]), **d.recurrence | roles)
    return d.x.builder.layer(layer, d.x, d.weights, d.recurrent_weights, d.bias, d.recurrent_bias, *d.state, d.lengths)


def _lstm(direction: _Direction) -> list[Tensor]:
    """ONNX orders the gates input, output, forget, cell."""

    def cell(d: _Direction, weighted: Tensor) -> list[Tensor]:
        output, memory = d.state
        sums = (weighted + _linear(output, d.recurrent_weights, d.recurrent_bias)).split(4, -1)

        def gate(index: int, seen: Tensor) -> Tensor:
            return d.activated(0, sums[index] + d.peepholes.split(3)[index] * seen if d.peepholes else sums[index])

        admit = gate(0, memory)
        memory = (1 - admit if d.node["input_forget"] else gate(2, memory)) * memory + admit * d.activated(1, sums[3])
        return [gate(1, memory) * d.activated(2, memory, clips=False), memory]

    def reordered(stacked: Tensor) -> list[Tensor]:
        admit, output, forget, candidate = stacked.split(4)
        return [admit, forget, candidate, output]

    d = direction
    if d.node["input_forget"] or not d.has_layer_activations:
        return _looped(d, cell)
    roles: dict[str, Any] = dict(
        zip(("gate_activation", "cell_activation", "output_activation"), d.activations, strict=True)
    )
    peepholes = [d.peepholes and d.peepholes.split(3)[index] for index in (0, 2, 1)]
    operands = [
        *reordered(d.weights),
        *reordered(d.recurrent_weights),
        *peepholes,
        *reordered(d.bias + d.recurrent_bias),
    ]
    # There is no projection, with its bias, and none of the four norms.
    return d.x.builder.layer(layers.Lstm(**d.recurrence | roles), d.x, *d.state, *operands, *[None] * 6, d.lengths)


# The converter of one direction, the default activations and the number of states.
_CELLS = {
    "RNN": (_rnn, ["Tanh"], 1),
    "GRU": (_gru, ["Sigmoid", "Tanh"], 1),
    "LSTM": (_lstm, ["Sigmoid", "Tanh", "Tanh"], 2),
}


def _nonlinearities(node: OnnxNode, names: Sequence[str]) -> list[Nonlinearity]:
    parameters, result = [iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")], []
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            node.refuse(f"the activation {name!r}")
        defaults, function = _ACTIVATIONS[name.lower()]
        result.append(function(*map(next, parameters, defaults)))
    return result


@converts(*_CELLS)
def recurrent(node: OnnxNode) -> list[Tensor]:
    convert, defaults, state_count = _CELLS[node.kind]
    reversals = node.choose("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    functions, each = _nonlinearities(node, node.get("activations", defaults * 2)), len(defaults)
    require(len(functions) >= each * len(reversals), f"{len(functions)} activations are too few")
    batch_axis = 0 if node.get("layout") else 1
    x, weights, recurrent_weights = node.input(0).moveaxis(batch_axis, 1), node.input(1), node.input(2)
    biases = node.optional(3) or node.builder.full(weights.shape[:2] * node.builder.vector(1, 2), 0, x.dtype)
    blank = node.builder.full(node.builder.vector(x.extent(1), recurrent_weights.extent(2)), 0, x.dtype)
    states, peepholes, directions = [node.optional(5 + at) for at in range(state_count)], node.optional(7), []
    for index, reverse in enumerate(reversals):
        bias, recurrent_bias = biases.take(index).split(2)
        direction = _Direction(
            node,
            reverse,
            functions[index * each : (index + 1) * each],
            x,
            weights.take(index),
            recurrent_weights.take(index),
            bias,
            recurrent_bias,
            lengths=node.optional(4),
            state=[blank if state is None else state.take(index, 1 - batch_axis) for state in states],
            peepholes=peepholes and peepholes.take(index),
        )
        directions.append(convert(direction))
    outputs, *last = zip(*directions, strict=True)
    y = node.builder.stack(outputs, 1)
    return [y if batch_axis else y.moveaxis(2, 0), *(node.builder.stack(state, 1 - batch_axis) for state in last)]
