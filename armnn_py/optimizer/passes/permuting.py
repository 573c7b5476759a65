"""Axis orders, and how a layer does its work on transposed operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from armnn_py import layers
from armnn_py.graph import DataType, Descriptor, InputSlot, Layer, Operand, OutputSlot, Source, TensorInfo, is_a
from armnn_py.optimizer.passes.dead_layers import remove_if_unused
from armnn_py.optimizer.passes.editing import add_for, derived_constant, reshaped

T = TypeVar("T")
Order: TypeAlias = tuple[int, ...]
"""Axis i of a transposed tensor is axis `order[i]` of the original."""

ELEMENTWISE = (
    layers.Activation,
    layers.ElementwiseUnary,
    layers.ElementwiseBinary,
    layers.Comparison,
    layers.Select,
    layers.Cast,
    layers.Quantize,
    layers.Dequantize,
)


def permuted(items: Sequence[T], order: Order) -> tuple[T, ...]:
    """Given an order as `items`, this is the order of both transposes in a row."""
    return tuple(items[axis] for axis in order)


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def is_rising(axes: Sequence[int]) -> bool:
    return list(axes) == sorted(axes)


def moves_elements(shape: Sequence[int | None], order: Order) -> bool:
    """Whether the transpose is more than a reshape."""
    return not is_rising([axis for axis in order if shape[axis] != 1])


def is_per_axis(info: TensorInfo) -> bool:
    return info.quantization is not None and info.quantization.axis is not None


def transposed_info(info: TensorInfo, order: Order) -> TensorInfo:
    (result,) = layers.Transpose().infer(
        Operand(info), Operand(TensorInfo([len(order)], DataType.INT64), np.array(order))
    )
    return result


def untransposed(slot: OutputSlot) -> tuple[OutputSlot, Order] | None:
    """The tensor and the order, if `slot` is a known transpose with no change of type and no scales to move."""
    if not is_a(slot.layer, layers.Transpose):
        return None
    x, permutation = slot.layer.operands()
    if x is None or x.rank is None or is_per_axis(x.info) or not x.info.same_elements(slot.info):
        return None
    order = layers.Transpose.order(x.rank, permutation)
    return None if order is None else (slot.layer.inputs[0].producer, order)


def transposed(layer: Layer[Any], slot: OutputSlot, order: Order) -> OutputSlot:
    """`slot` in another order, for the use of `layer`. It adds no layer where a constant or an earlier slot will do."""
    if earlier := untransposed(slot):
        slot, order = earlier[0], permuted(earlier[1], order)
    if is_rising(order):
        return slot
    if slot.value is not None:
        return derived_constant(slot, slot.value.transpose(order), transposed_info(slot.info, order))
    return add_for(layer, layers.Transpose(), slot, order)


def rebuild_transposed(
    layer: Layer[Any], order: Order, descriptor: Descriptor, sources: Sequence[Source]
) -> Layer[Any]:
    """Replaces a layer by one whose results come in `order`, followed by the transposes that undo that."""
    stated = [transposed_info(slot.info, order) for slot in layer.outputs]
    new = layer.network.add(descriptor, *sources, output=stated, trusted=True)
    new.absorb(layer)
    for before, after in zip(layer.outputs, new.outputs, strict=True):
        if before.use_count:
            before.replace_uses_with(transposed(new, after, inverse(order)))
    unused = [source.layer for source in layer.sources if source is not None]
    layer.network.remove(layer)
    remove_if_unused(unused)
    return new


Adapted: TypeAlias = tuple[Descriptor, Sequence[Source]]
"""A layer's descriptor and the inputs after its data, for transposed data."""


@dataclass(frozen=True)
class _Adapter:
    adapt: Callable[[Layer[Any], Order], Adapted]
    data_count: int | None = 1
    """How many of the first inputs are transposed; None for all. The others must be constant."""


def _moved(layer: Layer[Any], order: Order, axis: int) -> int:
    """Where an axis of the first input goes. That input may have a lower rank than the order, and broadcast."""
    rank = len(layer.inputs[0].info.static_shape)
    return order.index(axis % rank + len(order) - rank)


def _integers(slot: InputSlot) -> list[int]:
    return list(np.asarray(slot.value).ravel().tolist())


def _unchanged(layer: Layer[Any], order: Order) -> Adapted:
    return layer.descriptor, ()


def _axis_field(layer: Layer[Any], order: Order) -> Adapted:
    moved = replace(layer.descriptor, axis=_moved(layer, order, layer.descriptor.axis))
    return moved, layer.sources[len(data_inputs(layer)) :]


def _axes_field(layer: Layer[Any], order: Order) -> Adapted:
    return replace(layer.descriptor, axes=sorted(_moved(layer, order, axis) for axis in layer.descriptor.axes)), ()


def _axes_input(layer: Layer[Any], order: Order) -> Adapted:
    if layer.inputs[1].source is None:
        return layer.descriptor, ()
    return layer.descriptor, [
        sorted(_moved(layer, order, axis) for axis in _integers(layer.inputs[1])),
        *layer.sources[2:],
    ]


