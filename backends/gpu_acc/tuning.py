"""Times a nest's candidate tilings on the device, and remembers the fastest."""

from __future__ import annotations

from armnn_py.backends.cache import cached
from armnn_py.backends.gpu_acc.driver import Driver, enqueue, seconds, set_arguments
from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.gpu_acc.launches import Launch, Step, serving
from armnn_py.backends.gpu_acc.source import program_source, render_step
from armnn_py.backends.gpu_acc.tiling import candidate_tilings
from armnn_py.backends.lowering.kernels import Kernel
from armnn_py.graph.symbols import example

# Below this many multiply-adds, a launch costs more than any tiling can save.
_WORTH_TUNING = 100_000
_TIMED_RUNS = 5


def tuned(nest: Kernel, hardware: Hardware, driver: Driver) -> Step:
    """Extents that vary are those of the call that is being compiled."""
    tilings = candidate_tilings(nest, hardware)[: None if example(nest.operations) >= _WORTH_TUNING else 1]
    steps = [render_step(nest, tiling, hardware) for tiling in tilings]
    # A call that is smaller than a tile says nothing about that tile.
    timed = [step for step in steps if serving(step, example) is step[0]]
    if len(timed) < 2 or timed[0] is not steps[0]:
        return steps[0]
    launches = [step[0] for step in timed]
    source, _ = program_source((launch.code for launch in launches), hardware)
    key = "\n".join(["OpenCL tiling", driver.identity, repr(hardware), repr(nest.shape), repr(tilings), source])
    return timed[int(cached(key, lambda: b"%d" % _fastest(launches, hardware, driver)))]


def _fastest(launches: list[Launch], hardware: Hardware, driver: Driver) -> int:
    # Constants are the real ones, since some hold the positions of other loads. Zero is safe for everything else.
    places = {
        buffer: (driver.zeros(example(buffer.nbytes)) if buffer.data is None else driver.constant(buffer.data), 0)
        for buffer in {view.buffer for launch in launches for view in launch.views}
    }
    times = []
    for kernel, launch in zip(driver.kernels(launches, hardware), launches, strict=True):
        set_arguments(kernel, launch, places, example)
        events = [enqueue(driver.timed_queue, kernel, launch.sized(example)) for _ in range(_TIMED_RUNS)]
        events[-1].wait()
        times.append(min(map(seconds, events)))
    return times.index(min(times))
