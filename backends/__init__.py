"""The backend interface, and the backends that come with the package."""

from armnn_py.backends.interface import (
    INTERFACE_VERSION,
    Backend,
    BufferHandle,
    Device,
    Group,
    Observer,
    Refusal,
    RunControl,
    Settings,
    Subgraph,
    Value,
    Workload,
)
from armnn_py.backends.registry import (
    BackendStatus,
    create_backend,
    list_backends,
    register_backend,
    unregister_backend,
)
from armnn_py.graph.symbols import Formulas

__all__ = [
    "INTERFACE_VERSION",
    "Backend",
    "BackendStatus",
    "BufferHandle",
    "Device",
    "Formulas",
    "Group",
    "Observer",
    "Refusal",
    "RunControl",
    "Settings",
    "Subgraph",
    "Value",
    "Workload",
    "create_backend",
    "list_backends",
    "register_backend",
    "unregister_backend",
]
