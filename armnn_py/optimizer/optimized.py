"""The optimizer's result: a rewritten network and the stages that run it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from armnn_py.backends import Backend, Group, Subgraph
from armnn_py.backends.interface import Level
from armnn_py.backends.memory import SharedArrays
from armnn_py.errors import ArgumentError, GraphError
from armnn_py.forking import cached_property, delays_forks
from armnn_py.graph import Constant, INetwork, Layer, Origin, Shape, State, joined_name
from armnn_py.graph.layer import name_parts
from armnn_py.graph.limits import exhaustion_as_error
from armnn_py.graph.network import checked_network
from armnn_py.layers import Quantize
from armnn_py.layers.control import reshaped
from armnn_py.optimizer.assignment import assign
from armnn_py.optimizer.borders import Border, Copy, plan_borders
from armnn_py.optimizer.control_flow import counted_loops, specialize_control_flow
from armnn_py.optimizer.footprint import check_memory
from armnn_py.optimizer.options import BackendChoice, OptimizerOptions, open_backends
from armnn_py.optimizer.partitioning import partition, producers_first, subgraph_of
from armnn_py.optimizer.passes import run_passes
from armnn_py.optimizer.pins import Pins


@dataclass(frozen=True)
class PlacementRow:
    """Where a layer, or a fused group of layers, runs."""

    name: str
    backend: str
    declined: Mapping[str, str]
    """Why each backend that was preferred did not take it."""
    kind: str
    origins: tuple[Origin, ...]
    parts: tuple[str, ...]
    """The names that `name` joins."""


@dataclass(frozen=True, eq=False)
class Stage:
    backend: Backend[Any]
    subgraph: Subgraph[Any]

    @cached_property
    def groups(self) -> list[Group]:
        """The layers that run fused."""
        return producers_first(self.backend.groups(self.subgraph))


@dataclass(frozen=True, eq=False)
class ControlStage:
    """An If or a While. No backend computes it: the runtime runs its children, which are placed like any network."""

    subgraph: Subgraph[None]
    children: tuple[OptimizedNetwork, ...]

    @property
    def layer(self) -> Layer[Any]:
        return self.subgraph.layers[0]


class OptimizedNetwork:
    """A rewritten copy of a network in which every computing layer has a backend."""

    def __init__(
        self,
        source: INetwork,
        network: INetwork,
        options: OptimizerOptions,
        backends: BackendChoice,
        pins: Pins,
        constants: SharedArrays | None,
    ) -> None:
        """Rewrites `network`, a copy of `source`, in place.

        What the passes derive is kept once among those that share `constants`.
        """
        run_passes(network, options.disabled_passes, options.float16)
        if constants is not None:
            for layer in network.layers_of(Constant):
                if (known := constants.shared(layer.descriptor.stored)) is not layer.descriptor.stored:
                    layer.descriptor = replace(layer.descriptor, stored=known)
        self._source = source
        self.network = network
        self._backends = backends
        self.buffer_handles = options.buffer_handles
        layers = [layer for layer in network.topological_order() if layer.descriptor.computes]
        check_memory(network, layers)
        self._assignments = assign(
            ((layer, pins.refusals(layer)) for layer in layers if not layer.descriptor.children), backends
        )
        self._children = {
            layer: tuple(
                OptimizedNetwork(child, child.copy(), replace(options, buffer_handles=False), backends, pins, constants)
                for child in layer.descriptor.children
            )
            for layer in layers
            if layer.descriptor.children
        }
        self.stages = self._stages_of(layers)

    @property
    def placement(self) -> list[PlacementRow]:
        """One row for each step that computes, in the order in which they run. If and While show their children's."""
        return [row for stage in self.stages for row in self._rows(stage)]

    @property
    def uses_devices(self) -> bool:
        """Whether a stage runs in a backend's own memory."""
        return any(isinstance(stage, Stage) and stage.backend.owns_memory for stage in self.stages)

    @property
    def borders(self) -> list[Border]:
        """For each stage, what is copied around it and what stays on its device."""
        stages = [(stage.backend if isinstance(stage, Stage) else None, stage.subgraph) for stage in self.stages]
        return plan_borders(self.network, stages, self.buffer_handles)

    @property
    def copies(self) -> list[Copy]:
        """The tensors that a run moves between memories, in order. If and While show their children's."""
        copies: list[Copy] = []
        for stage, border in zip(self.stages, self.borders, strict=True):
            children = stage.children if isinstance(stage, ControlStage) else ()
            copies += [*border.before, *(copy for child in children for copy in child.copies), *border.after]
        return copies

    def _rows(self, stage: Stage | ControlStage) -> list[PlacementRow]:
        if isinstance(stage, ControlStage):
            return [row for child in stage.children for row in child.placement]
        return [
            PlacementRow(
                name=joined_name(group),
                backend=stage.backend.id,
                declined={key: why for layer in group for key, why in self._assignments[layer].declined.items()},
                kind="+".join(layer.kind for layer in group),
                origins=tuple(dict.fromkeys(origin for layer in group for origin in layer.origins)),
                parts=name_parts(group),
            )
            for group in stage.groups
        ]

    def reassign(self, stage: Stage, reason: str) -> None:
        """Replaces a stage that failed to build by stages on the next backends."""
        layers = stage.subgraph.layers
        # Delegates can put one kind of backend into the choice twice, so its key need not be its id.
        failed = next(key for key, backend in self._backends.items() if backend is stage.backend)
        refusals = ((layer, {**self._assignments[layer].declined, failed: reason}) for layer in layers)
        self._assignments.update(assign(refusals, self._backends))
        at = self.stages.index(stage)
        self.stages[at : at + 1] = self._stages_of(layers)

    def _stages_of(self, layers: Sequence[Layer[Any]]) -> list[Stage | ControlStage]:
        assignments = self._assignments
        return [
            Stage(assignments[run[0]].backend, subgraph_of({layer: assignments[layer].plan for layer in run}))
            if run[0] in assignments
            else ControlStage(subgraph_of({run[0]: None}), self._children[run[0]])
            for run in partition(layers, lambda layer: assignments[layer].backend if layer in assignments else layer)
        ]

    @exhaustion_as_error("show the model")
    @delays_forks
    def show(self, level: str) -> str:
        """The text of one level: "graph", "optimized", "kernels", "schedule", "llvm", "asm" or "opencl"."""
        if level not in list(Level):
            raise ArgumentError(f"there is no level {level!r} to show; the levels are {', '.join(Level)}")
        if level == Level.GRAPH:
            return str(self._source)
        if level == Level.OPTIMIZED:
            return str(self)
        return "\n\n".join(self._shown_stages(Level(level), "stage ")) or f"{Level(level).comment} nothing is computed"

    def _shown_stages(self, level: Level, prefix: str) -> Iterator[str]:
        """Stage 2.1.0 is the first of the second child of stage 2."""
        for number, stage in enumerate(self.stages):
            title = f"{level.comment} {prefix}{number}"
            if isinstance(stage, ControlStage):
                yield f"{title}: {stage.layer.kind} {json.dumps(stage.layer.name)}"
                for position, child in enumerate(stage.children):
                    yield from child._shown_stages(level, f"{prefix}{number}.{position}.")
            elif (text := stage.backend.show_subgraph(stage.subgraph, level)) is not None:
                yield f"{title}: {stage.backend.id}\n{text}"
            else:
                names = " ".join(json.dumps(layer.name) for layer in stage.subgraph.layers)
                yield f"{title}: {stage.backend.id} has no {level} to show for {names}"

    def __str__(self) -> str:
        return "\n".join([str(self.network), *self._stage_lines()])

    def _stage_lines(self) -> Iterator[str]:
        for stage, border in zip(self.stages, self.borders, strict=True):
            yield from map(str, border.before)
            if isinstance(stage, ControlStage):
                yield f"{stage.layer.kind}: {stage.layer.name!r}"
                yield from (f"    {line}" for child in stage.children for line in child._stage_lines())
            else:
                yield f"{stage.backend.id}: {', '.join(repr(layer.name) for layer in stage.subgraph.layers)}"
            yield from map(str, border.after)


