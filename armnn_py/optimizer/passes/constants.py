"""Computes ahead of time what does not depend on the inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref import can_evaluate, evaluate, overflows_float16
from armnn_py.graph import Array, InputSlot, Layer, is_a
from armnn_py.optimizer.passes.editing import derived_constant

# A result may always have this many elements, and otherwise this many times those of its operands.
_SMALL, _GROWTH = 2**16, 4
# How far to look for the layer that takes a result as its weights.
_LOOKAHEAD = 4


def fold_constants(layer: Layer[Any]) -> bool:
    """A layer that reads only constants, or only a known shape, becomes constants."""
    values = []
    for slot in layer.inputs:
        values.append(_known_value(slot))
        if values[-1] is None and slot.source is not None:
            return False
    first = next((source for source in layer.sources if source is not None), None)
    if first is None or not layer.outputs or not can_evaluate(layer):
        return False
    if _blows_up(layer, values) and not _becomes_parameter(layer, _LOOKAHEAD):
        return False
    results = evaluate(layer, values)
    if overflows_float16(values, results):
        return False
    for result, value in zip(layer.outputs, results, strict=True):
        if result.use_count:
            constant = derived_constant(first, value, result.info)
            constant.layer.absorb(layer)
            result.replace_uses_with(constant)
    return True


def _known_value(slot: InputSlot) -> Array | None:
    if is_a(slot.layer, layers.ShapeOf) and slot.info.is_static:
        return np.broadcast_to(np.zeros((), slot.info.dtype.numpy), slot.info.static_shape)
    return slot.value


def _blows_up(layer: Layer[Any], values: list[Array | None]) -> bool:
    made = sum(slot.info.size for slot in layer.outputs if slot.info.is_static)
    return made > max(_SMALL, _GROWTH * sum(value.size for value in values if value is not None))


def _becomes_parameter(layer: Layer[Any], depth: int) -> bool:
    """Whether the result ends up as weights or the like, which backends need to have when they build."""
    for use in (use for slot in layer.outputs for use in slot.consumers):
        if use.index >= len(use.layer.data_inputs):
            return True
        others = (slot for slot in use.layer.inputs if slot is not use and slot.source is not None)
        if depth and all(slot.value is not None for slot in others) and _becomes_parameter(use.layer, depth - 1):
            return True
    return False
