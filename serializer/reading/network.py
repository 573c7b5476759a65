"""Walks Arm NN's layers and builds the network."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.conversion_data import ConversionData
from armnn_py.errors import FormatError
from armnn_py.graph import INetwork, Input, Origin, Output, TensorInfo, format_shape
from armnn_py.serializer.nodes import ArmnnLayer, Link, producers_first
from armnn_py.serializer.reading.reader import READERS, Reading, reads


def build_network(nodes: Sequence[ArmnnLayer]) -> INetwork:
    data = ConversionData()
    position = {node: index for index, node in enumerate(nodes)}
    used = defaultdict(set)
    for link in (link for node in nodes for link in node.inputs):
        used[link.node].add(link.slot)
    for node in producers_first(nodes):
        with data.converting(node.name, Origin(node.kind, operator=position[node])):
            operands = [_seen(data, link) for link in node.inputs]
            read = READERS[node.kind](Reading(data, node.kind, node, operands, used[node]))
            results = [read] if isinstance(read, Tensor) else read
            if len(results) != len(node.outputs):
                raise FormatError(f"a {node.kind} layer has {len(results)} outputs, not {len(node.outputs)}")
            for index, (result, declared) in enumerate(zip(results, node.outputs, strict=True)):
                # Real readers disregard the type that a Reshape declares.
                counts = index in used[node] and node.kind != "Reshape"
                if result is not None:
                    data.define((node, index), _as_declared(result, declared if counts else None).slot)
    return data.network


def _seen(data: ConversionData, link: Link) -> Tensor:
    return _as_declared(data.tensor(data.slot_for((link.node, link.slot))), link.seen_as)


def _as_declared(x: Tensor, declared: TensorInfo | None) -> Tensor:
    """The same stored elements under the declared type. Arm NN gives [1] where we give a scalar, for one."""
    if declared is None:
        return x
    if declared.is_static and x.info.is_static and declared.shape != x.info.shape:
        if declared.size != x.info.size:
            raise FormatError(f"{x.info} is declared to have the shape {format_shape(declared.shape)}")
        x = x.reshape(declared.static_shape)
    return x if x.info.same_elements(declared) else x.apply(layers.Cast(declared.dtype), output=declared)


@reads("Input")
def input_layer(node: Reading) -> Tensor:
    if node.result is None:
        raise FormatError("an input needs a tensor type")
    return node.emit(Input(node.layer.binding_id))


@reads("Output")
def output_layer(node: Reading) -> Sequence[Tensor]:
    return node.builder.layer(Output(node.layer.binding_id), node.x)


@reads("Constant")
def constant(node: Reading) -> Tensor:
    if "input" not in node.layer.constants:
        raise FormatError("it lacks its values")
    return node.builder.apply(node.layer.constants["input"])


@reads("StandIn")
def stand_in(node: Reading) -> Sequence[Tensor]:
    outputs = node.layer.outputs
    return node.builder.layer(layers.StandIn(len(outputs)), *node.inputs(), output=outputs)
