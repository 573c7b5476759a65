"""If and While, where every layer of their children has kernels and the values keep their shapes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from armnn_py.backends.interface import Refusal
from armnn_py.backends.lowering.blocks import branch, loop
from armnn_py.backends.lowering.context import DeclinedError, Lowering, decline_if, lowers
from armnn_py.backends.lowering.expressions import load
from armnn_py.backends.lowering.program import lower
from armnn_py.backends.lowering.tables import with_chained_tables
from armnn_py.backends.lowering.views import View
from armnn_py.graph import DataType, INetwork, OutputSlot, SymbolicConstant, is_a
from armnn_py.layers.control import If, While, result_slots


def _operands(lowering: Lowering[Any]) -> list[View]:
    decline_if(not lowering.machine.jumps, "it has no loops or branches")
    return [lowering.input(index).view for index in range(len(lowering.layer.inputs))]


def _view_of(slot: OutputSlot) -> View:
    decline_if(not slot.info.is_known, "a shape depends on the data")
    return View.of_slot(slot)


def _copy(lowering: Lowering[Any], source: View, destination: View) -> None:
    """Stored numbers pass as they are, whatever their scales."""
    decline_if(source.shape != destination.shape, "a value changes its shape")
    lowering.copy(source, destination)


def _run(lowering: Lowering[Any], child: INetwork, arguments: Sequence[View]) -> list[View]:
    """Adds the child's kernels, and gives its results."""
    for source, argument in zip(child.inputs, arguments, strict=True):
        if source.output.use_count:
            _copy(lowering, argument, _view_of(source.output))
    plans = []
    for layer in child.topological_order():
        if layer.descriptor.computes or is_a(layer, SymbolicConstant):
            if isinstance(plan := lower(layer, lowering.machine), Refusal):
                raise DeclinedError(f"{layer} stays outside: {plan.reason}")
            plans.append(plan)
    lowering.inner += [layer for plan in plans for layer in (*plan.inner, plan.layer)]
    for plan in with_chained_tables(plans):
        lowering.kernels += plan.kernels
        lowering.checks += plan.checks
    return list(map(_view_of, result_slots(child)))


def _truth(lowering: Lowering[Any], condition: View) -> View:
    decline_if(condition.size != 1, "the condition may have several elements")
    return lowering.computed((), load(condition.reshape(())).cast(DataType.BOOL))


@lowers(If)
def if_(lowering: Lowering[If]) -> None:
    condition, *values = _operands(lowering)
    outputs = list(map(View.of_slot, lowering.layer.outputs))

    def side(child: INetwork) -> list[View]:
        results = _run(lowering, child, values)
        decline_if([each.shape for each in results] != [each.shape for each in outputs], "the branches' shapes differ")
        return results

    sides = (partial(side, child) for child in lowering.descriptor.children)
    for result, output in zip(branch(lowering, _truth(lowering, condition), *sides), outputs, strict=True):
        lowering.copy(result, output)


@lowers(While)
def while_(lowering: Lowering[While]) -> None:
    """The condition is worked out ahead of the loop and at the end of each round, and is carried like the values."""
    layer, values = lowering.descriptor, _operands(lowering)
    outputs = list(map(View.of_slot, lowering.layer.outputs))
    changing = [index for index in range(len(values)) if not layer.keeps(index)]

    def updated(changed: Sequence[View]) -> list[View]:
        new = dict(zip(changing, changed, strict=True))
        return [new.get(index, value) for index, value in enumerate(values)]

    def with_verdict(changed: Sequence[View]) -> list[View]:
        (verdict,) = _run(lowering, layer.condition, updated(changed))
        return [_truth(lowering, verdict), *changed]

    def one_round(_: Sequence[View], states: Sequence[View]) -> tuple[list[View], list[View]]:
        results = _run(lowering, layer.body, updated(states[1:]))
        decline_if(any(results[index].shape != values[index].shape for index in changing), "a value changes its shape")
        return with_verdict([results[index] for index in changing]), results[len(values) :]

    first = with_verdict([values[index] for index in changing])
    rounds = layer.rounds(lowering.layer.operands()) if layer.stacked else None
    decline_if(layer.stacked and rounds is None, "a shape depends on the data")
    (_, *last), stacks = loop(lowering, one_round, first, rounds=rounds, while_first_holds=True)
    for result, output in zip((*updated(last), *stacks), outputs, strict=True):
        _copy(lowering, result, output)
