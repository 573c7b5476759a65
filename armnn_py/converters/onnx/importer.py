"""Walks the nodes of a graph, a subgraph or a function, and hands each to its converter."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx

from armnn_py.building import Tensor, UnknownRankError
from armnn_py.converters.conversion_data import ConversionData, refuse_missing
from armnn_py.converters.onnx import operators  # noqa: F401  (fills CONVERTERS)
from armnn_py.converters.onnx.children import new_builder
from armnn_py.converters.onnx.functions import standard_function
from armnn_py.converters.onnx.model import (
    OLDEST_OPSET,
    Model,
    Opsets,
    Schema,
    in_order,
    input_type,
    is_narrow,
    operator_name,
    opsets_of,
    schema_of,
    stored_tensors,
    subgraphs,
    type_name,
)
from armnn_py.converters.onnx.node import CONVERTERS, Item, NarrowConstant, OnnxNode
from armnn_py.converters.onnx.quantized import finish
from armnn_py.errors import Error, FormatError, UnsupportedError
from armnn_py.graph import INetwork, Origin, TensorInfo
from armnn_py.graph.limits import check_limit
from armnn_py.graph.network import Defaults

# Only these mean the same for a widened constant as for the narrow one that the file stores.
_READERS_OF_NARROW_TYPES = {"Cast", "DequantizeLinear", "Identity", "com.microsoft.DequantizeLinear"}
# ONNX Runtime's optimizer writes these into the standard's domain, whatever the model's opset.
_AHEAD_OF_THE_STANDARD = {"LayerNormalization", "SimplifiedLayerNormalization"}


def import_model(model: Model) -> INetwork:
    refuse_missing("ONNX", list(_missing(model, model.graph.node, model.opsets, (), set())))
    network = _network_taking(model, ())
    if types := dict(_optional_inputs(model)):
        network.defaults = Defaults(types, partial(_network_taking, model))
    return network


def _optional_inputs(model: Model) -> Iterator[tuple[str, TensorInfo]]:
    """Until IR version 4, every initializer had to be listed as an input too, so that says nothing about it."""
    stored = stored_tensors(model.graph) if model.ir_version >= 4 else {}
    for value in model.graph.input:
        if value.name in stored:
            # One of a type that only a constant can have stays a constant.
            with suppress(Error):
                yield value.name, input_type(value)


def _network_taking(model: Model, optional: Collection[str]) -> INetwork:
    try:
        return _network(model, optional, assumes_ranks=False)
    except UnknownRankError:
        # PyTorch writes squeeze(axis) as an If on the extent, whose branches differ in rank.
        return _network(model, optional, assumes_ranks=True)


def _network(model: Model, optional: Collection[str], assumes_ranks: bool) -> INetwork:
    scope = Scope(model, new_builder(), model.opsets, itertools.count(1), assumes_ranks)
    stored = stored_tensors(model.graph)
    declared = {value.name: value for value in model.graph.input}
    required = [value for value in model.graph.input if value.name not in stored]
    for value in [*required, *(declared[name] for name in optional)]:
        with scope.builder.converting(value.name, Origin(value.name)):
            scope.define(value.name, scope.builder.input(input_type(value), value.name))
    for value, result in zip(model.graph.output, scope.run(model.graph, optional), strict=True):
        if not isinstance(result, Tensor) or isinstance(result, NarrowConstant):
            raise UnsupportedError(f"output '{value.name}' is not a tensor of a supported type")
        scope.builder.network.add_output(result.slot, value.name)
    return finish(scope.builder.network)


def _missing(
    model: Model, nodes: Sequence[onnx.NodeProto], opsets: Opsets, calls: tuple[int, ...], seen: set[int]
) -> Iterator[str]:
    """The operators that cannot be converted, once for each place. `seen` holds the functions met so far."""
    for node in nodes:
        name, opset = operator_name(node), opsets.get("", 0)
        if (function := model.function_for(node)) is not None:
            if id(function) in calls:
                raise FormatError(f"function {name} calls itself")
            check_limit("nesting", len(calls) + 1, f"function {name}")
            if id(function) not in seen:
                seen.add(id(function))
                inner = {**opsets, **opsets_of(function.opset_import)}
                yield from _missing(model, function.node, inner, (*calls, id(function)), seen)
        elif (schema := schema_of(name, opset)) is None:
            if name not in CONVERTERS or not ("." in name or name in _AHEAD_OF_THE_STANDARD):
                yield name if "." in name else f"{name} of opset {opset}"
        elif opset < OLDEST_OPSET and schema.since_version != getattr(
            schema_of(name, OLDEST_OPSET), "since_version", 0
        ):
            yield f"{name} of opset {opset}"
        elif not (name in CONVERTERS or schema.has_function or schema.has_context_dependent_function):
            yield name
        for graph in subgraphs(node):
            yield from _missing(model, graph.node, opsets, calls, seen)


@dataclass(frozen=True, eq=False)
class Scope:
    """The names of one graph or function, and the network that its layers go into."""

    model: Model
    builder: ConversionData
    opsets: Opsets
    numbers: Iterator[int]
    """Numbers the subgraphs and function calls of the whole model."""
    assumes_ranks: bool
    """Whether an If whose branches differ in rank has that of the first. A run that gives another then fails."""
    number: int = 0
    depth: int = 0
    is_in_child: bool = False
    """Whether the network is that of an If or While layer."""
    prefix: str = ""
    """Tells apart the layers of several calls of one function."""
    arguments: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)
    """The attributes of the function call that this scope belongs to."""
    is_standard_function: bool = False
    """The layers of a standard operator's definition are named after the node that it defines."""
    items: dict[str, Item | None] = field(default_factory=dict)

    def define(self, name: str, item: Item | None) -> None:
        self.items[name] = item
        if isinstance(item, Tensor) and not self.is_standard_function:
            self.builder.define((self.number, name), item.slot, Origin(name, self.number))

    def __getitem__(self, name: str) -> Item | None:
        """None stands for an optional input that is left out."""
        if name and name not in self.items:
            raise FormatError(f"'{name}' is read, but nothing writes it")
        return self.items[name] if name else None

    def nested(self, builder: ConversionData, items: Mapping[str, Item | None], **changes: Any) -> Scope:
        """The scope of a subgraph or function that sees these names and no others."""
        number, depth = next(self.numbers), self.depth + 1
        check_limit("nesting", depth, "a subgraph or function")
        # Functions that each call the next one twice double the work at every level, even where they add no layer.
        check_limit("layers", number, "another subgraph or call of a function")
        changes["is_in_child"] = self.is_in_child or builder is not self.builder
        return replace(self, builder=builder, number=number, depth=depth, items=dict(items), **changes)

    def stored(self, tensor: onnx.TensorProto | onnx.SparseTensorProto, name: str | None = None) -> Tensor:
        code = tensor.data_type if isinstance(tensor, onnx.TensorProto) else tensor.values.data_type
        value = self.builder.constant(self.model.array(tensor), name=name)
        return NarrowConstant(self.builder, value.slot, type_name(code)) if is_narrow(code) else value

    def run(self, graph: onnx.GraphProto, given: Collection[str] = ()) -> list[Item]:
        """Converts a graph whose inputs are defined, and returns its outputs. Those `given` have no default."""
        for name, tensor in stored_tensors(graph).items():
            if name not in given:
                with self.builder.converting(name, Origin(name, self.number)):
                    self.define(name, self.stored(tensor, name))
        self._run_nodes(graph.node)
        results = [self[value.name] for value in graph.output]
        if None in results:
            raise UnsupportedError("an output is an empty optional, and only tensors are supported")
        return [result for result in results if result is not None]

    def _run_nodes(self, nodes: Sequence[onnx.NodeProto]) -> None:
        for index, node in in_order(nodes):
            if self.is_standard_function:
                self._convert(node, "")
                continue
            name = self.prefix + (node.name or f"{node.op_type}:{index}")
            with self.builder.converting(name, Origin(node.op_type, self.number, operator=index)):
                self._convert(node, name)

    def _convert(self, proto: onnx.NodeProto, name: str) -> None:
        operator, inputs = operator_name(proto), [self[each] for each in proto.input]
        attributes = self._resolved(proto.attribute)
        results: Sequence[Item | None]
        if (function := self.model.function_for(proto)) is not None:
            defaults = {each.name: each for each in function.attribute_proto}
            results = self._call(function, inputs, defaults | attributes, prefix=f"{name}/")
        else:
            schema = schema_of(operator, self.opsets.get("", 0))
            _check_inputs(operator, schema, inputs)
            if schema is not None:
                attributes = _with_defaults(schema, attributes)
            if operator in CONVERTERS:
                values = {key: _plain(attribute) for key, attribute in attributes.items()}
                version = schema.since_version if schema else 0
                results = _converted(OnnxNode(self.builder, operator, self, version, inputs, values, proto.output))
            else:
                function = standard_function(proto, self.opsets.get("", 0), attributes, inputs)
                results = self._call(function, inputs, attributes, is_standard_function=True)
        if any(proto.output[len(results) :]):
            raise FormatError(f"{operator} has {len(results)} outputs here, not {len(proto.output)}")
        for output, result in zip(proto.output, results, strict=False):
            if output:
                self.define(output, result)

    def _resolved(self, attributes: Sequence[onnx.AttributeProto]) -> dict[str, onnx.AttributeProto]:
        """Within a function, an attribute may refer to one of the call, and is absent if that is."""
        found = {
            each.name: self.arguments.get(each.ref_attr_name) if each.ref_attr_name else each for each in attributes
        }
        return {name: attribute for name, attribute in found.items() if attribute is not None}

    def _call(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Item | None],
        arguments: Mapping[str, onnx.AttributeProto],
        **changes: Any,
    ) -> list[Item | None]:
        if len(inputs) > len(function.input):
            raise FormatError(f"function {function.name} takes {len(function.input)} inputs, not {len(inputs)}")
        bound = dict(itertools.zip_longest(function.input, inputs))
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        inner = self.nested(self.builder, bound, opsets=opsets, arguments=arguments, **changes)
        inner._run_nodes(function.node)
        return [inner.items.get(name) for name in function.output]


