"""Removes what no output depends on."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

from armnn_py.graph import Constant, INetwork, Layer, SymbolicConstant
from armnn_py.layers.control import with_children


def remove_dead_layers(network: INetwork) -> bool:
    return bool(remove_if_unused(network.layers))


def remove_if_unused(layers: Iterable[Layer[Any]]) -> list[Layer[Any]]:
    """Removes those of the layers that nothing reads, and then whatever only they read. Inputs always stay.

    Returns what it removed, producers first.
    """
    pending, removed = list(layers), []
    while pending:
        layer = pending.pop()
        if layer in layer.network and _is_dead(layer):
            pending += [source.layer for source in layer.sources if source is not None]
            layer.network.remove(layer)
            removed.append(layer)
    return removed[::-1]


def without_dead_layers(network: INetwork) -> INetwork:
    """A copy in which child networks have none either, or the network itself if nothing is dead.

    Inputs, states and their updates stay, because a caller passes the first and can look at the others.
    """

    @cache
    def pruned(network: INetwork) -> INetwork:
        children = (child for layer in network.layers for child in layer.descriptor.children)
        if not any(map(_is_dead, network.layers)) and all(pruned(child) is child for child in children):
            return network
        network = network.copy()
        remove_dead_layers(network)
        for layer in network.layers:
            if layer.descriptor.children:
                layer.descriptor = with_children(layer.descriptor, pruned)
        return network

    return pruned(network)


def _is_dead(layer: Layer[Any]) -> bool:
    unused = bool(layer.outputs) and not any(slot.use_count for slot in layer.outputs)
    return unused and (layer.descriptor.computes or isinstance(layer.descriptor, Constant | SymbolicConstant))
