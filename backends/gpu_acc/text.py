"""A subgraph on the device as text: its kernels, their launches, and their OpenCL."""

from __future__ import annotations

from armnn_py.backends.gpu_acc.driver import Driver
from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.gpu_acc.launches import Launch
from armnn_py.backends.gpu_acc.source import program_source
from armnn_py.backends.gpu_acc.workload import built, nests_of
from armnn_py.backends.interface import Level
from armnn_py.backends.lowering import Program
from armnn_py.backends.lowering.text import BufferNames, format_kernels, quoted


def format_program(
    program: Program, level: Level, driver: Driver, hardware: Hardware, float16: bool, tune: bool
) -> str | None:
    nests = nests_of(program, float16)
    if level is Level.KERNELS:
        return format_kernels(nests, BufferNames(program))
    if level not in (Level.SCHEDULE, Level.OPENCL):
        return None
    # Only the device's compiler can tell whether a work-group has to shrink.
    steps, kernels = built(nests, driver, hardware, tune)
    source, names = program_source([launch.code for launch in kernels], hardware)
    labels = {launch: f"{names[launch.code]} {quoted(launch.layers)}" for launch in kernels}
    if level is Level.OPENCL:
        return "\n".join([*(f"{level.comment} {label}" for label in labels.values()), source.strip()])
    return "\n".join(
        "\n  else ".join(f"{labels[each]}: {_items(each)}{'' if each is step[-1] else _needs(each)}" for each in step)
        for step in steps
    )


def _items(launch: Launch) -> str:
    return f"{_grid(launch.global_size)} work-items in groups of {_grid(launch.code.group)}"


def _needs(launch: Launch) -> str:
    return " if " + " and ".join(f"{extent} >= {least}" for extent, least in launch.needs if least > 1)


def _grid(extents: tuple[int, ...]) -> str:
    return " x ".join(map(str, extents))
