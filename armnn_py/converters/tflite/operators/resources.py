"""Operators on variables, hash tables and sparse constants."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.converters.tflite.scope import Scope
from armnn_py.converters.tflite.subgraph import convert_subgraph
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import DataType
from armnn_py.runtime import compile


@converts("DENSIFY")
def densify(node: TfliteOperator) -> Tensor:
    # A sparse constant reads as its dense values, and keeps its encoding for a backend that can use it.
    return node.input(0)


@converts("VAR_HANDLE")
def var_handle(node: TfliteOperator) -> str:
    container, name = (node.options.get(field, "") for field in ("container", "shared_name"))
    return f"{container}:{name}" if container else name


@converts("READ_VARIABLE")
def read_variable(node: TfliteOperator) -> Tensor:
    if not node.operator.outputs:
        raise FormatError("it has no output")
    return node.builder.tensor(node.scope.read(node.handle(), node.subgraph.tensors[node.operator.outputs[0]]))


@converts("ASSIGN_VARIABLE")
def assign_variable(node: TfliteOperator) -> list[Tensor]:
    value = node.input(1).slot
    node.scope.write(node.handle(), node.subgraph.tensors[node.operator.inputs[1]], value)
    return []


@converts("CALL_ONCE")
def call_once(node: TfliteOperator) -> list[Tensor]:
    """The subgraph takes no inputs, so it runs now, and what it assigns becomes the variables' initial values."""
    resources, index = node.scope.resources, node.options["init_subgraph_index"]
    if index not in resources.initializers_run:
        resources.initializers_run.add(index)
        scope = Scope(resources)
        convert_subgraph(index, scope, [])
        for slot in scope.assigned.values():
            scope.network.add_output(slot)
        resources.initial.update(zip(scope.assigned, compile(scope.network, ["CpuRef"])(), strict=True))
    return []


@converts("HASHTABLE")
def hashtable(node: TfliteOperator) -> str:
    return f"table {node.options['table_id']}"


@converts("HASHTABLE_IMPORT")
def hashtable_import(node: TfliteOperator) -> list[Tensor]:
    keys, values = node.input(1).value, node.input(2).value
    if keys is None or values is None:
        raise UnsupportedError("a hash table can only be filled from constants")
    if keys.shape != values.shape:
        raise FormatError(f"{keys.size} keys do not match {values.size} values")
    # The first import counts, and in it the first of equal keys.
    ordered, positions = np.unique(keys, return_index=True)
    node.scope.resources.tables.setdefault(node.handle(), (ordered, values.ravel()[positions]))
    return []


@converts("HASHTABLE_SIZE")
def hashtable_size(node: TfliteOperator) -> Tensor:
    table = node.scope.resources.tables.get(node.handle())
    return node.builder.constant([0 if table is None else len(table[0])], DataType.INT64)


@converts("HASHTABLE_FIND")
def hashtable_find(node: TfliteOperator) -> Tensor:
    """A binary search, with one round of layers for each bit of a position in the table."""
    if node.handle() not in node.scope.resources.tables:
        raise FormatError("the hash table is read before it is filled")
    keys, values = map(node.builder.constant, node.scope.resources.tables[node.handle()])
    wanted, default = node.input(1), node.input(2).reshape(-1).take(0)
    if not keys.length:
        return default.broadcast_to(wanted.shape)
    position = node.builder.constant(0, DataType.INT32)
    add_within_table = layers.ElementwiseBinary(layers.BinaryOperation.ADD, clamp=(0, keys.length - 1))
    for bit in reversed(range((keys.length - 1).bit_length())):
        further = position.apply(add_within_table, 1 << bit)
        position = position.where(keys.take(further) > wanted, further)
    return values.take(position).where(keys.take(position).equals(wanted), default)
