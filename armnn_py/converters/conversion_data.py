"""The state of one conversion, whatever the source format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armnn_py.building import Argument, GraphBuilder
from armnn_py.building.tensors import Stated
from armnn_py.errors import Error, FormatError, GraphError, UnsupportedError
from armnn_py.graph import Array, Descriptor, Layer, Origin, OutputSlot, TensorInfo
from armnn_py.optimizer import DEFAULT_BACKENDS


@dataclass(eq=False)
class ConversionData(GraphBuilder):
    """What an importer has built so far, and what it reads constants from."""

    backends: Sequence[str] = DEFAULT_BACKENDS
    """The backends that the network is meant for, in order of preference."""
    output_slot_for_operand: dict[Hashable, OutputSlot] = field(default_factory=dict)
    """By the source format's own key for a tensor: an index or a name."""
    memory_pools: list[memoryview] = field(default_factory=list)
    dynamic_inputs_encountered: bool = False
    """Whether an operation has read a tensor of unknown extents or rank."""

    def read(self, pool: int, offset: int, length: int) -> memoryview:
        """Bytes of a memory pool."""
        if not 0 <= pool < len(self.memory_pools):
            raise FormatError(f"there is no memory pool {pool}; the model has {len(self.memory_pools)}")
        return bytes_at(self.memory_pools[pool], offset, length, f"memory pool {pool}")

    def read_array(self, pool: int, offset: int, length: int, info: TensorInfo) -> Array:
        """A tensor in a memory pool."""
        return array_of(self.read(pool, offset, length), info)

    def slot_for(self, operand: Hashable) -> OutputSlot:
        """The slot of an operand that has been defined."""
        if operand not in self.output_slot_for_operand:
            raise FormatError(f"operand {operand!r} is read before anything writes it")
        slot = self.output_slot_for_operand[operand]
        self.dynamic_inputs_encountered |= not slot.info.is_static
        return slot

    def define(self, operand: Hashable, slot: OutputSlot, origin: Origin | None = None) -> None:
        """Records the slot that holds an operand."""
        self.output_slot_for_operand[operand] = slot
        if origin is not None:
            slot.origins = (*slot.origins, origin)

    @contextmanager
    def converting(self, name: str, origin: Origin) -> Iterator[None]:
        """The scope of one source operation. Layers added in it get its name and origin, and errors name it."""
        outer = self.name, self.origins
        self.name, self.origins = name, (origin,)
        try:
            yield
        except Error as error:
            kind = FormatError if isinstance(error, GraphError) else type(error)
            raise kind(str(error) if f"'{name}'" in str(error) else f"operation '{name}': {error}") from None
        finally:
            self.name, self.origins = outer

    def add_layer(self, descriptor: Descriptor, *sources: Argument, output: Stated = None) -> Layer[Any]:
        """Adds a layer for the operation being converted."""
        self.layer(descriptor, *sources, output=output)
        return self.added[-1]

    def add(self, descriptor: Descriptor, *sources: Argument, output: TensorInfo | None = None) -> OutputSlot:
        """Adds a layer with one result, and returns its slot."""
        return self.apply(descriptor, *sources, output=output).slot


def bytes_at(memory: memoryview, offset: int, length: int, name: str) -> memoryview:
    if offset < 0 or length < 0 or offset + length > memory.nbytes:
        raise FormatError(f"{length} bytes at offset {offset} lie outside {name} of {memory.nbytes} bytes")
    return memory[offset : offset + length]


def array_of(data: memoryview, info: TensorInfo) -> Array:
    """A little-endian tensor. It is a view only of `bytes`, which cannot change or vanish."""
    if data.nbytes != info.nbytes:
        raise FormatError(f"a constant of type {info} needs {info.nbytes} bytes, but has {data.nbytes}")
    array = np.frombuffer(data, info.dtype.numpy.newbyteorder("<")).reshape(info.static_shape)
    return array if isinstance(data.obj, bytes) else array.copy()


def refuse_missing(what: str, missing: Sequence[str]) -> None:
    """Raises one error that lists every operator of a model that has no converter."""
    if missing:
        listed = (name if count == 1 else f"{name} ({count} times)" for name, count in Counter(missing).items())
        raise UnsupportedError(f"the {what} model uses operators that have no converter: {', '.join(listed)}")