def _entry_per_axis(layer: Layer[Any], order: Order) -> Adapted:
    return layer.descriptor, [np.array(permuted(_integers(slot), order)) for slot in layer.inputs[1:]]


def _pad(layer: Layer[Any], order: Order) -> Adapted:
    return layer.descriptor, [np.reshape(_integers(layer.inputs[1]), (-1, 2))[list(order)], layer.inputs[2].source]


def _strided_slice(layer: Layer[Any], order: Order) -> Adapted:
    shape = layer.inputs[0].info.static_shape
    index = layer.descriptor.index(len(shape), *map(_integers, layer.inputs[1:]))
    ranges = permuted([range(extent)[entry] for extent, entry in zip(shape, index, strict=True)], order)
    # A reversed range that includes element 0 stops at -1, which as an index would mean the last element.
    to_the_front = sum(1 << axis for axis, each in enumerate(ranges) if each.stop < 0)
    bounds = [[each.start for each in ranges], [each.stop for each in ranges], [each.step for each in ranges]]
    return layers.StridedSlice(end_mask=to_the_front), [np.array(each) for each in bounds]


_ADAPTERS: dict[type[Descriptor], _Adapter] = {
    **dict.fromkeys(ELEMENTWISE, _Adapter(_unchanged, data_count=None)),
    layers.Concat: _Adapter(_axis_field, data_count=None),
    layers.Softmax: _Adapter(_axis_field),
    layers.LogSoftmax: _Adapter(_axis_field),
    layers.L2Normalization: _Adapter(_axis_field),
    layers.BatchNormalization: _Adapter(_axis_field),
    layers.LayerNormalization: _Adapter(_axes_field, data_count=None),
    layers.LocalResponseNormalization: _Adapter(_axes_field),
    layers.Reduce: _Adapter(_axes_input),
    layers.ArgMinMax: _Adapter(_axes_input),
    layers.Reverse: _Adapter(_axes_input),
    layers.Split: _Adapter(_axes_input),
    layers.Gather: _Adapter(_axis_field),
    layers.Slice: _Adapter(_entry_per_axis),
    layers.Tile: _Adapter(_entry_per_axis),
    layers.Pad: _Adapter(_pad),
    layers.StridedSlice: _Adapter(_strided_slice),
}


def data_inputs(layer: Layer[Any]) -> tuple[InputSlot, ...]:
    return layer.inputs[: _ADAPTERS[type(layer.descriptor)].data_count]


def permutable_rank(layer: Layer[Any]) -> int | None:
    """The rank of the layer's data, if it can work on that in any order of the axes."""
    if type(layer.descriptor) not in _ADAPTERS:
        return None
    data = data_inputs(layer)
    infos = [slot.info for slot in (*layer.sources[: len(data)], *layer.outputs) if slot is not None]
    if not all(info.is_static and info.size and not is_per_axis(info) for info in infos):
        return None
    if any(slot.source is not None and slot.value is None for slot in layer.inputs[len(data) :]):
        return None
    rank, descriptor = max(len(info.static_shape) for info in infos), layer.descriptor
    if isinstance(descriptor, layers.StridedSlice) and (descriptor.new_axis_mask or descriptor.shrink_axis_mask):
        return None
    if isinstance(descriptor, layers.Gather) and (descriptor.batch_dims or layer.inputs[1].info.rank != 1):
        return None
    return rank if rank > 1 else None


def result_order(layer: Layer[Any], order: Order) -> Order:
    """The order in which the results come if the data is in `order`. It is shorter where the layer drops axes."""
    if layer.outputs[0].info.rank == len(order):
        return order
    dropped = layers.Reduce.reduced_axes(len(order), layer.operands()[1]) or ()
    kept = [axis for axis in order if axis not in dropped]
    return tuple(map(sorted(kept).index, kept))


def permute(layer: Layer[Any], order: Order) -> Layer[Any]:
    """Has a layer with a `permutable_rank` work on its data in `order`, between transposes."""
    descriptor, parameters = _ADAPTERS[type(layer.descriptor)].adapt(layer, order)
    data = [slot.source and _broadcast_transposed(layer, slot.source, order) for slot in data_inputs(layer)]
    return rebuild_transposed(layer, result_order(layer, order), descriptor, [*data, *parameters])


def padded_shape(info: TensorInfo, rank: int) -> tuple[int, ...]:
    """The shape as broadcasting sees it."""
    return (1,) * (rank - len(info.static_shape)) + info.static_shape


def _broadcast_transposed(layer: Layer[Any], slot: OutputSlot, order: Order) -> OutputSlot:
    if slot.info.rank == len(order):
        return transposed(layer, slot, order)
    widened = reshaped(layer, slot, padded_shape(slot.info, len(order)))
    result = transposed(layer, widened, order)
    if result is not widened:
        remove_if_unused([widened.layer])
    return result
