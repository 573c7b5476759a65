"""The definitions that the ONNX standard gives for its composite operators, such as Attention, in simpler ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx

from armnn_py.building import Tensor
from armnn_py.converters.onnx.model import schema_of, type_code
from armnn_py.converters.onnx.scope import Item
from armnn_py.errors import UnsupportedError


def standard_function(
    node: onnx.NodeProto, opset: int, attributes: Mapping[str, onnx.AttributeProto], inputs: Sequence[Item | None]
) -> onnx.FunctionProto:
    """The body of a node that has no converter of its own. It may depend on the attributes and the input types."""
    schema = schema_of(node.op_type, opset)
    body = b""
    if schema is not None and schema.has_function:
        body = schema.get_function_with_opset_version(_fitting(schema.function_opset_versions, opset))
    elif schema is not None and schema.has_context_dependent_function:
        call = onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        for position, item in enumerate(inputs):
            call.input[position] = "" if item is None else node.input[position]
        try:
            body = schema.get_context_dependent_function_with_opset_version(
                _fitting(schema.context_dependent_function_opset_versions, opset),
                call.SerializeToString(),
                [_type(item).SerializeToString() for item in inputs],
            )
        except (RuntimeError, ValueError, onnx.shape_inference.InferenceError) as error:
            raise UnsupportedError(f"{node.op_type} has no definition for these inputs: {error}") from None
    if not body:
        raise UnsupportedError(f"{node.op_type} is not supported with these inputs and attributes")
    function = onnx.FunctionProto()
    function.ParseFromString(body)
    return function


def _fitting(versions: Sequence[int], opset: int) -> int:
    """A body may be written in a later opset than the operator that it defines."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _type(item: Item | None) -> onnx.TypeProto:
    """Extents are left out, so that the body serves whatever shapes the network is compiled for."""
    if not isinstance(item, Tensor):
        return onnx.TypeProto()
    rank = item.info.rank
    return onnx.helper.make_tensor_type_proto(type_code(item.dtype), None if rank is None else [None] * rank)
