"""What a call needs at the least, whichever backends run it, held against the limits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from armnn_py.graph import INetwork, Layer, OutputSlot
from armnn_py.graph.limits import check_limit
from armnn_py.graph.symbols import is_symbolic, maximum


class Demand(NamedTuple):
    limit: str
    amount: int
    subject: object


def checked_demands(network: INetwork, order: Sequence[Layer[Any]]) -> list[Demand]:
    """Refuses what exceeds a limit in the call at hand, and returns what has to be checked again for other calls."""
    varying: dict[tuple[str, int], Demand] = {}
    for demand in _demands(network, order):
        check_limit(*demand)
        if is_symbolic(demand.amount):
            varying.setdefault(demand[:2], demand)
    return list(varying.values())


def _demands(network: INetwork, order: Sequence[Layer[Any]]) -> Iterator[Demand]:
    """The constants count together with the tensors that are alive at each step."""
    held = network.constant_bytes + sum(_size(layer.output) for layer in network.inputs)
    unread = {}

    @cache
    def elements(shape: tuple[int, ...]) -> int:
        return math.prod(maximum(extent, 1) for extent in shape)

    for layer in order:
        results = [slot.info for slot in layer.outputs]
        # Inference has checked the others.
        for info in (info for info in results if info.is_known and not info.is_static):
            yield Demand("tensor_bytes", elements(info.shape) * info.dtype.numpy.itemsize, f"{layer}: a tensor")
        yield Demand("operations", layer.operations(layer.operands(), results), layer)
        unread.update({slot: slot.use_count for slot in layer.outputs})
        held += sum(map(_size, layer.outputs))
        yield Demand("memory_bytes", held, layer)
        for source in layer.sources:
            if source is not None and source in unread:
                unread[source] -= 1
                held -= 0 if unread[source] else _size(source)


def _size(slot: OutputSlot) -> int:
    """A tensor whose shape depends on the data is counted once that is known."""
    return slot.info.nbytes if slot.info.is_known else 0
