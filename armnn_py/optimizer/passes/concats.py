"""A tensor that is built a piece at a time, as in an unrolled loop, is built in one go."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from armnn_py.graph import INetwork, Layer, OutputSlot, is_a
from armnn_py.graph.symbols import is_symbolic
from armnn_py.layers import Concat, ScatterFunction, ScatterNd, Slice
from armnn_py.optimizer.passes.editing import add_for, derived_constant, reshaped, substitute

# Each Slice goes through all the parts, and may join them again. Past this many of either, it stays a view.
_MOST_PARTS = _MOST_SLICES = 128


def merge_concats(network: INetwork) -> bool:
    """A Concat that only feeds another along the same axis becomes part of it. Empty parts go."""
    changed = False
    # From the outputs, so that a chain is rebuilt once, and not at each link.
    for layer in reversed(network.topological_order()):
        if layer in network and is_a(layer, Concat) and _is_plain(layer):
            parts = tuple(part for part in _parts(layer) if part.info.size != 0)
            if parts and parts != layer.sources:
                substitute(layer, layer.descriptor, *parts)
                changed = True
    return changed


def _parts(layer: Layer[Concat]) -> Iterator[OutputSlot]:
    """What it joins, with the Concats that `merge_concats` would make part of it taken apart."""
    pending = list(reversed(layer.inputs))
    while pending:
        slot = pending.pop()
        inner = slot.sole_producer(Concat)
        if inner is not None and _is_plain(inner) and _axis(inner) == _axis(layer):
            pending += reversed(inner.inputs)
        else:
            yield slot.producer


def scatter_to_concat(layer: Layer[ScatterNd]) -> bool:
    """Overwriting one known row is joining the rows before it, the new one, and those after it."""
    (x, indices, row), result = (slot.producer for slot in layer.inputs), layer.output.info
    if layer.descriptor.function is not ScatterFunction.UPDATE or indices.value is None or indices.value.size != 1:
        return False
    if not (result.is_known and all(each.info.is_known and each.info.same_elements(result) for each in (x, row))):
        return False
    at, (extent, *inner) = indices.value.item(), result.static_shape
    if is_symbolic(extent) or not 0 <= at < extent:
        return False
    before, after = ([_cut(layer, x, 0, rows)] if rows else [] for rows in (range(at), range(at + 1, extent)))
    substitute(layer, Concat(0), *before, reshaped(layer, row, (1, *inner)), *after)
    return True


def slice_before_concat(layer: Layer[Slice]) -> bool:
    """A Slice of a Concat, along its axis alone, joins just the parts that it takes."""
    whole, begin = layer.inputs[0].producer, layer.inputs[1].value
    joining, result = whole.layer, layer.output.info
    if not is_a(joining, Concat) or len(joining.inputs) > _MOST_PARTS or whole.use_count > _MOST_SLICES:
        return False
    if not (_is_plain(joining) and result.is_known and result.same_elements(whole.info)):
        return False
    axis, shape = _axis(joining), result.static_shape
    # Any other reader would keep the Concat, and then a view of it is cheaper.
    if begin is None or not all(is_a(use.layer, Slice) for use in whole.consumers):
        return False
    if any(extent != whole.info.static_shape[each] for each, extent in enumerate(shape) if each != axis):
        return False
    if len(joined := list(islice(_parts(joining), _MOST_PARTS + 1))) > _MOST_PARTS:
        return False
    if any(is_symbolic(each.info.static_shape[axis]) for each in (layer.output, *joined)):
        return False
    if shape[axis] == 0 and not result.is_static:
        return False
    start, parts = int(begin.ravel()[axis]), []
    for part in joined:
        extent = part.info.static_shape[axis]
        if taken := range(max(0, start), min(extent, start + shape[axis])):
            parts.append(_cut(layer, part, axis, taken))
        start -= extent
    if len(parts) > 1:
        parts = [add_for(layer, joining.descriptor, *parts, output=result)]
    layer.output.replace_uses_with(parts[0] if parts else derived_constant(whole, np.empty(shape)))
    return True


def _cut(layer: Layer[Any], part: OutputSlot, axis: int, taken: range) -> OutputSlot:
    size = list(part.info.static_shape)
    if len(taken) == size[axis]:
        return part
    if part.value is not None:
        return derived_constant(part, part.value[(*[slice(None)] * axis, slice(taken.start, taken.stop))])
    begin, size[axis] = [taken.start * (each == axis) for each in range(len(size))], len(taken)
    return add_for(layer, Slice(), part, begin, size)


def _is_plain(layer: Layer[Concat]) -> bool:
    """Whether it has known shapes, and rescales nothing."""
    result = layer.output.info
    return all(info.is_known and info.same_elements(result) for info in (result, *(x.info for x in layer.inputs)))


def _axis(layer: Layer[Concat]) -> int:
    return layer.descriptor.axis % len(layer.output.info.static_shape)
