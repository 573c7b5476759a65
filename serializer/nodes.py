"""A network in Arm NN's own terms, between the file's tables and our layers."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from armnn_py.errors import GraphError
from armnn_py.graph import Constant, TensorInfo
from armnn_py.serializer.schema import Record


@dataclass(frozen=True)
class Link:
    """An output slot, as an input slot sees it."""

    node: ArmnnLayer
    slot: int = 0
    seen_as: TensorInfo | None = None
    """The consumer's own view of the same elements."""


@dataclass(eq=False)
class ArmnnLayer:
    """One Arm NN layer. Its kind and the fields of its descriptor are named as in the schema."""

    kind: str
    name: str
    descriptor: Record = field(default_factory=dict)
    inputs: list[Link] = field(default_factory=list)
    outputs: list[TensorInfo | None] = field(default_factory=list)
    constants: dict[str, Constant] = field(default_factory=dict)
    """The tensors that the layer holds itself."""
    binding_id: int = 0
    old_depthwise_layout: bool = False
    """Whether the weights are [M, I, H, W]."""

    def __str__(self) -> str:
        return f"{self.kind} layer '{self.name}'"


def producers_first(nodes: Iterable[ArmnnLayer]) -> list[ArmnnLayer]:
    """The nodes in their own order if that lists producers first, and otherwise in one that does."""
    position = {node: index for index, node in enumerate(nodes)}
    producers = {node: [link.node for link in node.inputs] for node in position}
    if all(position[producer] < position[node] for node in position for producer in producers[node]):
        return list(position)
    try:
        return list(graphlib.TopologicalSorter(producers).static_order())
    except graphlib.CycleError as error:
        raise GraphError(f"{error.args[1][0]} is part of a cycle") from None
