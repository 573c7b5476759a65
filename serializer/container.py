"""Nodes to the file's root table and back: slots, binding ids, and the feature versions of older files."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from armnn_py.errors import FormatError, GraphError, restated
from armnn_py.flatbuffer import Table
from armnn_py.graph import Constant, TensorInfo
from armnn_py.serializer.nodes import ArmnnLayer, Link
from armnn_py.serializer.schema import BINDABLE, LAYER_TYPES, TABLES, Record, completed
from armnn_py.serializer.tensors import read_constant, read_data, read_info, write_data, write_info

_DEPTHWISE = "DepthwiseConvolution2d"


def read_nodes(root: Table) -> list[ArmnnLayer]:
    versions = completed("FeatureCompatibilityVersions", root["featureVersions"])
    for feature, version in versions.items():
        if version > 1:
            raise FormatError(f"the file has {feature} {version}, which is newer than any known Arm NN's")
    layers = [entry["layer"] for entry in root["layers"]]
    if not root.locate("layers") or any(table is None for table in layers):
        raise FormatError("the .armnn file is damaged: a layer is missing")
    if unknown := [table.kind for table in layers if table.kind not in LAYER_TYPES]:
        raise FormatError(f"the .armnn file is damaged, or newer than this reader: there is no {unknown[0]}")
    tables = {ArmnnLayer(table.kind, ""): table for table in layers}
    bases = {node: _read_base(node, table) for node, table in tables.items()}
    by_index = {base["index"]: node for node, base in bases.items()}
    if len(by_index) != len(bases):
        raise FormatError("the .armnn file is damaged: two layers have the same index")
    results = {node: base["outputSlots"] for node, base in bases.items()}
    for node, base in bases.items():
        with restated(node, (FormatError, GraphError), FormatError):
            node.inputs = [_read_link(slot, by_index, results) for slot in _in_order(base["inputSlots"])]
    # A Constant layer's own tensor says what it gives, so its slot need not be read.
    old_weights = set() if versions["weightsLayoutScheme"] else {_weights_holder(node) for node in tables}
    for node, table in tables.items():
        with restated(node, (FormatError, GraphError), FormatError):
            _read_contents(node, table, node in old_weights)
            if node.kind == "Constant" and "input" in node.constants:
                node.outputs = [node.constants["input"].info]
            else:
                node.outputs = [read_info(slot["tensorInfo"]) for slot in _in_order(results[node])]
    unlisted = _unlisted(root, by_index, versions["bindingIdsScheme"])
    return [node for node in tables if node not in unlisted]


def _read_base(node: ArmnnLayer, table: Table) -> Table:
    base: Table | None = table["base"]
    if base is not None and node.kind in BINDABLE:
        node.binding_id, base = base["layerBindingId"], base["base"]
    if base is None:
        raise FormatError(f"the .armnn file is damaged: a {node.kind} layer has no base table")
    node.name = base["layerName"]
    return base


def _in_order(slots: Sequence[Table]) -> list[Table]:
    ordered = sorted(slots, key=lambda slot: slot["index"])
    if (indices := [slot["index"] for slot in ordered]) != list(range(len(ordered))):
        raise FormatError(f"its slots are numbered {indices}")
    return ordered


def _read_link(slot: Table, by_index: dict[int, ArmnnLayer], results: dict[ArmnnLayer, Sequence[Table]]) -> Link:
    if (connection := slot["connection"]) is None:
        raise FormatError(f"input {slot['index']} is not connected")
    index, output = connection
    if index not in by_index:
        raise FormatError(f"input {slot['index']} reads layer {index}, which the file does not have")
    producer = by_index[index]
    if output >= len(results[producer]):
        raise FormatError(f"input {slot['index']} reads output {output} of {producer}, which has no such output")
    return Link(producer, output, read_info(slot["overriddenTensorInfo"]) if slot["isOverridden"] else None)


def _weights_holder(node: ArmnnLayer) -> ArmnnLayer | None:
    """The layer that holds a depthwise convolution's weights; the convolution itself if they are not constant."""
    if node.kind != _DEPTHWISE:
        return None
    return node.inputs[1].node if len(node.inputs) > 1 and node.inputs[1].node.kind == "Constant" else node


def _read_contents(node: ArmnnLayer, table: Table, has_old_weights: bool) -> None:
    node.descriptor = completed(f"{node.kind}Descriptor", table.get("descriptor"))
    node.old_depthwise_layout = has_old_weights and len(node.inputs) > 1
    held = table.get("inputParams") or {name: table[name] for name in _held_tensors(node.kind)}
    for name, tensor in held.items():
        if tensor is not None:
            is_old = has_old_weights and name != "biases"
            node.constants[name] = _read_old_depthwise_weights(tensor) if is_old else read_constant(tensor)


