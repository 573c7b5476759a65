"""The system's runtime: an installed LiteRT."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from armnn_py.forking import delays_forks
from armnn_py.lite.delegates import NnApiDelegate
from armnn_py.lite.errors import ArgumentError, UnsupportedError
from armnn_py.lite.options import Options, TfLiteRuntime


@delays_forks
def system_runtime(options: Options) -> Any | None:
    """LiteRT's interpreter module, if that is the runtime to use."""
    if options.runtime is TfLiteRuntime.FROM_APPLICATION_ONLY:
        return None
    if not all(isinstance(delegate, NnApiDelegate) for delegate in options.delegates):
        raise ArgumentError(
            f"with {options.runtime.name}, a delegate other than NNAPI's must come from add_delegate_factory"
        )
    if options.cancellable or options.telemetry_profiler is not None:
        obstacle = "LiteRT's Python interface has neither cancellation nor telemetry"
    else:
        try:
            return import_module("ai_edge_litert.interpreter")
        except ImportError as error:
            obstacle = f"LiteRT cannot be imported ({error}); pip install ai-edge-litert"
    if options.runtime is TfLiteRuntime.FROM_SYSTEM_ONLY:
        raise UnsupportedError(f"the system's runtime was required, but {obstacle}")
    return None
