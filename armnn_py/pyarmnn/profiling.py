"""The profiler of a loaded network, over the runtime's telemetry."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from armnn_py.forking import lock
from armnn_py.pyarmnn.errors import ArmNnError
from armnn_py.runtime.profiler import LayerProfiler

# Scripts tell a workload's backend by how its name starts.
_PREFIXES = {"CpuRef": "Ref", "CpuAcc": "Neon", "GpuAcc": "Cl", "EthosNAcc": "Ethos"}
_CLOCK = "Wall clock time_#"


class ProfilerData(NamedTuple):
    inference_data: dict[str, Any]
    """`time_unit`, and in `execution_time` the time of each run."""
    per_workload_execution_data: dict[str, dict[str, Any]]
    """The same, and `backend`, for each layer."""


class IProfiler:
    def __init__(self) -> None:
        self.layers = LayerProfiler(trace_events=0)
        self._enabled = False
        self._turn = lock()
        self._inferences: list[float] = []
        self._workloads: dict[tuple[str, str, str, int], list[float]] = {}

    def EnableProfiling(self, enableProfiling: bool) -> None:
        self._enabled = enableProfiling

    def IsProfilingEnabled(self) -> bool:
        return self._enabled

    @contextmanager
    def inference(self) -> Iterator[None]:
        """The scope of one run. Profiled runs take turns, so that each has its own times."""
        if not self._enabled:
            yield
            return
        with self._turn:
            self.layers.reset()
            start = time.perf_counter()
            yield
            self._inferences.append((time.perf_counter() - start) * 1e6)
            for place, row in enumerate(self.layers.rows):
                self._workloads.setdefault((row.operator, row.layer, row.backend, place), []).append(row.microseconds)

    def as_json(self) -> str:
        """In the layout of Arm NN's, with each workload's layer and backend added."""
        execution = _event(2, self._inferences)
        for number, ((operator, layer, backend, _), times) in enumerate(self._workloads.items(), start=3):
            name = f"{_PREFIXES.get(backend, backend)}{operator}Workload_Execute_#{number}"
            execution[name] = _event(number, times) | {"layer": layer, "backend": backend}
        measurements = _event(1, self._inferences) | {"Execute_#2": execution}
        return json.dumps({"ArmNN": {"inference_measurements_#1": measurements}}, indent="\t")

    def event_log(self) -> str:
        rows = [("EnqueueWorkload", "", self._inferences)]
        rows += [(layer, backend, times) for (_, layer, backend, _), times in self._workloads.items()]
        lines = ["Event Stats - Name | Avg (ms) | Min (ms) | Max (ms) | Total (ms) | Count | Device"]
        for name, backend, times in rows if self._inferences else ():
            figures = (f"{each / 1000:.3f}" for each in (sum(times) / len(times), min(times), max(times), sum(times)))
            lines.append(" | ".join([repr(name), *figures, str(len(times)), backend]))
        return "\n".join(lines) + "\n"


def _event(number: int, times: list[float]) -> dict[str, Any]:
    return {"type": "Event", f"{_CLOCK}{number}": {"type": "Measurement", "raw": times, "unit": "us"}}


def get_profiling_data(profiler: IProfiler) -> ProfilerData:
    """It also reads profiles that Arm NN wrote, whose events have other numbers and name no backend."""
    measurements = _child(json.loads(profiler.as_json())["ArmNN"], "inference_measurements_")
    execution = _child(measurements, "Execute_")
    workloads = {
        name: _times(event) | {"backend": event.get("backend") or _backend_of(name)}
        for name, event in execution.items()
        if isinstance(event, dict) and event.get("type") == "Event" and any(key.startswith(_CLOCK) for key in event)
    }
    return ProfilerData(_times(execution), workloads)


def _child(event: dict[str, Any], prefix: str) -> Any:
    for name, child in event.items():
        if name.startswith(prefix):
            return child
    raise ArmNnError(f"the profile has no {prefix!r} entry; run the network with profiling enabled first")


def _times(event: dict[str, Any]) -> dict[str, Any]:
    measurement = _child(event, _CLOCK)
    return {"time_unit": measurement["unit"], "execution_time": measurement["raw"]}


def _backend_of(workload: str) -> str:
    """A layer's name may come before the workload's."""
    parts = workload.split("_")[::-1]
    found = (backend for part in parts for backend, prefix in _PREFIXES.items() if part.startswith(prefix))
    return next(found, "Unknown")