@cache
def _held_tensors(kind: str) -> list[str]:
    return [field.name for field in TABLES[kind] if field.type == "ConstTensor"]


def _read_old_depthwise_weights(tensor: Table) -> Constant:
    """[M, I, H, W] as [1, H, W, I * M]. Scales along an axis are in the new order already."""
    old = tensor["info"] and tensor["info"]["dimensions"]
    if not old or len(old) != 4:
        raise FormatError(f"depthwise weights have four dimensions, not {list(old or ())}")
    info = read_info({**tensor["info"], "dimensions": [1, *old[2:], old[0] * old[1]], "quantizationDim": 3})
    values = read_data(tensor, info.dtype, tuple(old)).transpose(2, 3, 1, 0).copy()
    return Constant(info.as_constant(), values.reshape(info.static_shape))


def _unlisted(root: Table, by_index: dict[int, ArmnnLayer], scheme: int) -> set[ArmnnLayer]:
    """The Input and Output layers that the id lists leave out. Arm NN never creates them."""
    unlisted: set[ArmnnLayer] = set()
    for kind in BINDABLE:
        listed = set(root[f"{kind.lower()}Ids"])
        ids = {node: node.binding_id if scheme else index for index, node in by_index.items() if node.kind == kind}
        if unknown := listed - set(ids.values()):
            raise FormatError(f"the file lists {kind.lower()} {min(unknown)}, but has no such {kind} layer")
        unlisted |= {node for node, number in ids.items() if number not in listed}
    for node in by_index.values():
        if any(link.node in unlisted for link in node.inputs):
            raise FormatError(f"{node} reads an input that the file does not list")
    return unlisted


def write_nodes(nodes: Sequence[ArmnnLayer], old: bool) -> Record:
    """The root table. `old` is the form of Arm NN 20.08, in which a convolution holds its weights itself."""
    position = {node: index for index, node in enumerate(nodes)}
    info_record = cache(write_info)

    def tensor(constant: Constant, node: ArmnnLayer) -> Record:
        info = info_record(constant.info)
        # An LSTM takes int8 weights only under the name of the symmetric type.
        if node.kind.endswith("Lstm") and info["dataType"] == "QAsymmS8" and not info["quantizationOffset"]:
            info = info | {"dataType": "QSymmS8"}
        return {"info": info, "data": write_data(constant.value)}

    def layer(node: ArmnnLayer) -> Record:
        base: Record = {
            "index": position[node],
            "layerName": node.name,
            "layerType": LAYER_TYPES[node.kind],
            "inputSlots": [
                {"index": index, "connection": (position[link.node], link.slot)}
                for index, link in enumerate(node.inputs)
            ],
            "outputSlots": [
                {"index": index, "tensorInfo": info_record(info)} for index, info in enumerate(node.outputs)
            ],
        }
        held = {name: tensor(constant, node) for name, constant in node.constants.items()}
        if node.kind == _DEPTHWISE and old:
            held["weights"] = _old_depthwise_weights(node.constants["weights"], _input_channels(node))
        table = {
            "base": {"base": base, "layerBindingId": node.binding_id} if node.kind in BINDABLE else base,
            "descriptor": completed(f"{node.kind}Descriptor", node.descriptor),
            "inputParams": held,
        }
        return {"layer": (node.kind, table | held)}

    # Later releases misread every Constant layer of a file in the old layout, so only depthwise weights ask for it.
    old_layout = old and any(node.kind == _DEPTHWISE for node in nodes)
    return {
        "layers": [layer(node) for node in nodes],
        **{f"{kind.lower()}Ids": [node.binding_id for node in nodes if node.kind == kind] for kind in BINDABLE},
        "featureVersions": {
            "bindingIdsScheme": 1,
            "weightsLayoutScheme": int(not old_layout),
            "constantTensorsAsInputs": int(not old),
        },
    }


def _input_channels(node: ArmnnLayer) -> int:
    data = node.inputs[0]
    info: TensorInfo = data.node.outputs[data.slot] or TensorInfo(None)
    return info.static_shape[3 if node.descriptor["dataLayout"] == "NHWC" else 1]


def _old_depthwise_weights(weights: Constant, channels: int) -> Record:
    _, height, width, _ = weights.value.shape
    values = weights.value.reshape(height, width, channels, -1).transpose(3, 2, 0, 1)
    info = write_info(weights.info) | {"dimensions": list(values.shape), "quantizationDim": 0}
    return {"info": info, "data": write_data(values)}