@delays_forks
def optimize(network: INetwork, backends: Sequence[str] | None = None, **options: Any) -> OptimizedNetwork:
    """Rewrites a copy of the network and places its layers. Unknown input extents count as 1.

    The options are those of `OptimizerOptions`.
    """
    chosen = OptimizerOptions.from_keywords(backends, options)
    network = with_input_shapes(network, chosen.shapes)
    return optimize_for(network, nominal_shapes(network), chosen, open_backends(chosen))


def with_input_shapes(network: INetwork, shapes: Mapping[str, Sequence[int | None]]) -> INetwork:
    """A checked copy of the network whose named inputs have other shapes."""
    network = checked_network(network).copy()
    inputs = {layer.name: layer.output for layer in network.inputs}
    if shapes and not all(layer.trusted for layer in network.layers if layer.descriptor.computes):
        # What was stated by hand is checked against the shapes that it was stated for.
        network.infer_shapes()
    for name, shape in shapes.items():
        if name not in inputs:
            raise ArgumentError(f"there is no input called {name!r}; the inputs are {list(inputs)}")
        try:
            inputs[name].info = inputs[name].info.with_shape(shape)
        except GraphError as error:
            raise ArgumentError(f"input {name!r}: {error}") from None
    network.infer_shapes()
    for layer in network.layers_of(Quantize):
        if layer.output.stated is None:
            raise GraphError(f"{layer} needs the type of its result: pass output=, or set its output's info")
    return network


def nominal_shapes(network: INetwork) -> list[tuple[int, ...] | None]:
    """The inputs' shapes, with 1 for each unknown extent."""
    shapes = (layer.output.info.shape for layer in network.inputs)
    return [None if shape is None else tuple(1 if extent is None else extent for extent in shape) for shape in shapes]


@exhaustion_as_error("optimize the model")
@delays_forks
def optimize_for(
    network: INetwork,
    shapes: Sequence[Shape],
    options: OptimizerOptions,
    backends: BackendChoice,
    state_shapes: Mapping[str, Shape] | None = None,
    constants: SharedArrays | None = None,
) -> OptimizedNetwork:
    """Optimizes a copy of the network for these shapes of its inputs, and of its state if that is not as at first."""
    pins = Pins.of(network, options)
    declared, network = network, reshaped(network, shapes)
    for state in network.layers_of(State):
        shape = (state_shapes or {}).get(state.descriptor.key, state.descriptor.initial.shape)
        state.output.info = state.output.info.with_shape(shape)
    if any(layer.descriptor.children for layer in network.layers):
        specialize_control_flow(network, options.disabled_passes, counted_loops(declared, options.disabled_passes))
    return OptimizedNetwork(declared, network, options, backends, pins, constants)
