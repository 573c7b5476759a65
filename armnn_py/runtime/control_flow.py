"""Runs If and While over their built children."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from armnn_py.backends import RunControl
from armnn_py.errors import ExecutionError
from armnn_py.graph import Array, Layer, TensorInfo
from armnn_py.graph.limits import check_limit
from armnn_py.graph.symbols import substituted
from armnn_py.layers import If, While
from armnn_py.optimizer import ControlStage

Run: TypeAlias = Callable[[Sequence[Array], RunControl], Sequence[Array]]

RUNTIME = "runtime"
"""What an observer is told in place of a backend's id."""


def control_flow(stage: ControlStage, children: Sequence[Run]) -> Run:
    layer, subgraph = stage.layer, stage.subgraph
    rule = _RULES[type(layer.descriptor)]

    def run(inputs: Sequence[Array], control: RunControl) -> list[Array]:
        given: dict[Any, Any] = dict(zip(subgraph.inputs, inputs, strict=True))
        operands: list[Any] = [given.get(slot.source, slot.value) for slot in layer.inputs]
        with control.watching((layer,), RUNTIME):
            results = rule(layer, children, operands, control)
        # The children pass values on without copying, so a result may still be an operand or a constant.
        return [results[slot.index].copy() for slot in subgraph.outputs]

    return run


def _if(layer: Layer[Any], children: Sequence[Run], values: Sequence[Array], control: RunControl) -> Sequence[Array]:
    then_branch, else_branch = children
    return (then_branch if _holds(layer, values[0]) else else_branch)(values[1:], control)


def _while(layer: Layer[Any], children: Sequence[Run], values: Sequence[Array], control: RunControl) -> Sequence[Array]:
    condition, body = children
    # The outermost loop counts for all. A count for each would multiply the limit.
    if (rounds := control.rounds) is None:
        control = replace(control, rounds=(rounds := ctypes.c_int64()))
    count = len(values)
    stacks: list[list[Array]] = [[] for _ in layer.outputs[count:]]
    while _holds(layer, condition(values, control)[0]):
        control.raise_if_cancelled()
        rounds.value += 1
        check_limit("loop_rounds", rounds.value, layer)
        results = body(values, control)
        values = results[:count]
        for stack, row in zip(stacks, results[count:], strict=True):
            if stack and row.shape != stack[0].shape:
                raise ExecutionError(f"{layer}: cannot stack shape {list(row.shape)} on {list(stack[0].shape)}")
            stack.append(row)
            check_limit("tensor_bytes", len(stack) * row.nbytes, f"{layer}: a stack")
    filled = zip(stacks, layer.outputs[count:], strict=True)
    return [*values, *(np.stack(stack) if stack else _no_rows(slot.info, control) for stack, slot in filled)]


def _no_rows(info: TensorInfo, control: RunControl) -> Array:
    """An extent that only a round could tell is 0."""
    row = (0 if extent is None else substituted(extent, control.extents) for extent in (info.shape or ())[1:])
    return np.zeros((0, *row), info.dtype.numpy)


def _holds(layer: Layer[Any], condition: Array) -> bool:
    if condition.size != 1:
        raise ExecutionError(f"{layer}: the condition must be one element, not shape {list(condition.shape)}")
    return bool(condition.item())


_RULES = {If: _if, While: _while}
