"""Builds the network for one entry point of a TFLite model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from armnn_py.converters.conversion_data import refuse_missing
from armnn_py.converters.tflite.model import Model, Subgraph
from armnn_py.converters.tflite.node import CONVERTERS
from armnn_py.converters.tflite.operators.control import callees
from armnn_py.converters.tflite.scope import Resources, Scope
from armnn_py.converters.tflite.subgraph import convert_subgraph
from armnn_py.errors import ArgumentError, FormatError, GraphError, UnsupportedError, restated
from armnn_py.forking import delays_forks
from armnn_py.graph import INetwork, OutputSlot, TensorInfo


def convert(content: bytes, signature: str | None = None) -> INetwork:
    """The network of a .tflite file's first subgraph or, with a signature's names, of that signature's subgraph."""
    model = Model(bytes(content))
    if signature is None:
        return convert_entry(model, model.subgraphs[0])
    if not isinstance(signature, str) or signature not in model.signatures:
        raise ArgumentError(f"there is no signature {signature!r}; the model has {list(model.signatures) or 'none'}")
    chosen = model.signatures[signature]
    network = convert_entry(model, chosen.subgraph)
    for layer, index in zip(network.inputs, chosen.subgraph.inputs, strict=True):
        layer.name = _name_of(index, chosen.inputs, layer.name)
    unused = dict(chosen.outputs)
    for sink, index in zip(network.outputs, chosen.subgraph.outputs, strict=True):
        # Two results may be one tensor.
        sink.name = _name_of(index, unused, sink.name)
        unused.pop(sink.name, None)
    return network


def _name_of(index: int, names: Mapping[str, int], default: str) -> str:
    return next((name for name, named in names.items() if named == index), default)


@delays_forks
def convert_entry(model: Model, subgraph: Subgraph) -> INetwork:
    """The network whose inputs and outputs are the subgraph's."""
    names = [operator.name for reached in _reachable(model, subgraph) for operator in reached.operators]
    refuse_missing("TFLite", [name for name in names if name not in CONVERTERS])
    inputs, outputs = ([subgraph.tensors[index] for index in ends] for ends in (subgraph.inputs, subgraph.outputs))
    for tensor in (*inputs, *outputs):
        if tensor.type_name in ("STRING", "RESOURCE"):
            raise UnsupportedError(f"{tensor} is a {tensor.type_name}; a model's inputs and outputs must be numbers")
    scope = Scope(Resources(model))
    network = scope.network
    with restated(caught=GraphError, raised=FormatError):
        arguments = [network.add_input(_with_named_batch(tensor.info), tensor.name) for tensor in inputs]
        for tensor, result in zip(outputs, convert_subgraph(subgraph.index, scope, arguments), strict=True):
            if not isinstance(result, OutputSlot):
                raise FormatError(f"{tensor} is declared {tensor.type_name}, but holds a resource")
            network.add_output(result, tensor.name)
    for key, slot in scope.assigned.items():
        network.update_state(key, slot)
    return network


def _with_named_batch(info: TensorInfo) -> TensorInfo:
    """A shape signature says only which extents may change. The first of several axes is nearly always the batch."""
    others = len(info.shape or ()) - 1
    return replace(info, names=("batch", *[None] * others), names_are_hints=True) if others > 0 else info


def _reachable(model: Model, entry: Subgraph) -> list[Subgraph]:
    found, seen = [entry], {entry.index}
    for subgraph in found:
        for index in (index for operator in subgraph.operators for index in callees(operator)):
            if index not in seen:
                seen.add(index)
                found.append(model.subgraph(index))
    return found
