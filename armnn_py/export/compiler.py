"""From a network to the image that is exported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from armnn_py.backends import Refusal, Subgraph
from armnn_py.backends.cpu_acc.image import Image
from armnn_py.backends.cpu_acc.jit import ALIGNMENT
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering import Machine, Program, lower
from armnn_py.backends.memory import plan_memory
from armnn_py.errors import ArgumentError, UnsupportedError
from armnn_py.export.interface import Interface
from armnn_py.graph import INetwork, Layer, format_shape
from armnn_py.optimizer import optimize
from armnn_py.optimizer.open_network import with_input_shapes

ARENA_ALLOWANCE = 1.2
"""The arena's budget, over the largest set of tensors alive at once."""
_GROWTH = 1.08


def optimized(network: INetwork, shapes: Mapping[str, Sequence[int | str | None]]) -> INetwork:
    """A rewritten copy with fixed input shapes. Converters leave most models' batch open, so that alone becomes 1."""
    for layer in with_input_shapes(network, shapes).inputs:
        if (shape := layer.output.info.shape) is None or None in shape[1:]:
            raise ArgumentError(
                f"input {layer.name!r} has shape {format_shape(shape)}, and exported code needs all of it:"
                " give it with --shape, or with shapes= in Python"
            )
    # The passes are the same for every backend, and CpuRef takes a layer without lowering it.
    return optimize(network, ["CpuRef"], shapes=shapes).network


def live_bytes(network: INetwork, interface: Interface) -> int:
    """The size of the largest set of tensors alive at once, inputs and outputs among them."""
    steps = [
        [port.slot for port in interface.inputs],
        *([*filter(None, layer.sources), *layer.outputs] for layer in _computing(network)),
        [port.slot for port in interface.outputs],
    ]
    sizes = {slot: slot.info.nbytes for step in steps for slot in step if slot.value is None}
    return max(plan_memory(steps, sizes, alignment=1).live_bytes)


def image_of(network: INetwork, interface: Interface, target: Target, exact: bool, compact: bool) -> Image:
    """If `compact`, the fastest image that keeps to the arena's budget, or else the smallest. If not, CpuAcc's."""
    usual = Image(_program(network, interface, target.machine(exact)), target)
    budget = int(ARENA_ALLOWANCE * live_bytes(network, interface))
    if not compact or usual.arena_size <= budget or not usual.nests:
        return usual
    return fitted(_streamable(network, interface, replace(target, by_lines=True), exact), budget)


def fitted(images: Iterable[Image], budget: int) -> Image:
    """The first of the images that some schedule fits to the budget. If none, the smallest within reach."""
    tried = []
    for image in images:
        tried.append(image.within(budget))
        if tried[-1].arena_size <= budget:
            return tried[-1]
    # The budget is out of reach, so it grows until something fits.
    found = list(tried)
    while (smallest := min(each.arena_size for each in found)) > (budget := int(budget * _GROWTH) + ALIGNMENT):
        found += [image.within(budget) for image in tried]
    return next(image for image in found if image.arena_size <= smallest * _GROWTH)


def _streamable(network: INetwork, interface: Interface, target: Target, exact: bool) -> Iterator[Image]:
    """Each gives up some more speed for smaller temporaries."""
    fastest, seen = target.machine(exact), []
    direct = replace(fastest, shortcuts=False)
    for machine in (fastest, direct, replace(direct, narrow_windows=True)):
        image = Image(_program(network, interface, machine), target)
        if (code := [nest.signature for nest in image.nests]) not in seen:
            seen.append(code)
            yield image


def _computing(network: INetwork) -> list[Layer[Any]]:
    return [layer for layer in network.topological_order() if layer.descriptor.computes]


def _program(network: INetwork, interface: Interface, machine: Machine) -> Program:
    plans = {layer: lower(layer, machine) for layer in _computing(network)}
    if refused := [f"  {layer}: {plan.reason}" for layer, plan in plans.items() if isinstance(plan, Refusal)]:
        raise UnsupportedError("\n".join([f"{len(refused)} of the layers cannot be exported:", *refused]))
    lowerings = {layer: plan for layer, plan in plans.items() if not isinstance(plan, Refusal)}
    computed = (port.slot for port in interface.outputs if port.slot.value is None)
    return Program.of(Subgraph(lowerings, tuple(port.slot for port in interface.inputs), tuple(computed)))
