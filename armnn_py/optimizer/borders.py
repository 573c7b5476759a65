"""Which tensors stay in a backend's own memory between stages, and which are copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from armnn_py.backends import Backend, Subgraph
from armnn_py.graph import INetwork, OutputSlot, StateUpdate, TensorInfo
from armnn_py.layers.control import result_slots

HOST = "host"


@dataclass(frozen=True)
class Copy:
    """A tensor that moves between the host's memory and a backend's in each run."""

    name: str
    """That of the layer that produces it."""
    info: TensorInfo
    source: str
    destination: str

    def __str__(self) -> str:
        return f"copy {self.name!r} {self.info}: {self.source} -> {self.destination}"


@dataclass(frozen=True)
class Border:
    """The traffic around one stage."""

    before: tuple[Copy, ...]
    after: tuple[Copy, ...]
    kept: frozenset[int]
    """The positions of the stage's outputs that stay where they are, as buffer handles."""


def plan_borders(
    network: INetwork, stages: Sequence[tuple[Backend[Any] | None, Subgraph[Any]]], output_handles: bool
) -> list[Border]:
    """A result stays on its device if a later stage there reads it, or if the caller wants a handle of it."""
    memories = [backend.id if backend is not None and backend.owns_memory else HOST for backend, _ in stages]
    read_in = {(slot, memory) for memory, (_, graph) in zip(memories, stages, strict=True) for slot in graph.inputs}
    results = set(result_slots(network))
    handles, arrays = (results, set()) if output_handles else (set(), results)
    arrays |= {layer.inputs[0].producer for layer in network.layers_of(StateUpdate)}
    homes: dict[OutputSlot, str] = {}
    borders = []
    for memory, (_, graph) in zip(memories, stages, strict=True):
        before = [copy for slot in graph.inputs for copy in _route(slot, homes.get(slot, HOST), memory)]
        kept = [slot for slot in graph.outputs if memory != HOST and (slot in handles or (slot, memory) in read_in)]
        homes.update(dict.fromkeys(kept, memory))
        leaving = (slot for slot in graph.outputs if slot not in kept or slot in arrays)
        after = [copy for slot in leaving for copy in _route(slot, memory, HOST)]
        borders.append(Border(tuple(before), tuple(after), frozenset(map(graph.outputs.index, kept))))
    return borders


def _route(slot: OutputSlot, source: str, destination: str) -> list[Copy]:
    """Two devices share no memory, so a tensor goes from one to the other through the host's."""
    hops = [] if source == destination else [(source, HOST), (HOST, destination)]
    return [Copy(slot.layer.name, slot.info, start, end) for start, end in hops if start != end]
