"""Locality-sensitive hashing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from armnn_py.graph import DataType, Descriptor, Operand, TensorInfo
from armnn_py.graph.traits import ReadsBits
from armnn_py.layers.shapes import agree, of_rank, require


@dataclass(frozen=True)
class LshProjection(Descriptor):
    """For each seed, whether the weighted sum of the hashes of x's rows is positive.

    A row's hash is FarmHash's 64-bit fingerprint, read as signed, of the seed's float32 bytes and then the row's.
    """

    traits = (ReadsBits(),)

    def infer(self, seeds: Operand, x: Operand, weights: Operand | None = None) -> Sequence[TensorInfo]:
        require(x.rank != 0, "a scalar has no rows to hash")
        if weights is not None and x.shape:
            agree(of_rank(weights, 1, "weights")[0], x.shape[0], "the numbers of weights and of rows")
        return [TensorInfo(seeds.shape, DataType.BOOL)]
