"""Operators that run other subgraphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from armnn_py import layers
from armnn_py.converters.tflite.model import Operator
from armnn_py.converters.tflite.node import CONVERTERS, Converted, TfliteOperator, converts
from armnn_py.converters.tflite.scope import Content, Scope, reinterpreted
from armnn_py.converters.tflite.subgraph import convert_subgraph
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Input, OutputSlot, TensorInfo
from armnn_py.graph.limits import check_limit
from armnn_py.layers.control import either

_CALLEE_OPTIONS = {
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "STABLEHLO_WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
    "CALL_ONCE": ("init_subgraph_index",),
    "CALL": ("subgraph",),
}

Body: TypeAlias = Callable[[Scope, Sequence[Content]], Sequence[Content]]
"""Adds layers that read these values to a scope's network, and returns the results."""


def callees(operator: Operator) -> Sequence[int]:
    """The subgraphs that converting the operator converts too."""
    if operator.name == "STABLEHLO_CASE":
        return list(operator.options.get("branch_subgraph_indices", []))
    if operator.name == "STABLEHLO_COMPOSITE" and _composite_name(operator) in CONVERTERS:
        return ()
    return [operator.options[name] for name in _CALLEE_OPTIONS.get(operator.name, ())]


def _composite_name(operator: Operator) -> str:
    return str(operator.options.get("name", ""))


def _bodies(node: TfliteOperator) -> list[Body]:
    return [partial(convert_subgraph, index) for index in callees(node.operator)]


def _values(node: TfliteOperator) -> list[Content]:
    return [value if isinstance(value, str) else node.input(index).slot for index, value in enumerate(node.values)]


def _slots(values: Sequence[Content]) -> list[OutputSlot]:
    return [value for value in values if isinstance(value, OutputSlot)]


def _handles(values: Sequence[Content]) -> list[str | None]:
    return [value if isinstance(value, str) else None for value in values]


def _as_declared(node: TfliteOperator, results: Sequence[Content]) -> list[Content]:
    declared = [node.subgraph.tensors[index] for index in node.operator.outputs]
    if len(results) != len(declared):
        raise FormatError(f"it has {len(declared)} outputs, but its subgraph gives {len(results)}")
    return [
        result if isinstance(result, str) else reinterpreted(result, tensor.info)
        for result, tensor in zip(results, declared, strict=True)
    ]


@converts("CALL")
def call(node: TfliteOperator) -> Sequence[Content]:
    return _as_declared(node, _bodies(node)[0](node.scope, _values(node)))


@converts("STABLEHLO_COMPOSITE")
def composite(node: TfliteOperator) -> Converted | Sequence[Converted]:
    """Its decomposition takes its place, unless someone has declared a converter under the composite's name."""
    if callees(node.operator):
        return call(node)
    name, attributes = _composite_name(node.operator), bytes(node.options.get("composite_attributes", []))
    if name == node.kind:
        raise FormatError("it is a composite of itself")
    return CONVERTERS[name](replace(node, kind=name, operator=replace(node.operator, custom_options=attributes)))


@converts("IF")
def if_(node: TfliteOperator) -> Sequence[Content]:
    return _as_declared(node, _choose(node, node.scope, node.input(0).slot, _values(node)[1:], _bodies(node)))


@converts("STABLEHLO_CASE")
def case(node: TfliteOperator) -> Sequence[Content]:
    """A chain of Ifs. An index out of range picks the last branch."""
    branches = _bodies(node)
    if not branches:
        raise FormatError("it has no branch")
    check_limit("nesting", len(branches) - 1, "its last branch")

    def branch(number: int, scope: Scope, values: Sequence[Content]) -> Sequence[Content]:
        return branches[number](scope, values[1:])

    def from_branch(number: int, scope: Scope, values: Sequence[Content]) -> Sequence[Content]:
        if number == len(branches) - 1:
            return branch(number, scope, values)
        equal = layers.Comparison(layers.ComparisonOperation.EQUAL)
        chosen = replace(node.builder, network=scope.network).add(equal, values[0], number)
        return _choose(node, scope, chosen, values, [partial(branch, number), partial(from_branch, number + 1)])

    return _as_declared(node, from_branch(0, node.scope, [node.input(0).slot, *_values(node)[1:]]))


