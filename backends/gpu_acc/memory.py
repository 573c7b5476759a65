"""Where a subgraph's buffers lie on the device."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import pyopencl as cl

from armnn_py.backends.gpu_acc.driver import Driver, Place
from armnn_py.backends.gpu_acc.launches import Step, ValueOf
from armnn_py.backends.lowering.views import Buffer
from armnn_py.backends.memory import SharedArrays, plan_memory
from armnn_py.graph import Array


class _Constant:
    def __init__(self, data: Array, memory: cl.Buffer) -> None:
        self.data, self.memory = data, memory


class DeviceConstants:
    """A model keeps each constant on the device once, for all its launches, compilations and child networks."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._arrays = driver, SharedArrays()
        self._uploaded: WeakValueDictionary[int, _Constant] = WeakValueDictionary()

    def shared(self, buffers: Iterable[Buffer]) -> dict[Buffer, Array]:
        """The constants among the buffers. Equal ones get the same array, and let go of their own."""
        arrays = {buffer: self._arrays.shared(buffer.data) for buffer in buffers if buffer.data is not None}
        for buffer, data in arrays.items():
            buffer.data = data
        return arrays

    def uploaded(self, data: Array) -> _Constant:
        """A shared array on the device. It stays there for as long as the result is kept."""
        if (constant := self._uploaded.get(id(data))) is None:
            constant = self._uploaded[id(data)] = _Constant(data, self._driver.constant(data))
        return constant


class _Block(NamedTuple):
    size: int
    offsets: Mapping[Buffer, int]


class DeviceMemory:
    """Intermediates share one block. What the host reads or writes has its own, so that a handle can stand in for it.

    A block grows to the largest call.
    """

    def __init__(
        self, driver: Driver, constants: DeviceConstants, steps: Sequence[Step], borders: Collection[Buffer]
    ) -> None:
        used = [[view.buffer for launch in step for view in launch.views] for step in steps]
        buffers = dict.fromkeys(buffer for step in used for buffer in step)
        arrays = constants.shared(buffers)
        apart = {*arrays, *borders}
        plan = plan_memory(used, {buffer: buffer.nbytes for buffer in buffers if buffer not in apart}, alignment=128)
        self._driver = driver
        self._blocks = [_Block(plan.size, plan.offsets), *(_Block(buffer.nbytes, {buffer: 0}) for buffer in borders)]
        self._capacities = [-1] * len(self._blocks)
        constant_sizes = {id(data): data.nbytes for data in arrays.values()}
        driver.require_room([*constant_sizes.values(), *(block.size for block in self._blocks)])
        self._constants = {buffer: constants.uploaded(data) for buffer, data in arrays.items()}
        self.places: dict[Buffer, Place] = {buffer: (each.memory, 0) for buffer, each in self._constants.items()}

    @property
    def numbers(self) -> list[int]:
        """All that may be an expression."""
        return [number for block in self._blocks for number in (block.size, *block.offsets.values())]

    def make_room(self, value_of: ValueOf) -> None:
        for index, block in enumerate(self._blocks):
            if (size := value_of(block.size)) > self._capacities[index]:
                # The old block goes first, since the device may not hold both.
                self._capacities[index] = -1
                for buffer in block.offsets:
                    self.places.pop(buffer, None)
                memory = self._driver.zeros(size)
                self.places.update({buffer: (memory, offset) for buffer, offset in block.offsets.items()})
                self._capacities[index] = size