def _converted(node: OnnxNode) -> Sequence[Item | None]:
    try:
        converted = CONVERTERS[node.kind](node)
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        # Schemas say nothing of the values of parameters, and operators outside the standard have no schema.
        raise FormatError(f"the attributes and constants of {node.kind} do not fit: {error}") from error
    return converted if isinstance(converted, Sequence) else [converted]


def _with_defaults(schema: Schema, attributes: Mapping[str, onnx.AttributeProto]) -> dict[str, onnx.AttributeProto]:
    declared = schema.attributes
    for name, attribute in attributes.items():
        if name not in declared:
            raise FormatError(f"{schema.name} of opset {schema.since_version} has no attribute '{name}'")
        if attribute.type != int(declared[name].type):
            raise FormatError(f"attribute '{name}' of {schema.name} must be of type {declared[name].type.name}")
    return {name: each.default_value for name, each in declared.items() if each.default_value.type} | {**attributes}


def _check_inputs(operator: str, schema: Schema | None, inputs: Sequence[Item | None]) -> None:
    for item in inputs:
        if isinstance(item, NarrowConstant) and operator not in _READERS_OF_NARROW_TYPES:
            raise UnsupportedError(f"{operator} with element type {item.type_name} is not supported")
    if schema is None:
        return
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise FormatError(f"{operator} cannot have {len(inputs)} inputs")
    formals = schema.inputs
    bound: dict[str, Tensor] = {}
    for formal, item in zip(formals + formals[-1:] * len(inputs), inputs, strict=False):
        if isinstance(item, Tensor) and formal.is_homogeneous:
            first = bound.setdefault(formal.type_str, item)
            if first.dtype is not item.dtype:
                raise FormatError(f"{operator} cannot combine {first.dtype.value} and {item.dtype.value}")


def _plain(attribute: onnx.AttributeProto) -> Any:
    if not attribute.type:
        raise FormatError(f"attribute '{attribute.name}' has no type")
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [each.decode(errors="replace") for each in value]
    return value.decode(errors="replace") if attribute.type == attribute.STRING else value