def _choose(
    node: TfliteOperator, scope: Scope, condition: OutputSlot, values: Sequence[Content], bodies: Sequence[Body]
) -> list[Content]:
    types = [slot.info for slot in _slots(values)]
    then, otherwise = branches = [_Child(scope, body, values, types) for body in bodies]
    if _handles(then.results) != _handles(otherwise.results):
        raise FormatError("the branches differ in the number of their results or in the resources among them")
    used = _variables_of(branches)
    assigned = [key for key in used if key in then.assigned or key in otherwise.assigned]
    for branch in branches:
        branch.finish(used, [slot.info for slot in _slots(then.results)], assigned)
    descriptor = layers.If(then.network, otherwise.network)
    layer = replace(node.builder, network=scope.network).add_layer(
        descriptor, condition, *_slots(values), *map(scope.current, used)
    )
    return _take_results(scope, layer.outputs, then.results, assigned)


@converts("WHILE", "STABLEHLO_WHILE")
def while_(node: TfliteOperator) -> Sequence[Content]:
    values = _values(node)
    declared = node.scope.resources.model.subgraph(callees(node.operator)[1])
    if not len(values) == len(declared.inputs) == len(declared.outputs):
        raise FormatError("the loop and its body differ in their number of values")
    # An extent is fixed only if the first value and the body's input and result agree on it.
    types = [
        _loop_type(value.info, *(declared.tensors[index].info for index in ends))
        for value, *ends in zip(values, declared.inputs, declared.outputs, strict=True)
        if isinstance(value, OutputSlot)
    ]
    condition, body = children = [_Child(node.scope, each, values, types) for each in _bodies(node)]
    if _handles(body.results) != _handles(values) or condition.assigned:
        raise UnsupportedError("a loop's body must pass its resources on unchanged, and its condition only read them")
    used = _variables_of(children)
    condition.finish(used, [slot.info for slot in _slots(condition.results)], [])
    body.finish(used, types, used)
    descriptor = layers.While(condition.network, body.network)
    layer = node.builder.add_layer(descriptor, *_slots(values), *map(node.scope.current, used))
    return _as_declared(node, _take_results(node.scope, layer.outputs, values, used))


def _loop_type(first: TensorInfo, *declared: TensorInfo) -> TensorInfo:
    for info in declared:
        # Files write an unknown rank like a scalar's.
        first = either(first, info) if info.rank else first
    return first


class _Child(Scope):
    """The network of a branch, a condition or a body. After the operator's own values it takes the variables."""

    def __init__(self, parent: Scope, body: Body, values: Sequence[Content], types: Sequence[TensorInfo]) -> None:
        super().__init__(parent.resources, parent)
        inputs = iter([self.network.add_input(info.with_shape(info.shape)) for info in types])
        self.results = body(self, [value if isinstance(value, str) else next(inputs) for value in values])

    def finish(self, taken: Sequence[str], types: Sequence[TensorInfo], returned: Sequence[str]) -> None:
        """Gives the network the variables that its siblings use too, in their common order, and its outputs."""
        for slot, info in zip(_slots(self.results), types, strict=True):
            self.network.add_output(reinterpreted(slot, info))
        for key in returned:
            self.network.add_output(self.current(key), key)
        for key in taken:
            self.current(key)
            last = self.network.inputs[-1].descriptor.binding_id
            self.network.replace(self.first[key].layer, Input(last + 1))


def _variables_of(children: Sequence[Scope]) -> list[str]:
    return sorted({key for child in children for key in child.first})


def _take_results(
    scope: Scope, outputs: Sequence[OutputSlot], like: Sequence[Content], variables: Sequence[str]
) -> list[Content]:
    """The layer's outputs with the handles of `like` put back among them. The variables take the remaining ones."""
    remaining = iter(outputs)
    results = [value if isinstance(value, str) else next(remaining) for value in like]
    scope.assigned.update(zip(variables, remaining, strict=True))
    return results
