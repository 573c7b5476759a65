"""The edits that passes share."""

from __future__ import annotations

from typing import Any

import numpy as np

from armnn_py.graph import (
    Array,
    Constant,
    DataType,
    Descriptor,
    InputSlot,
    Layer,
    OutputSlot,
    Source,
    Sparsity,
    TensorInfo,
    is_a,
)
from armnn_py.layers import Cast, Reshape
from armnn_py.optimizer.passes.dead_layers import remove_if_unused


def add_for(
    layer: Layer[Any], descriptor: Descriptor, *sources: Source, output: TensorInfo | None = None
) -> OutputSlot:
    """Adds a layer that does part of `layer`'s work, and so goes by its name."""
    helper = layer.network.add(descriptor, *sources, output=output, trusted=True)
    helper.absorb(layer)
    return helper.output


def reshaped(layer: Layer[Any], slot: OutputSlot, shape: tuple[int, ...]) -> OutputSlot:
    """`slot` in another shape, for the use of `layer`."""
    if slot.info.shape == shape:
        return slot
    if slot.value is not None:
        return derived_constant(slot, slot.value.reshape(tuple(map(int, shape))))
    return add_for(layer, Reshape(), slot, shape)


def cast_for(layer: Layer[Any], slot: OutputSlot, dtype: DataType) -> OutputSlot:
    """`slot` in another float type, for the use of `layer`."""
    if slot.value is not None:
        return derived_constant(slot, slot.value, TensorInfo(None, dtype))
    return add_for(layer, Cast(dtype), slot)


def retype(slot: OutputSlot, dtype: DataType) -> OutputSlot:
    """Gives a result another float type. Returns the cast back to the old one, which its consumers now read."""
    before, slot.info = slot.info.dtype, TensorInfo(slot.info.shape, dtype)
    restored = add_for(slot.layer, Cast(before), slot)
    slot.replace_uses_with(restored)
    return restored


def substitute(old: Layer[Any], descriptor: Descriptor, *sources: Source) -> Layer[Any]:
    """Computes `old`'s result with a new layer, which takes the names of all that this leaves unused."""
    new = old.network.add(descriptor, *sources, output=old.output.info, trusted=True)
    old.output.replace_uses_with(new.output)
    new.absorb(*(layer for layer in remove_if_unused([old]) if layer.descriptor.computes))
    return new


def merge_into(producer: Layer[Any], layer: Layer[Any]) -> None:
    """Has `producer`, which now does the work of its consumer `layer` too, stand in for it."""
    producer.absorb(producer, layer)
    layer.output.replace_uses_with(producer.output)


def reconnect(slot: InputSlot, source: OutputSlot) -> None:
    """Feeds `slot` from elsewhere. Its layer takes the names of all that this leaves unused."""
    before = slot.source
    source.connect(slot)
    bypassed = [] if before is None else remove_if_unused([before.layer])
    slot.layer.absorb(*(layer for layer in bypassed if layer.descriptor.computes), slot.layer)


def derived_constant(source: OutputSlot, value: Array, info: TensorInfo | None = None) -> OutputSlot:
    """Adds a constant that was computed from `source`: sparse if that is, and by default with its elements."""
    network, info = source.layer.network, (info or source.info).with_shape(value.shape)
    value = np.asarray(value, info.dtype.numpy)
    sparsity = source.layer.descriptor.sparsity if is_a(source.layer, Constant) else None
    if sparsity is not None and value.shape == source.info.shape:
        sparsity, value = Sparsity.encode(
            value,
            traversal_order=sparsity.traversal_order,
            block_map=sparsity.block_map,
            block_shape=sparsity.block_shape,
            compressed=sparsity.compressed,
        )
    elif sparsity is not None:
        sparsity, value = Sparsity.encode(value) if value.ndim else (None, value)
    # Nothing else holds the array, and a read-only one is not copied.
    value.flags.writeable = False
    return network.add_constant(value, info, source.layer.name, sparsity=sparsity)
