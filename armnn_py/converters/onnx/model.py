"""Reads an .onnx file: its types, its stored tensors, and the order and operator schemas of its nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import TensorProto, numpy_helper

from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Array, DataType, TensorInfo
from armnn_py.graph.paging import PageFile

OLDEST_OPSET = 7
NEWEST_OPSET = 29

Opsets: TypeAlias = Mapping[str, int]
"""The version of each domain. The standard one is called ""."""

Schema: TypeAlias = Any
"""An `onnx.defs.OpSchema`, whose type stubs lack much of it."""

_DATA_TYPES = {
    "FLOAT": DataType.FLOAT32,
    "DOUBLE": DataType.FLOAT64,
    **{each.name: each for each in DataType if each is not DataType.INT4},
}


def type_name(code: int) -> str:
    if code not in TensorProto.DataType.values():
        raise FormatError(f"there is no element type {code}")
    return str(TensorProto.DataType.Name(code))


def data_type(code: int) -> DataType:
    if (name := type_name(code)) not in _DATA_TYPES:
        raise UnsupportedError(f"element type {name} is not supported")
    return _DATA_TYPES[name]


def type_code(dtype: DataType) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy)


def is_narrow(code: int) -> bool:
    """Whether this is a number type that networks lack, such as bfloat16 or uint4. Its constants are widened."""
    return type_name(code) not in (*_DATA_TYPES, "STRING", "UNDEFINED")


def declared_shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...] | None:
    """Symbolic dimensions are unknown, and so are the negative ones that some exporters write."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in tensor.shape.dim
    )


def input_type(value: onnx.ValueInfoProto) -> TensorInfo:
    kind = value.type.WhichOneof("value")
    if kind is None:
        raise FormatError("it has no type")
    if kind != "tensor_type":
        raise UnsupportedError(f"only tensors are supported, not a {kind.removesuffix('_type')}")
    tensor = value.type.tensor_type
    names = [_dimension_name(dim.dim_param) for dim in tensor.shape.dim]
    return TensorInfo(declared_shape(value), data_type(tensor.elem_type), names=names, names_are_hints=True)


def _dimension_name(written: str | bytes) -> str | None:
    """Some exporters write "?" or "-1" for every dimension that has no name. Damaged text arrives as bytes."""
    return written if isinstance(written, str) and written != "None" and any(map(str.isalpha, written)) else None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def operator_name(node: onnx.NodeProto) -> str:
    """The key in the table of converters: "Conv", or "com.microsoft.QGemm" outside the standard domain."""
    return f"{node.domain}.{node.op_type}" if _domain(node.domain) else str(node.op_type)


@cache
def schema_of(name: str, opset: int) -> Schema | None:
    """The definition of a standard operator that holds in that opset."""
    if not (name.isascii() and 0 < opset < 2**31):
        return None
    try:
        return onnx.defs.get_schema(name, opset)
    except onnx.defs.SchemaError:
        return None


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def reads(node: onnx.NodeProto) -> list[str]:
    """The names that a node reads, itself or from within its subgraphs."""
    return [*filter(None, node.input), *(name for graph in subgraphs(node) for name in captured_names(graph))]


def captured_names(graph: onnx.GraphProto) -> list[str]:
    """The names that a subgraph takes from the graphs around it."""
    own = {value.name for value in graph.input} | stored_tensors(graph).keys()
    own.update(name for node in graph.node for name in node.output)
    used = [*(name for node in graph.node for name in reads(node)), *(value.name for value in graph.output)]
    return [name for name in dict.fromkeys(used) if name not in own]


def stored_tensors(graph: onnx.GraphProto) -> dict[str, TensorProto | onnx.SparseTensorProto]:
    dense = {tensor.name: tensor for tensor in graph.initializer}
    return dense | {tensor.values.name: tensor for tensor in graph.sparse_initializer}


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[tuple[int, onnx.NodeProto]]:
    """Nodes with their indices, producers first. Graph editors break that order, and ONNX Runtime forgives them."""
    writer = {name: index for index, node in enumerate(nodes) for name in node.output}
    edges = [(writer[name], index) for index, node in enumerate(nodes) for name in reads(node) if name in writer]
    if all(producer < consumer for producer, consumer in edges):
        return list(enumerate(nodes))
    import networkx

    graph = networkx.DiGraph(edges)
    graph.add_nodes_from(range(len(nodes)))
    try:
        return [(index, nodes[index]) for index in networkx.lexicographical_topological_sort(graph)]
    except networkx.NetworkXUnfeasible:
        cycle = [nodes[index] for index, *_ in networkx.find_cycle(graph)]
        names = " -> ".join(repr(node.name or node.op_type) for node in [*cycle, cycle[0]])
        raise FormatError(f"the graph has a cycle: {names}") from None


