"""Cleans up layers that only change a shape."""

from __future__ import annotations

import math
from typing import Any

from armnn_py.graph import Layer, OutputSlot, is_a
from armnn_py.graph.traits import Elementwise
from armnn_py.layers import Reshape
from armnn_py.layers.reshaping import Reshaping
from armnn_py.optimizer.passes.editing import add_for, reshaped, substitute


def simplify_reshape(layer: Layer[Reshaping]) -> bool:
    """A reshape that changes nothing goes; a reshape of a reshape reads the first one's input."""
    source, result = unreshaped(layer.output), layer.output.info
    if source is None:
        return False
    earlier = unreshaped(source)
    for candidate in (source, earlier):
        if candidate is not None and candidate.info.shape == result.shape:
            layer.output.replace_uses_with(candidate)
            return True
    if earlier is not None:
        substitute(layer, Reshape(), earlier, result.static_shape)
    return earlier is not None


def sink_reshape(layer: Layer[Any]) -> bool:
    """Reshape -> elementwise layer trade places, which brings that layer next to the one it can be fused with."""
    computed, result = [slot.producer for slot in layer.inputs if slot.value is None], layer.output.info
    sources = {slot: source for slot in computed if (source := unreshaped(slot)) and _is_worth_passing(slot, source)}
    shapes = {source.info.static_shape for source in sources.values()}
    if len(shapes) != 1 or any(slot not in sources or slot.info.shape != result.shape for slot in computed):
        return False
    (shape,) = shapes
    constants = {
        slot.producer: _constant_shape(slot.value.shape, result.static_shape, shape)
        for slot in layer.inputs
        if slot.value is not None
    }
    if None in constants.values() or any(slot.info.is_per_axis for slot in (layer.output, *computed, *constants)):
        return False
    sources.update((slot, reshaped(layer, slot, fitted or ())) for slot, fitted in constants.items())
    early = add_for(layer, layer.descriptor, *(sources[slot.producer] for slot in layer.inputs), output=result)
    layer.output.replace_uses_with(add_for(computed[0].layer, Reshape(), early, result.static_shape))
    return True


def _is_worth_passing(reshape: OutputSlot, source: OutputSlot) -> bool:
    """Whether there is a layer to fuse with, and the reshape may go. Two readers are what x * sigmoid(x) has."""
    few_readers = reshape.use_count <= 2 and all(use.layer.trait(Elementwise) for use in reshape.consumers)
    return few_readers and source.layer.descriptor.computes


def _constant_shape(own: tuple[int, ...], after: tuple[int, ...], before: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape in which a constant meets the same elements before the reshape, if it varies along one kept axis."""
    varying = [axis for axis in range(-len(own), 0) if own[axis] != 1]
    if len(varying) != 1:
        return None if varying else ()
    wanted = after[varying[0]], math.prod(after[varying[0] :])
    kept = (axis for axis in range(-len(before), 0) if (before[axis], math.prod(before[axis:])) == wanted)
    return next(((before[axis], *[1] * (-axis - 1)) for axis in kept), None)


def unreshaped(slot: OutputSlot) -> OutputSlot | None:
    """The tensor of which `slot` is no more than a reshape, if both have a known shape and any elements."""
    if not is_a(slot.layer, Reshaping) or not slot.info.is_known or slot.info.size == 0:
        return None
    source = slot.layer.inputs[0].producer
    return source if source.info.is_known and source.info.same_elements(slot.info) else None
