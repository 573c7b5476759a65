"""The LSTMs, which hold many tensors and give several results."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.errors import FormatError
from armnn_py.graph import Descriptor, Quantization, TensorInfo
from armnn_py.serializer import names
from armnn_py.serializer.inference import infer_or_trust
from armnn_py.serializer.reading.reader import Reading, reads


def _declared(node: Reading, count: int) -> list[TensorInfo | None]:
    if len(node.layer.outputs) != count:
        raise FormatError(f"a {node.kind} layer has {count} outputs, not {len(node.layer.outputs)}")
    return node.layer.outputs


def _is_enabled(node: Reading, port: str) -> bool:
    """Files carry tensors for parts that are switched off, because real readers ask for them."""
    switches = node.layer.descriptor
    return not (
        (switches.get("cifgEnabled") and (port.endswith("_to_input") or port in ("input_bias", "input_norm")))
        or (port.startswith("cell_to_") and not switches.get("peepholeEnabled"))
        or (port.startswith("projection") and not switches.get("projectionEnabled"))
        or (port.endswith("_norm") and not switches.get("layerNormEnabled"))
    )


def _add_cell(node: Reading, descriptor: Descriptor, results: Sequence[TensorInfo | None]) -> list[Tensor]:
    layer = node.builder.add_layer(descriptor, output=results)
    held = {port: name for name, port in names.LSTM_TENSORS.items() if name in node.layer.constants}
    for slot in layer.inputs:
        if slot.index < 3:
            node.input(slot.index).slot.connect(slot)
        elif slot.name in held and _is_enabled(node, slot.name):
            node.held(held[slot.name]).slot.connect(slot)
    infer_or_trust(layer)
    return list(map(node.builder.tensor, layer.outputs))


@reads("Lstm", "UnidirectionalSequenceLstm")
def lstm(node: Reading) -> Sequence[Tensor | None]:
    if (activation := names.LSTM_ACTIVATIONS.get(node["activationFunc"])) is None:
        raise FormatError(f"there is no LSTM activation number {node['activationFunc']}")
    # Early releases gave the sequence form its output alone.
    only_output = node.kind != "Lstm" and len(node.layer.outputs) == 1
    has_scratch = node.kind == "Lstm"
    *scratch, state, cell, output = [None, None, node.result] if only_output else _declared(node, 3 + has_scratch)
    descriptor = layers.Lstm(
        time_major=node.get("timeMajor", False),
        cell_activation=activation,
        output_activation=activation,
        cell_clip=node["clippingThresCell"],
        projection_clip=node["clippingThresProj"],
        scratch=has_scratch and 0 in node.used_outputs,
    )
    results = _add_cell(node, descriptor, [output, state, cell, *scratch][: descriptor.output_count])
    ordered = [results[3] if descriptor.scratch else None, results[1], results[2], results[0]]
    return ordered[-len(node.layer.outputs) :]


@reads("QLstm")
def q_lstm(node: Reading) -> Sequence[Tensor]:
    state, cell, output = _declared(node, 3)
    scales, hidden_scale = tuple(node[f"{gate}IntermediateScale"] for gate in names.GATES), node["hiddenStateScale"]
    hidden = Quantization(hidden_scale, node["hiddenStateZeroPoint"]) if hidden_scale else None
    descriptor = layers.QLstm(
        cell_clip=node["cellClip"], projection_clip=node["projectionClip"], gate_scales=scales, hidden=hidden
    )
    results = _add_cell(node, descriptor, [output, state, cell])
    return [*results[1:], results[0]]


@reads("QuantizedLstm")
def quantized_lstm(node: Reading) -> Sequence[Tensor]:
    return _add_cell(node, layers.QuantizedLstm(), _declared(node, 2))
