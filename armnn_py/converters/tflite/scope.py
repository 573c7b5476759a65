"""Turns TFLite's mutable variables into plain values.

An assignment only changes which slot stands for the variable. The outermost network takes a variable's first value
from a `State` and gives its last to a `StateUpdate`; the child of an If or While gets and returns it as an extra value.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

import numpy as np

from armnn_py import layers
from armnn_py.converters.tflite.model import Model
from armnn_py.converters.tflite.tensors import TensorRecord
from armnn_py.errors import FormatError
from armnn_py.graph import Array, DataType, INetwork, OutputSlot, TensorInfo
from armnn_py.graph.limits import check_tensor
from armnn_py.layers.shapes import unknown

Content: TypeAlias = OutputSlot | str
"""What a tensor holds: a slot, or the key of a variable or hash table. Such a handle is known without running."""


@dataclass
class Resources:
    """What all the subgraphs of one conversion share."""

    model: Model
    initial: dict[str, Array] = field(default_factory=dict)
    """The values that the initializing subgraphs gave the variables."""
    tables: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """The sorted keys and the values of each hash table."""
    strings: dict[bytes, int] = field(default_factory=dict)
    """Strings are only ever moved and compared, so each is replaced by a number."""
    initializers_run: set[int] = field(default_factory=set)
    call_stack: list[int] = field(default_factory=list)
    conversions: Iterator[int] = field(default_factory=count)
    """Counts the subgraphs that have been converted."""


class Scope:
    """A network under construction, and the present value of each variable in it."""

    def __init__(self, resources: Resources, parent: Scope | None = None) -> None:
        self.resources = resources
        self.network = INetwork()
        self._parent = parent
        self.first: dict[str, OutputSlot] = {}
        """The value with which each variable that is used enters the network."""
        self.assigned: dict[str, OutputSlot] = {}

    def read(self, key: str, like: TensorRecord) -> OutputSlot:
        """The variable's value, as the tensor `like` sees it. One that was never assigned is zero."""
        if key not in self.first:
            if self._parent is None:
                self.first[key] = self._add_state(key, like)
            else:
                self._parent.read(key, like)
        return reinterpreted(self.current(key), like.info)

    def write(self, key: str, like: TensorRecord, slot: OutputSlot) -> None:
        self.read(key, like)
        self.assigned[key] = reinterpreted(slot, self.first[key].info)

    def current(self, key: str) -> OutputSlot:
        """The value of a variable that this scope or one around it has read."""
        if key not in self.first:
            assert self._parent is not None
            self.first[key] = self.network.add_input(self._parent.current(key).info, key)
        return self.assigned.get(key, self.first[key])

    def _add_state(self, key: str, like: TensorRecord) -> OutputSlot:
        initial = self.resources.initial.get(key)
        if initial is None:
            declared = like.info.with_shape(like.shape)
            check_tensor(declared, like)
            initial = declared.quantize(np.zeros(declared.static_shape, np.float32))
            if like.is_variable and declared.dtype is not DataType.INT8:
                # TFLite clears a variable tensor's bytes, and minds the zero point of int8 alone.
                initial = np.zeros_like(initial)
        shape = initial.shape if like.info.shape == initial.shape else unknown(initial.ndim)
        return self.network.add_state(initial, key, like.info.with_shape(shape))


def reinterpreted(slot: OutputSlot, info: TensorInfo) -> OutputSlot:
    """TFLite copies stored values between variables and subgraphs, even where their scales differ."""
    if slot.info.dtype is not info.dtype:
        raise FormatError(f"a value of type {slot.info} is passed where {info} is declared")
    if slot.info.same_elements(info):
        return slot
    return slot.layer.network.add(layers.Cast(info.dtype), slot, name=slot.layer.name, output=info, trusted=True).output
