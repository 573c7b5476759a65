"""Gives each layer to the first backend that takes it, and keeps the reasons of those that did not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from armnn_py.backends import Backend, Refusal
from armnn_py.errors import UnsupportedError
from armnn_py.graph import Layer
from armnn_py.optimizer.options import BackendChoice


@dataclass(frozen=True)
class Assignment:
    backend: Backend[Any]
    plan: object
    declined: dict[str, str]
    """The reason of each backend that was preferred."""


def offer(layer: Layer[Any], backends: BackendChoice, declined: dict[str, str]) -> Assignment | dict[str, str]:
    """Offers the layer to each backend that has not `declined` yet. If none takes it, returns all the reasons."""
    declined = dict(declined)
    for backend_id, backend in backends.items():
        if backend_id in declined:
            continue
        if isinstance(backend, str):
            declined[backend_id] = backend
        elif isinstance(plan := backend.plan(layer), Refusal):
            declined[backend_id] = plan.reason
        else:
            return Assignment(backend, plan, declined)
    return declined


def assign(
    layers: Iterable[tuple[Layer[Any], dict[str, str]]], backends: BackendChoice
) -> dict[Layer[Any], Assignment]:
    """Assigns layers, each given with the refusals known so far. One error lists all that no backend takes."""
    offers = {layer: offer(layer, backends, declined) for layer, declined in layers}
    homeless = [
        f"  {layer}: " + "; ".join(f"{backend_id}: {reason}" for backend_id, reason in reasons.items())
        for layer, reasons in offers.items()
        if isinstance(reasons, dict)
    ]
    if homeless:
        raise UnsupportedError("\n".join([f"no chosen backend runs {len(homeless)} of the layers:", *homeless]))
    return {layer: outcome for layer, outcome in offers.items() if isinstance(outcome, Assignment)}
