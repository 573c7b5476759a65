"""A network whose shapes only a call can tell, and how it is optimized for all the calls that are like that one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from armnn_py.backends.cpu_ref import CpuRef, can_evaluate
from armnn_py.backends.memory import SharedArrays
from armnn_py.errors import ArgumentError, ExecutionError, GraphError
from armnn_py.forking import cached_property, delays_forks
from armnn_py.graph import INetwork, OutputSlot, Shape, State, is_a
from armnn_py.graph.limits import exhaustion_as_error
from armnn_py.graph.network import all_layers, checked_network
from armnn_py.graph.tensor import format_name
from armnn_py.layers import Quantize
from armnn_py.layers.control import argument_slots
from armnn_py.optimizer.control_flow import counted_loops, specialize_control_flow
from armnn_py.optimizer.optimized import OptimizedNetwork
from armnn_py.optimizer.options import BackendChoice, OptimizerOptions, open_backends
from armnn_py.optimizer.passes.dead_layers import remove_dead_layers
from armnn_py.optimizer.pins import Pins
from armnn_py.optimizer.signature import Shapes, Signature


class OpenNetwork:
    def __init__(
        self,
        network: INetwork,
        options: OptimizerOptions,
        backends: BackendChoice,
        constants: SharedArrays | None = None,
    ) -> None:
        self._network, self._options, self._backends, self._constants = network, options, backends, constants
        self._pins = Pins.of(network, options)

    def check_placeable(self) -> None:
        """Reports the layers that no backend takes. An extent of 1 need not fit; then only a call can tell."""
        is_restricted = self._options.pin or self._options.exclude or CpuRef.id not in self._backends
        layers = (each for each in all_layers(self._network) if each.descriptor.computes)
        if is_restricted or not all(can_evaluate(each) or each.descriptor.children for each in layers):
            with suppress(GraphError, ExecutionError):
                self.optimized_as(nominal_shapes(self._network))

    def signature_for(self, shapes: Shapes) -> Signature:
        """A symbol for each open extent of the inputs and states, if all backends take symbols.

        A batch of 1 stays a number. It is by far the most common, and its code is better for knowing.
        """
        signature = Signature(shapes)
        if not all(isinstance(backend, str) or backend.takes_symbols for backend in self._backends.values()):
            return signature
        arguments = enumerate(zip(argument_slots(self._network), shapes, strict=True))
        places = [(at, *each) for at, (slot, shape) in arguments for each in _open_axes(slot, shape, f"input{at}")]
        ones = {name for tensor, axis, name in places if (axis, shapes[tensor][axis]) == (0, 1)}
        for tensor, axis, name in places:
            if name not in ones or shapes[tensor][axis] != 1:
                signature.open(tensor, axis, name)
        return signature

    @exhaustion_as_error("optimize the model")
    @delays_forks
    def optimized_for(self, signature: Signature) -> tuple[Signature, OptimizedNetwork]:
        """Starts again for as long as the layers turn out to tie symbols together, so that equal extents look equal."""
        while True:
            network = self._fitted(signature.shapes, sweep=bool(signature.readings))
            if (solved := signature.solved()) is None:
                optimized = self._optimized(network)
                if (solved := signature.solved()) is None:
                    return signature, optimized
            signature = solved

    @exhaustion_as_error("optimize the model")
    @delays_forks
    def optimized_as(self, shapes: Sequence[Shape]) -> OptimizedNetwork:
        """For these shapes of the inputs, which may be unknown, and with the state as it is at first."""
        states = argument_slots(self._network)[len(shapes) :]
        return self._optimized(self._fitted([*shapes, *(slot.layer.descriptor.initial.shape for slot in states)]))

    def _fitted(self, shapes: Sequence[Shape], sweep: bool = False) -> INetwork:
        network, disabled = self._network.copy(), self._options.disabled_passes
        for slot, shape in zip(argument_slots(network), shapes, strict=True):
            slot.info = slot.info.with_shape(shape)
        if sweep and remove_dead_layers.__name__ not in disabled:
            remove_dead_layers(network)
        if sweep or any(layer.descriptor.children for layer in network.layers):
            specialize_control_flow(network, disabled, self._counted_loops)
        return network

    @cached_property
    def _counted_loops(self) -> set[str]:
        return counted_loops(self._network, self._options.disabled_passes)

    def _optimized(self, network: INetwork) -> OptimizedNetwork:
        return OptimizedNetwork(self._network, network, self._options, self._backends, self._pins, self._constants)


def _open_axes(slot: OutputSlot, shape: Sequence[int], default: str) -> Iterator[tuple[int, str]]:
    """Each with a name for its symbol. A state of unknown rank is taken to keep the extents that it has kept so far."""
    expected, names = slot.info.shape, dict(enumerate(slot.info.names))
    if expected is None and is_a(slot.layer, State):
        expected = slot.layer.descriptor.initial.shape
    stem = slot.layer.name if format_name(slot.layer.name) == slot.layer.name else default
    for axis, extent in enumerate(shape):
        if expected is None or len(expected) != len(shape) or expected[axis] != extent:
            yield axis, format_name(names.get(axis) or f"{stem}_{axis}")


@delays_forks
def optimize(network: INetwork, backends: Sequence[str] | None = None, **options: Any) -> OptimizedNetwork:
    """Rewrites a copy of the network and places its layers. Unknown input extents count as 1.

    The options are those of `OptimizerOptions`.
    """
    chosen = OptimizerOptions.from_keywords(backends, options)
    network = with_input_shapes(network, chosen.shapes)
    return OpenNetwork(network, chosen, open_backends(chosen)).optimized_as(nominal_shapes(network))


def with_input_shapes(network: INetwork, shapes: Mapping[str, Sequence[int | str | None]]) -> INetwork:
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
