"""Finds backends by id: the built-in ones, those registered by a call, and those that installed packages declare."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

from armnn_py.backends.interface import INTERFACE_VERSION, Backend, Device, Settings
from armnn_py.errors import ArgumentError, BackendError, Error, contained
from armnn_py.forking import delays_forks

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

Kind = TypeVar("Kind", bound=type[Backend[Any]])

# By name, so that a backend's dependencies load only if it is asked for.
_BUILT_IN = {
    "CpuAcc": "armnn_py.backends.cpu_acc:CpuAcc",
    "CpuRef": "armnn_py.backends.cpu_ref:CpuRef",
    "GpuAcc": "armnn_py.backends.gpu_acc:GpuAcc",
}
_registered: dict[str, type[Backend[Any]]] = {}


def register_backend(kind: Kind) -> Kind:
    """Makes a `Backend` subclass available under its id, in place of any plug-in of that id. Usable as a decorator."""
    _check(kind)
    if kind.id in _BUILT_IN:
        raise BackendError(f"{kind.id} is the id of a built-in backend")
    _registered[kind.id] = kind
    return kind


def unregister_backend(backend_id: str) -> None:
    """Undoes `register_backend`. Models that were compiled for the backend keep it."""
    if _registered.pop(backend_id, None) is None:
        raise ArgumentError(f"no backend was registered as {backend_id!r}")


@delays_forks
def create_backend(backend_id: str, settings: Settings, options: Mapping[str, Any]) -> Backend[Any]:
    """Raises `BackendError` if there is no such backend or it cannot start here."""
    kind = _find(backend_id)
    if not isinstance(options, Mapping):
        raise ArgumentError(f"the options of {backend_id} must be a dictionary, not {options!r}")
    if unknown := set(options) - set(kind.option_names):
        raise ArgumentError(
            f"{backend_id} has no option {sorted(map(str, unknown))}; it has {sorted(kind.option_names)}"
        )
    if backend_id not in _BUILT_IN:
        from armnn_py.backends.guard import guarded

        kind = guarded(kind)
    with contained("it failed to start", BackendError):
        return kind(settings, options)


@dataclass(frozen=True)
class BackendStatus:
    """What a backend can do on this machine, with its default options."""

    id: str
    source: str
    """Where it comes from."""
    unavailable: str | None = None
    """Why it cannot be used."""
    devices: Sequence[Device] = ()
    option_names: Sequence[str] = ()

    @property
    def is_accelerator(self) -> bool:
        return bool(self.devices) and self.devices[0].is_accelerator


@delays_forks
def list_backends() -> list[BackendStatus]:
    """Tries to start every known backend."""
    return [_status(backend_id, source) for backend_id, source in _sources().items()]


def _status(backend_id: str, source: str) -> BackendStatus:
    try:
        backend = create_backend(backend_id, Settings(), {})
        with contained("it failed to list its devices", BackendError):
            return BackendStatus(backend_id, source, None, tuple(backend.devices), sorted(backend.option_names))
    except Error as error:
        return BackendStatus(backend_id, source, str(error))


def _sources() -> dict[str, str]:
    sources = dict.fromkeys(_BUILT_IN, "built in") | {key: kind.__module__ for key, kind in _registered.items()}
    for point in _entry_points():
        sources.setdefault(point.name, f"{point.dist.name} {point.dist.version}" if point.dist else point.value)
    return sources


def _entry_points() -> EntryPoints:
    # Importing this and scanning the installed packages take longer than compiling a small model.
    from importlib.metadata import entry_points

    return entry_points(group="armnn_py.backends")


def _find(backend_id: str) -> type[Backend[Any]]:
    if backend_id in _BUILT_IN:
        return cast(type[Backend[Any]], pkgutil.resolve_name(_BUILT_IN[backend_id]))
    if backend_id in _registered:
        return _registered[backend_id]
    points = {point.value: point for point in _entry_points() if point.name == backend_id}
    if not points:
        raise BackendError(f"no backend has this id (there are {', '.join(_sources())})")
    if len(points) > 1:
        raise BackendError(f"several installed packages claim this id: {' and '.join(sorted(points))}")
    target, point = points.popitem()
    with contained(f"{target} failed to load", BackendError):
        kind: type[Backend[Any]] = point.load()
    _check(kind)
    if kind.id != backend_id:
        raise BackendError(f"{target} has the id {kind.id!r}, which is not the name of its entry point")
    return kind


def _check(kind: object) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise BackendError(f"{kind!r} is not a subclass of Backend")
    if not isinstance(getattr(kind, "id", None), str):
        raise BackendError(f"{kind.__name__} has no `id`")
    if (version := getattr(kind, "interface_version", None)) != INTERFACE_VERSION:
        stated = "states no `interface_version`" if version is None else f"was written for interface {version!r}"
        raise BackendError(f"{kind.id} {stated}; this armnn-py has interface {INTERFACE_VERSION}")
    if kind.__abstractmethods__:
        raise BackendError(f"{kind.id} does not define {' or '.join(sorted(kind.__abstractmethods__))}")
