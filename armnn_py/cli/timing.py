"""Measures how long calls take, and how much memory the process has held."""

from __future__ import annotations

import math
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

_TURNS = 5
# Long enough for the other runtime's spinning workers to fall asleep.
SETTLE_SECONDS = 0.02


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def sample(call: Callable[[], object], runs: int, min_seconds: float = 0, max_seconds: float = math.inf) -> list[float]:
    """The seconds of each call. It goes on until both `runs` and `min_seconds` are reached, or `max_seconds` is."""
    start = time.perf_counter()
    times = [timed(call)] if runs else []
    while (elapsed := time.perf_counter() - start) < max_seconds and (len(times) < runs or elapsed < min_seconds):
        times.append(timed(call))
    return times


def sample_in_turns(
    calls: Sequence[Callable[[], object]], runs: int, min_seconds: float, max_seconds: float = math.inf
) -> list[list[float]]:
    """Like `sample` for each call, but in alternating blocks, so that a noisy machine weighs on all of them alike."""
    turns = min(_TURNS, runs) if len(calls) > 1 else 1
    times: list[list[float]] = [[] for _ in calls]
    for turn in range(turns):
        for call, its_times in zip(calls, times, strict=True):
            time.sleep(SETTLE_SECONDS)
            its_times += sample(call, len(range(turn, runs, turns)), min_seconds / turns, max_seconds / turns)
    return times


def peak_memory() -> int | None:
    """The most resident memory that this process has had, where the system tells."""
    if sys.platform == "linux":
        # getrusage would count the memory of the process that started this one.
        found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return 1024 * int(found[1]) if found else None
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None
