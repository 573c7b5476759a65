"""A profiler that gathers a table of times by layer, and a trace."""

from __future__ import annotations

import json
import os
import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from armnn_py.atomic import write_file
from armnn_py.errors import ArgumentError
from armnn_py.forking import lock
from armnn_py.runtime.telemetry import Step, TelemetryProfiler


@dataclass
class LayerTime:
    """One row of the table."""

    layer: str
    operator: str
    backend: str
    calls: int = 0
    microseconds: float = 0.0
    """Of all the calls together."""


class LayerProfiler(TelemetryProfiler):
    """Adds up the time of each layer over all runs, and keeps the latest `trace_events` steps for a trace."""

    def __init__(self, trace_events: int = 200_000) -> None:
        if not isinstance(trace_events, int) or trace_events < 0:
            raise ArgumentError(f"trace_events must be a whole number from 0 up, not {trace_events!r}")
        self._lock = lock()
        self._thread = threading.local()
        self._rows: dict[tuple[str, str, str, int, int], LayerTime] = {}
        self._events: deque[tuple[Step, int, float, float, bool]] = deque(maxlen=trace_events)

    def report_begin_op_invoke_event(self, name: Step, op_index: int, subgraph_index: int) -> tuple[Step, float]:
        self._thread.innermost = handle = name, _now()
        return handle

    def report_end_op_invoke_event(self, handle: tuple[Step, float]) -> None:
        step, start = handle
        # A step that encloses others would count their time twice in the table.
        self._record(step, _now() - start, measured=False, tabulate=self._thread.innermost is handle)

    def report_op_invoke_event(self, name: Step, microseconds: float, op_index: int, subgraph_index: int) -> None:
        self._record(name, microseconds, measured=True, tabulate=True)

    def _record(self, step: Step, microseconds: float, measured: bool, tabulate: bool) -> None:
        self._thread.innermost = None
        with self._lock:
            self._events.append((step, threading.get_native_id(), _now(), microseconds, measured))
            if tabulate:
                key = step.layer, str(step), step.backend, step.operator, step.subgraph
                row = self._rows.get(key) or self._rows.setdefault(key, LayerTime(*key[:3]))
                row.calls += 1
                row.microseconds += microseconds

    def reset(self) -> None:
        """Forgets the runs so far, such as those that warm up."""
        with self._lock:
            self._rows.clear()
            self._events.clear()

    @property
    def rows(self) -> list[LayerTime]:
        """In the order in which the layers first ran."""
        with self._lock:
            return [replace(row) for row in self._rows.values()]

    def table(self) -> str:
        """The rows as text, the slowest first."""
        rows = sorted(self.rows, key=lambda row: -row.microseconds)
        total = sum(row.microseconds for row in rows) or 1.0
        lines = [f"{'share':>6} {'us/call':>10} {'calls':>7}  {'backend':8} layer"]
        lines += (
            f"{row.microseconds / total:6.1%} {row.microseconds / row.calls:10.1f} {row.calls:7}  "
            f"{row.backend:8} {row.layer!r}"
            for row in rows
        )
        return "\n".join(lines)

    def chrome_trace(self) -> dict[str, Any]:
        """The steps in the Trace Event Format, which Perfetto and chrome://tracing open."""
        with self._lock:
            recorded = list(self._events)
        events, next_start = [], dict[int, float]()
        for step, thread, reported, duration, measured in reversed(recorded):
            # Measured steps are reported together once they have all run, so they are laid out backwards from there.
            end = min(reported, next_start.get(thread, reported)) if measured else reported
            next_start[thread] = end - duration if measured else end
            event = {"name": str(step), "cat": step.backend, "ph": "X", "ts": end - duration, "dur": duration}
            details = {"layer": step.layer, "operator": step.operator, "subgraph": step.subgraph}
            events.append({**event, "pid": os.getpid(), "tid": thread, "args": details})
        return {"traceEvents": events[::-1], "displayTimeUnit": "ms"}

    def write_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        write_file(path, ".json", [json.dumps(self.chrome_trace()).encode()])


def _now() -> float:
    return time.perf_counter_ns() / 1000
