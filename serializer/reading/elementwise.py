"""Layers that work element by element, and those that choose between branches."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.errors import FormatError
from armnn_py.layers import ActivationFunction
from armnn_py.serializer import names
from armnn_py.serializer.branches import merge_inputs
from armnn_py.serializer.reading.reader import Reading, reads


@reads("Activation")
def activation(node: Reading) -> Tensor:
    name = node["activationFunction"]
    if name in names.UNARY_ACTIVATIONS:
        return node.emit(layers.ElementwiseUnary(names.UNARY_ACTIVATIONS[name]))
    if name == "TanH" and (node["a"], node["b"]) != (1, 1):
        curve = node.x.dequantized().linear(node["b"]).tanh()
        return node.emit(layers.Activation(ActivationFunction.LINEAR, node["a"]), curve)
    parameters = {parameter: node[parameter] for parameter in names.ACTIVATION_PARAMETERS.get(name, "")}
    return node.emit(layers.Activation(names.ACTIVATIONS[name], **parameters))


@reads("Cast")
def cast(node: Reading) -> Tensor:
    if node.result is None:
        raise FormatError("a cast needs the type of its output")
    return node.emit(layers.Cast(node.result.dtype))


@reads("Switch")
def switch(node: Reading) -> Sequence[Tensor]:
    return node.builder.layer(layers.Switch(), *node.inputs(), output=node.layer.outputs)


@reads("Merge")
def merge(node: Reading) -> Tensor:
    """Where no switch tells the inputs apart, both arrive, and the first counts."""
    first, second = (each.slot for each in node.inputs(2))
    return node.emit(layers.Merge(), *(merge_inputs(first, second) or (first, second, False)))
