"""A loop that adds one row to a tensor in each round copies all the others too, unless it stacks its rows instead."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from armnn_py.graph import Constant, Layer, OutputSlot, is_a
from armnn_py.graph.layer import topological_order
from armnn_py.graph.symbols import equal
from armnn_py.layers import (
    BinaryOperation,
    Concat,
    ElementwiseBinary,
    ExpandDims,
    Reshape,
    ScatterFunction,
    ScatterNd,
    Slice,
    Stack,
    Transpose,
    While,
)
from armnn_py.layers.control import result_slots
from armnn_py.optimizer.passes.dead_layers import remove_dead_layers, remove_if_unused
from armnn_py.optimizer.passes.editing import add_for
from armnn_py.optimizer.passes.unrolling import evaluate_layers

_LISTING = Constant, Concat, ExpandDims, Reshape, Stack


def stack_rows(layer: Layer[While]) -> list[Layer[Any]]:
    """A value that the body only appends to, or only overwrites row by row, becomes a stacked result.

    Does so for one value. Returns the layers that replace the loop, the new loop first, or none.
    """
    loop, rounds = layer.descriptor, layer.descriptor.rounds(layer.operands())
    for index, (start, result) in enumerate(zip(layer.sources, result_slots(loop.body), strict=False)):
        old = loop.body.inputs[index].output
        if start is None or rounds == 0 or result.use_count != 1 or loop.condition.inputs[index].output.use_count:
            continue
        appended = _appended(old, result.layer)
        row = appended or _scattered(layer, old, result.layer) or _spliced(layer, old, result.layer)
        if row is None or not (row.info.is_known and start.info.is_known):
            continue
        if not all(each.info.same_elements(row.info) for each in (start, old, result, layer.outputs[index])):
            continue
        # Empty rows do not tell how many they are.
        if appended and (rounds is not None or row.info.size > 0):
            axis = result.layer.descriptor.axis % len(row.info.static_shape)
            return _replaced(layer, index, row, axis, before=start)
        count, *extents = start.info.static_shape
        if not appended and rounds is not None and row.info.shape == (1, *extents) and equal(rounds, count):
            return _replaced(layer, index, row, axis=0, before=None)
    return []


def _appended(old: OutputSlot, writer: Layer[Any]) -> OutputSlot | None:
    is_appending = is_a(writer, Concat) and len(writer.inputs) == 2 and writer.sources[0] is old
    return writer.sources[1] if is_appending and old.use_count == 1 else None


def _scattered(layer: Layer[While], old: OutputSlot, writer: Layer[Any]) -> OutputSlot | None:
    if not (is_a(writer, ScatterNd) and writer.descriptor.function is ScatterFunction.UPDATE):
        return None
    x, indices, row = (slot.producer for slot in writer.inputs)
    return row if x is old and old.use_count == 1 and _in_two_rounds(layer, indices) == ([0], [1]) else None


def _spliced(layer: Layer[While], old: OutputSlot, writer: Layer[Any]) -> OutputSlot | None:
    """As TensorFlow's converter spells it: the rows before this round's, the new one, and those after it."""
    if not (is_a(writer, Concat) and len(writer.inputs) == 3 and writer.descriptor.axis == 0 and old.use_count == 2):
        return None
    before, row, after = writer.inputs[0].sole_producer(Slice), writer.sources[1], writer.inputs[2].sole_producer(Slice)
    if not (before and row and row.info.rank and after and before.sources[0] is after.sources[0] is old):
        return None
    zeros, rests = [0] * (row.info.rank - 1), [-1] * (row.info.rank - 1)
    boxes = [_in_two_rounds(layer, slot.producer) for part in (before, after) for slot in part.inputs[1:]]
    wanted = (0, 0, zeros), (0, 1, rests), (1, 2, zeros), (-1, -1, rests)
    return row if boxes == [([first, *rest], [second, *rest]) for first, second, rest in wanted] else None


def _in_two_rounds(layer: Layer[While], slot: OutputSlot) -> tuple[list[int], ...] | None:
    """The elements in the first two rounds. Those tell all if they are only counters and constants, listed or added."""
    loop, layers = layer.descriptor, topological_order([slot.layer])
    starts = {}
    for each in layers:
        if each in loop.body.inputs:
            index = loop.body.inputs.index(each)
            if not loop.counts(index) or (start := layer.inputs[index].value) is None:
                return None
            starts[index] = start
        elif not (isinstance(each.descriptor, _LISTING) or each.descriptor == ElementwiseBinary(BinaryOperation.ADD)):
            return None
        if not each.output.info.is_static or each.output.info.quantization:
            return None
    counters = ({index: start + start.dtype.type(step) for index, start in starts.items()} for step in (0, 1))
    return tuple(evaluate_layers(loop.body, layers, each)[slot].ravel().tolist() for each in counters)


def _replaced(
    layer: Layer[While], index: int, row: OutputSlot, axis: int, before: OutputSlot | None
) -> list[Layer[Any]]:
    """The value at `index` becomes the rows joined along an axis, after `before`."""
    network, loop = layer.network, layer.descriptor
    condition, body = loop.condition.copy(), loop.body.copy()
    twin = body.layers[loop.body.layers.index(row.layer)].outputs[row.index]
    body.add_output(twin, binding_id=body.outputs[-1].descriptor.binding_id + 1)
    body.remove(body.outputs[index])
    remove_dead_layers(body)
    for child in (condition, body):
        child.remove(child.inputs[index])

    values, results = [slot.producer for slot in layer.inputs], list(layer.outputs)
    start, collected = values.pop(index), results.pop(index)
    stacking = replace(loop, condition=condition, body=body, stacked=loop.stacked + 1)
    new = network.add(
        stacking, *values, name=layer.name, output=[*(each.stated for each in results), None], trusted=True
    )
    new.absorb(layer)
    for old, kept in zip(results, new.outputs, strict=False):
        old.replace_uses_with(kept)

    rounds, shape = stacking.rounds(new.operands()), list(row.info.static_shape)
    shape[axis] = -1 if rounds is None else rounds * shape[axis]
    stages = [new.outputs[-1]]
    if axis:
        stages.append(
            add_for(layer, Transpose(), stages[-1], [*range(1, axis + 1), 0, *range(axis + 1, len(shape) + 1)])
        )
    stages.append(add_for(layer, Reshape(), stages[-1], shape))
    if before is not None and before.info.size != 0:
        stages.append(add_for(layer, Concat(axis), before, stages[-1]))
    for each in stages[1:]:
        each.layer.absorb(result_slots(loop.body)[index].layer)
    collected.replace_uses_with(stages[-1])
    network.remove(layer)
    remove_if_unused([start.layer])
    return [each.layer for each in stages]