class Model:
    """A parsed file. Its large tensors are paged out as they are read."""

    def __init__(self, content: bytes, path: Path | None) -> None:
        try:
            proto = onnx.ModelProto.FromString(content)
        except DecodeError:
            raise FormatError("the ONNX model is damaged or cut short") from None
        self.graph, self.ir_version = proto.graph, proto.ir_version
        self.opsets = opsets_of(proto.opset_import)
        self.functions = {(each.domain, each.name, each.overload): each for each in proto.functions}
        if not self.graph.output or not self.opsets:
            raise FormatError("the ONNX model has no outputs or no opset; it may be cut short")
        known = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
        if (opset := self.opsets.get("", known)) > known:
            advice = "; a newer onnx package knows more" if known < NEWEST_OPSET else ""
            raise UnsupportedError(f"the model uses opset {opset}, and the newest supported is {known}{advice}")
        self._path, self._pages = path, PageFile()
        self._external_arrays: dict[bytes, Array] = {}
        """The network may be made again, for other inputs, when the files have changed."""

    def function_for(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self.functions.get((node.domain, node.op_type, node.overload))

    def array(self, tensor: TensorProto | onnx.SparseTensorProto) -> Array:
        """The values of a stored tensor. Those of a narrow type come in the next type that holds them all."""
        try:
            return self._stored(tensor) if isinstance(tensor, TensorProto) else self._sparse(tensor)
        except (IndexError, MemoryError, OverflowError, TypeError, ValueError) as error:
            raise FormatError(f"the stored values do not fit the shape {list(tensor.dims)}: {error}") from None

    def _stored(self, tensor: TensorProto) -> Array:
        if tensor.data_location != TensorProto.EXTERNAL:
            return self._pages.kept(self._dense(tensor))
        if (key := tensor.SerializeToString()) not in self._external_arrays:
            self._external_arrays[key] = self._pages.kept(self._dense(tensor))
        return self._external_arrays[key]

    def _dense(self, tensor: TensorProto) -> Array:
        narrow = is_narrow(tensor.data_type)
        if not narrow:
            data_type(tensor.data_type)
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=self._external(tensor))
        array = numpy_helper.to_array(tensor)
        if array.shape != tuple(tensor.dims):
            raise ValueError("an extent is negative")
        name = type_name(tensor.data_type)
        return array.astype({"U": "uint8", "I": "int8"}.get(name[0], "float32")) if narrow else array

    def _sparse(self, tensor: onnx.SparseTensorProto) -> Array:
        values, indices = self._stored(tensor.values), self._stored(tensor.indices)
        dense = np.zeros(tensor.dims, values.dtype)
        # The indices are either positions in the flat tensor, or rows of coordinates.
        (dense.reshape(-1) if indices.ndim == 1 else dense)[tuple(np.atleast_2d(indices.T))] = values
        return dense

    def _external(self, tensor: TensorProto) -> bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset", 0))
        if self._path is None:
            raise FormatError(f"its values are in the file {location!r}; load the model from its path, not from bytes")
        try:
            path = (self._path.parent / location).resolve()
            # In the Hugging Face cache, the model and its data are both links into one other folder.
            if not any(map(path.is_relative_to, (self._path.parent.resolve(), self._path.resolve().parent))):
                raise FormatError(f"external data file {location!r} is, or links to, a file outside the model's folder")
            if not path.is_file():
                raise FormatError(f"external data file {location!r} is missing from the model's folder")
            size = path.stat().st_size
            length = int(entries.get("length", max(size - offset, 0)))
            if min(offset, length) < 0 or offset + length > size:
                raise FormatError(
                    f"external data file {location!r} is too short: it has {size} bytes, not {length} from {offset}"
                )
            with path.open("rb") as file:
                file.seek(offset)
                return bytes(file.read(length))
        except (OSError, RuntimeError, ValueError) as error:
            raise FormatError(f"cannot read external data file {location!r}: {error}") from None
