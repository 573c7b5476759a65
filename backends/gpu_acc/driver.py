"""An open device: its context and queues, its compiler and its memory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import pyopencl as cl

from armnn_py.backends.cache import cached
from armnn_py.backends.gpu_acc.devices import choose_device, hardware_of
from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.gpu_acc.launches import Launch, ValueOf
from armnn_py.backends.gpu_acc.source import program_source
from armnn_py.backends.lowering.views import Buffer
from armnn_py.errors import BackendError, Error
from armnn_py.forking import lock
from armnn_py.graph import Array

Place = tuple[cl.Buffer, int]
"""A block of device memory, and a number of bytes into it."""

_LONGEST_MESSAGE = 600


class GroupTooLargeError(BackendError):
    """A kernel needs so many registers that fewer work-items fit a group than the device allows in general."""


class Driver:
    """Every model on a device shares one, so that they can pass buffer handles to each other."""

    _open: ClassVar[dict[tuple[int, int], Driver]] = {}
    _opening = lock()
    _process: ClassVar[int | None] = None

    @classmethod
    def of(cls, wanted: str | int | None, threads: int) -> Driver:
        """A CPU device is cut down to that many threads, if it can be."""
        cls._process = cls._process or os.getpid()
        with cls.failing_as(BackendError), cls._opening:
            device = choose_device(wanted)
            divisible = cl.device_partition_property.EQUALLY in device.partition_properties  # type: ignore[operator]
            units = threads if hardware_of(device).is_cpu and divisible else device.max_compute_units
            key = device.int_ptr, min(units, device.max_compute_units)
            if key not in cls._open:
                cls._open[key] = cls(device, key[1])
            return cls._open[key]

    @classmethod
    @contextmanager
    def failing_as(cls, kind: type[Error], what: str = "OpenCL") -> Iterator[None]:
        """Goes around every use of the device."""
        if cls._process != os.getpid():
            # The driver's threads did not survive the fork, and a call would wait for them for ever.
            raise kind("OpenCL cannot be used after a fork from a process that used it; start workers with 'spawn'")
        try:
            yield
        except (cl.Error, MemoryError) as error:
            raise kind(f"{what}: {' '.join(str(error).split())[:_LONGEST_MESSAGE] or 'out of memory'}") from error

    def __init__(self, whole: cl.Device, compute_units: int) -> None:
        self.whole = self.device = whole
        if compute_units < whole.max_compute_units:
            split: list[Any] = [cl.device_partition_property.EQUALLY, compute_units]
            self._parts = whole.create_sub_devices(split)
            self.device = self._parts[0]
        self.hardware = hardware_of(self.device)
        self.identity = "\n".join([whole.platform.version, whole.name, whole.version, whole.driver_version])
        self.context = cl.Context([self.device])
        self.queue = cl.CommandQueue(self.context)
        self.timed_queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def kernels(self, launches: Sequence[Launch], hardware: Hardware) -> list[cl.Kernel]:
        """Builds one program, and gives each launch a kernel object of its own to hold its arguments."""
        if not (codes := [launch.code for launch in launches]):
            return []
        source, names = program_source(codes, hardware)
        rounding = ["-cl-fp32-correctly-rounded-divide-sqrt"] if hardware.divides_exactly else []
        program = self._program(source, ["-cl-std=CL1.2", "-w", *rounding])
        kernels = [cl.Kernel(program, names[code]) for code in codes]
        for launch, kernel in zip(launches, kernels, strict=True):
            # Told the types, pyopencl sets a number in a twentieth of the time.
            scalars = [scalar.dtype.numpy for scalar in launch.scalars]
            kernel.set_scalar_arg_dtypes([*[None, np.dtype(np.uint32)] * len(launch.views), *scalars])
            limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
            if np.prod(launch.code.group) > limit:
                raise GroupTooLargeError(f"a kernel allows groups of {limit} work-items, not {launch.code.group}")
        return kernels

    def _program(self, source: str, options: list[str]) -> cl.Program:
        compiled: list[cl.Program] = []

        def compile_source() -> bytes:
            # False turns off pyopencl's own cache, which has no bound.
            compiled.append(cl.Program(self.context, source).build(options, cache_dir=False))  # type: ignore[arg-type]
            return bytes(compiled[0].binaries[0])

        binary = cached("\n".join(["OpenCL program", self.identity, *options, source]), compile_source)
        if not compiled:
            try:
                compiled.append(cl.Program(self.context, [self.device], [binary]).build(options))
            except cl.Error:
                # A driver may be replaced by one that reports the same version and refuses the other's binaries.
                compile_source()
        return compiled[0]

    def require_room(self, sizes: Sequence[int]) -> None:
        """Sizes that vary leave guards, so a later call that does not fit is compiled again, for the next backend."""
        # Kernels are told where a tensor starts in 32 bits.
        largest = min(self.device.max_mem_alloc_size, 2**32)
        for size in sizes:
            if size > largest:
                raise BackendError(f"it needs a block of {size:,} bytes, and the device allows {largest:,}")
        if sum(sizes) > self.device.global_mem_size:
            raise BackendError(f"it needs {sum(sizes):,} bytes, and the device has {self.device.global_mem_size:,}")

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, max(size, 1))

    def zeros(self, size: int) -> cl.Buffer:
        """Drivers hand out memory when it is first touched, so this, unlike `allocate`, fails now if there is none."""
        memory = self.allocate(size)
        cl.enqueue_fill_buffer(self.queue, memory, np.zeros(1, np.uint8), 0, memory.size).wait()
        return memory

    def constant(self, data: Array) -> cl.Buffer:
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=np.ascontiguousarray(data))


def set_arguments(kernel: cl.Kernel, launch: Launch, places: Mapping[Buffer, Place], value_of: ValueOf) -> None:
    arguments: list[cl.Buffer | int] = []
    for view in launch.views:
        memory, start = places[view.buffer]
        arguments += memory, value_of(start) // view.dtype.numpy.itemsize + value_of(view.offset)
    kernel.set_args(*arguments, *(scalar.argument(value_of) for scalar in launch.scalars))


def enqueue(queue: cl.CommandQueue, kernel: cl.Kernel, launch: Launch) -> cl.Event:
    return cl.enqueue_nd_range_kernel(queue, kernel, launch.global_size, launch.code.group, launch.global_offset)


def seconds(event: cl.Event) -> float:
    """How long a finished command of the timed queue took on the device."""
    return float(event.profile.end - event.profile.start) * 1e-9
