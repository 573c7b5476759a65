"""Streams the stretches with large intermediates, so that what one kernel writes is in cache when the next reads it.

Each thread has its own windows and its own share of the rows, and computes again the few rows that it has in common
with a neighbour.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

from armnn_py.backends.cpu_acc.scheduling.dataflow import Dataflow
from armnn_py.backends.cpu_acc.scheduling.sharing import divided, even_bounds, share_count
from armnn_py.backends.cpu_acc.scheduling.steps import Phase
from armnn_py.backends.cpu_acc.scheduling.streams import Share, Stream, Stretch
from armnn_py.backends.lowering.costs import Costs
from armnn_py.backends.lowering.views import Buffer

_MOST_REDUCING_KERNELS, _MOST_KERNELS = 4, 32
# A task that touches more of a buffer than this leaves no room to slide.
_WIDEST_REACH = 0.5
_FEWEST_OVERLAPPING_ROWS = 4


def fastest(flow: Dataflow, threads: int, costs: Costs) -> Iterator[Phase]:
    # About how much a stream's windows should hold together. Its weights need as much again.
    band_bytes = costs.private_cache_bytes * 2 // 5
    start = 0
    while start < len(flow.nests):
        if end := _end_of_stretch(flow, start, band_bytes):
            yield _in_bands(Stretch(flow, start, end), threads, band_bytes, costs)
        else:
            yield divided(flow.nests[start], threads, costs)
        start = end or start + 1


def _end_of_stretch(flow: Dataflow, start: int, band_bytes: int) -> int | None:
    """Of the stretch that keeps the most bytes to itself for each byte that it hands on, if one is worth it."""
    if all(buffer.nbytes < band_bytes // 2 for buffer in flow.nests[start].kernel.writes):
        return None
    written: set[Buffer] = set()
    reach: dict[Buffer, int] = {}
    best_gain, best_end = 0.0, None
    for end in range(start + 1, min(len(flow.nests), start + _MOST_KERNELS) + 1):
        stages = flow.stages[start:end]
        shared = [*stages[-1].writes, *(access for access in stages[-1].reads if access.buffer in written)]
        for access in shared:
            reach[access.buffer] = max(access.nbytes, reach.get(access.buffer, 0))
        if (
            any(access.nbytes > _WIDEST_REACH * access.buffer.nbytes for access in shared)
            or sum(stage.nest.kernel.usually_reduces for stage in stages) > _MOST_REDUCING_KERNELS
            or sum(reach.values()) > 2 * band_bytes
            or sum(stage.constant_bytes for stage in stages) > band_bytes
        ):
            break
        written.update(stages[-1].nest.kernel.writes)
        kept = sum(buffer.nbytes for buffer in flow.private(start, end))
        gain = kept / max(1, sum(buffer.nbytes for buffer in written) - kept)
        if kept >= 1.5 * band_bytes and gain > best_gain:
            best_gain, best_end = gain, end
    return best_end


def _in_bands(stretch: Stretch, threads: int, band_bytes: int, costs: Costs) -> Phase:
    nests = [stage.nest for stage in stretch.stages]
    rows = min(nest.tasks for nest in nests if nest.kernel.terms or nest is nests[-1])
    shares = min(share_count(nests, threads, costs), rows)
    if shares > 1 and _repeats_work(stretch, rows):
        shares = min(shares, max(1, rows // _FEWEST_OVERLAPPING_ROWS))
    bands = max(1, min(rows, math.ceil(sum(buffer.nbytes for buffer in stretch.private) / band_bytes)) // shares)
    bounds = pairwise(even_bounds(0, rows, shares))
    return [Stream(stretch, Share(first, last, rows), bands, frugal=False).steps() for first, last in bounds]


def _repeats_work(stretch: Stretch, rows: int) -> bool:
    """Whether two threads would need some of the same tasks. Neighbouring lines do; images of a batch do not."""
    upper, lower = stretch.needed(Share(0, rows // 2, rows)), stretch.needed(Share(rows // 2, rows, rows))
    return any(a and b and a.stop > b.start for a, b in zip(upper.values(), lower.values(), strict=True))
