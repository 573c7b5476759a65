"""Computes each value once."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from armnn_py.graph import INetwork, Layer, OutputSlot, SymbolicConstant, is_a
from armnn_py.optimizer.passes.dead_layers import remove_if_unused

# Constants of up to this many bytes are compared by value.
_SMALL = 4096


def merge_common_subexpressions(network: INetwork) -> bool:
    """Equal layers with equal inputs become one. This squashes sibling transposes and reshapes too."""
    first_of: dict[Hashable, Layer[Any]] = {}
    changed = False
    for layer in network.topological_order():
        # What an opaque layer does is unknown: it may count its calls or draw random numbers.
        if not layer.descriptor.computes or layer.descriptor.opaque or not layer.inputs or not layer.outputs:
            continue
        key = layer.descriptor, tuple(map(_identity, layer.sources)), tuple(slot.info for slot in layer.outputs)
        try:
            first = first_of.setdefault(key, layer)
        except TypeError:
            # A plug-in's descriptor need not be hashable.
            continue
        if first is not layer:
            for mine, theirs in zip(layer.outputs, first.outputs, strict=True):
                mine.replace_uses_with(theirs)
            first.absorb(first, layer)
            remove_if_unused([layer])
            changed = True
    return changed


def _identity(source: OutputSlot | None) -> Hashable:
    if source is not None and is_a(source.layer, SymbolicConstant):
        return source.layer.descriptor
    if source is None or source.value is None or source.value.nbytes > _SMALL:
        return source
    return source.info, source.value.tobytes()
