"""Removes layers that give back the elements they were given."""

from __future__ import annotations

from typing import Any

from armnn_py import layers
from armnn_py.backends.rescaling import has_integer_kernel
from armnn_py.graph import DataType, Layer, OutputSlot, is_a
from armnn_py.graph.traits import KeepsOrder, MovesData
from armnn_py.optimizer.passes.editing import substitute


def remove_no_op(layer: Layer[Any]) -> bool:
    """A slice of everything, a pad by nothing, a cast to the same type or the like goes, or becomes a reshape."""
    if len(layer.outputs) != 1:
        return False
    source, result = _original(layer), layer.output.info
    if not (source.info.is_known and result.is_known and source.info.same_elements(result)):
        return False
    if source.info.size != result.size or _may_reverse(layer):
        return False
    if source.info.shape == result.shape:
        layer.output.replace_uses_with(source)
    elif result.size and layer.trait(MovesData):
        substitute(layer, layers.Reshape(), source, result.static_shape)
    else:
        return False
    return True


def _may_reverse(layer: Layer[Any]) -> bool:
    keeps_order = layer.trait(KeepsOrder)
    steps = (slot.value for slot in layer.inputs if keeps_order and slot.name == keeps_order.unless_negative)
    return any(each is None or (each < 0).any() for each in steps)


def _original(layer: Layer[Any]) -> OutputSlot:
    """The input whose elements the layer might give back."""
    parts = [slot.producer for slot in layer.data_inputs]
    source = next((part for part in parts if part.info.shape == layer.output.info.shape), parts[0])
    # A float32 tells all 8- and 16-bit values apart, so quantizing it again restores them.
    if is_a(layer, layers.Quantize) and is_a(source.layer, layers.Dequantize) and source.info.dtype is DataType.FLOAT32:
        quantized = source.layer.inputs[0].producer
        return quantized if has_integer_kernel(quantized.info) else source
    return source
