"""The source of random numbers. It is a pure function, so its state is a tensor like any other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_py.graph import DataType, Descriptor, Operand, TensorInfo
from armnn_py.graph.tensor import can_be
from armnn_py.layers.shapes import of_rank, one_extent, require


@dataclass(frozen=True)
class RandomBits(Descriptor):
    """The next state, and `count` uint32 words from the Philox 4x32 generator or, on request, Threefry 2x32.

    The uint64 state is a key, a counter and, for Philox, an optional upper half of the counter; else the key is that.
    """

    threefry: bool = False

    output_count = 2

    def infer(self, state: Operand, count: Operand) -> Sequence[TensorInfo]:
        lengths = (2,) if self.threefry else (2, 3)
        fits = state.dtype is DataType.UINT64 and any(can_be(of_rank(state, 1, "state")[0], n) for n in lengths)
        require(fits, f"{state.info} is not a state of this generator")
        return [state.info.with_shape(state.shape), TensorInfo((one_extent(count, "the count"),), DataType.UINT32)]
