"""Arm NN's own int8 LSTM cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_py.graph import DataType, Descriptor, Operand, Quantization, TensorInfo
from armnn_py.graph.descriptor import Port
from armnn_py.layers.recurrent import Lstm
from armnn_py.layers.shapes import of_rank, require


@dataclass(frozen=True, kw_only=True)
class QLstm(Descriptor):
    """One step of an int8 `Lstm`, with its parameters, slots and results, but with Arm NN's arithmetic for TFLite's.

    That computes in float32 and rounds to 16 bits after every step, each term of a sum included. A gate without a
    norm has no bias.
    """

    cell_clip: float = 0.0
    projection_clip: float = 0.0
    gate_scales: tuple[float, ...] = (2**-12,) * 4
    hidden: Quantization | None = None

    output_count = 3

    def check(self) -> None:
        require(min(self.cell_clip, self.projection_clip) >= 0, "a clip cannot be negative")
        require(len(self.gate_scales) == 4, f"there are four gates, not {len(self.gate_scales)}")

    @classmethod
    def ports(cls) -> tuple[Port, ...]:
        return tuple(port for port in Lstm.ports() if port.name != "lengths")

    def infer(self, x: Operand, *others: Operand | None) -> Sequence[TensorInfo]:
        of_rank(x, 2, "input")
        results = Lstm().infer(x, *others)
        types = [info.dtype for info in (x.info, *results) if info.quantization is not None]
        require(types == [DataType.INT8] * 3 + [DataType.INT16], "it takes int8 data and an int16 cell, all quantized")
        return results
