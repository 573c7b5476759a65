"""What is settled before the layers are written: an unknown batch, and whatever follows from constants and shapes."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from armnn_py import layers
from armnn_py.errors import ExecutionError, GraphError
from armnn_py.graph import INetwork, Layer, is_a
from armnn_py.optimizer.passes.constants import fold_constants
from armnn_py.optimizer.passes.dead_layers import remove_dead_layers
from armnn_py.serializer.inference import infer_or_trust, infer_types
from armnn_py.serializer.tensors import is_expressible
from armnn_py.serializer.writing.releases import Release


def with_batch_of_one(network: INetwork) -> INetwork:
    """Arm NN runs no unknown extents. The network stays as it is unless that settles them all."""
    if all(layer.output.info.is_static for layer in network.inputs):
        return network
    fixed = network.copy()
    for layer in fixed.inputs:
        if (shape := layer.output.info.shape) and shape[0] is None:
            layer.output.info = layer.output.info.with_shape((1, *shape[1:]))
    try:
        infer_types(fixed)
    except GraphError:
        return network
    return fixed if all(layer.output.info.is_static for layer in fixed.inputs) else network


def folds(layer: Layer[Any], release: Release) -> bool:
    """Computes a layer of constants, except that quantized and float16 weights stay small if they can."""
    if is_a(layer, layers.Dequantize) and not release.weights_in_layer:
        stored = layer.inputs[0].info
        if is_expressible(stored) and stored.dtype not in release.takers:
            return False
    # A layer that fails on its constants is still saved; it fails where it runs.
    with suppress(ExecutionError):
        return layer.descriptor.computes and fold_constants(layer)
    return False


def folded(network: INetwork, release: Release, shapes: bool) -> INetwork:
    """A copy with the arithmetic on constants done, and with `shapes` also that on known shapes."""
    network = network.copy()
    for layer in network.topological_order():
        infer_or_trust(layer)
        if shapes or not is_a(layer, layers.ShapeOf):
            folds(layer, release)
    remove_dead_layers(network)
    return network
