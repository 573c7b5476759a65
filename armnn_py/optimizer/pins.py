"""The caller's say in where layers run: `pin` and `exclude`, which name layers."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from armnn_py.errors import ArgumentError
from armnn_py.graph import INetwork, Layer


@dataclass(frozen=True)
class Pins:
    """A name may be a shell pattern, and matches a fused layer if it matches one of its parts."""

    pinned: Mapping[str, str]
    excluded: Mapping[str, tuple[str, ...]]
    backends: Sequence[str]

    @classmethod
    def of(cls, pin: Mapping[str, str], exclude: Mapping[str, Collection[str]], backends: Sequence[str]) -> Pins:
        excluded = {
            backend: tuple(names) if isinstance(names, Collection) and not isinstance(names, str) else (names,)
            for backend, names in exclude.items()
        }
        pins = cls(pin, excluded, backends)
        if strangers := [backend for backend in (*pin.values(), *exclude) if backend not in backends]:
            raise ArgumentError(f"pin and exclude name {strangers}, which are not among the backends {list(backends)}")
        if others := [name for name in pins._names if not isinstance(name, str)]:
            raise ArgumentError(f"pin and exclude take the names of layers, not {others}")
        return pins

    @property
    def _names(self) -> list[str]:
        return [*self.pinned, *(name for names in self.excluded.values() for name in names)]

    def check(self, network: INetwork) -> None:
        """A mistyped name would otherwise go unnoticed."""
        for name in self._names:
            # A placement row's name joins those of the layers that were fused.
            parts = [name] if any(_is_called(layer, name) for layer in _layers(network)) else name.split("+")
            if not all(any(_is_called(layer, part) for layer in _layers(network)) for part in parts):
                from difflib import get_close_matches

                close = get_close_matches(name, [layer.name for layer in _layers(network)], n=1)
                advice = f"; did you mean {close[0]!r}?" if close else ""
                raise ArgumentError(f"there is no layer called {name!r} to pin or exclude{advice}")

    def refusals(self, layer: Layer[Any]) -> dict[str, str]:
        """By backend id, why the layer is not to be offered to it."""
        refusals = {
            backend: "excluded by name"
            for backend, names in self.excluded.items()
            if any(_matches(layer, name) for name in names)
        }
        homes = sorted({backend for name, backend in self.pinned.items() if _matches(layer, name)})
        if len(homes) > 1:
            advice = "; disabled_passes can keep its parts apart" if "+" in layer.name else ""
            raise ArgumentError(f"{layer} is pinned to both {' and '.join(homes)}{advice}")
        return refusals | {other: f"pinned to {home}" for home in homes for other in self.backends if other != home}


def _layers(network: INetwork) -> Iterator[Layer[Any]]:
    for layer in network.layers:
        # No backend runs an If or a While itself.
        if layer.descriptor.computes and not layer.descriptor.children:
            yield layer
        for child in layer.descriptor.children:
            yield from _layers(child)


def _matches(layer: Layer[Any], name: str) -> bool:
    return any(_is_called(layer, part) for part in (name, *name.split("+")))


def _is_called(layer: Layer[Any], pattern: str) -> bool:
    # Converters write brackets into names, so a name must also match as plain text.
    return any(name == pattern or fnmatchcase(name, pattern) for name in (layer.name, *layer.name.split("+")))
