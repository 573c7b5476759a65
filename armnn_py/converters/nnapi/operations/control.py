"""Operations that run referenced subgraphs."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.nnapi.node import MANY, NnapiOperation, converts
from armnn_py.errors import FormatError


@converts("IF", inputs=range(3, MANY))
def if_(node: NnapiOperation) -> Sequence[Tensor]:
    return node.builder.layer(layers.If(node.subgraph(1), node.subgraph(2)), node.input(0), *node.optionals(3))


@converts("WHILE", inputs=range(3, MANY))
def while_(node: NnapiOperation) -> Sequence[Tensor]:
    """The body updates only the first of the values, and the operation returns only the first of those."""
    body = node.subgraph(1).copy()
    if len(node.results) > len(body.outputs):
        raise FormatError(f"it has {len(node.results)} outputs, but its body only {len(body.outputs)}")
    for unchanged in body.inputs[len(body.outputs) :]:
        body.add_output(unchanged)
    return node.builder.layer(layers.While(node.subgraph(0), body), *node.optionals(2))[: len(node.results)]
