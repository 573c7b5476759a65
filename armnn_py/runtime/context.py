"""The options of `compile`, and what outlives each compilation of a model."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

from armnn_py.backends import RunControl
from armnn_py.backends.memory import SharedArrays
from armnn_py.errors import ArgumentError
from armnn_py.forking import lock
from armnn_py.graph import Array
from armnn_py.optimizer import BackendChoice, OptimizerOptions
from armnn_py.runtime.telemetry import Telemetry, TelemetryProfiler


@dataclass(frozen=True, kw_only=True)
class CompileOptions(OptimizerOptions):
    """The keyword arguments of `compile`."""

    profiler: TelemetryProfiler | None = None
    kept_shapes: int = 16
    """How many compilations stay loaded. One serves all shapes, unless a backend or a layer needs numbers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.profiler, TelemetryProfiler | None):
            raise ArgumentError(f"the profiler must be a TelemetryProfiler, not {self.profiler!r}")
        if not isinstance(self.kept_shapes, int) or self.kept_shapes < 1:
            raise ArgumentError(f"kept_shapes must be a positive whole number, not {self.kept_shapes!r}")


class Context:
    """Backends, constants, state and the means to watch and stop runs. A source model's entry points share one."""

    def __init__(self, backends: BackendChoice, profiler: TelemetryProfiler | None) -> None:
        self.backends = backends
        self.constants = SharedArrays()
        self.telemetry = None if profiler is None else Telemetry(profiler)
        self.state: dict[str, Array] = {}
        self.turn = lock()
        """Held while the state is in use."""
        self._switching = lock()
        self._flag = ctypes.c_int32(0)
        self.control = RunControl(self._flag, self.telemetry)
        """What a run takes as it starts."""
        self._held = False

    def cancel(self) -> None:
        """Stops the runs in flight. They keep the raised flag, and later runs get a new one."""
        with self._switching:
            raised, self._flag = self._flag, ctypes.c_int32(self._held)
            self.control = RunControl(self._flag, self.telemetry)
            raised.value = 1

    def set_cancelled(self, cancelled: bool) -> None:
        """While set, every run is stopped."""
        with self._switching:
            if self._held != cancelled:
                self._held = cancelled
                self.cancel()
