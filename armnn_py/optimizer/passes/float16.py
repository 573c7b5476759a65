"""Stores float32 tensors as float16, on request."""

from __future__ import annotations

from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.graph import DataType, INetwork, Layer, OutputSlot, is_a
from armnn_py.layers.indexing import Gathering
from armnn_py.layers.reshaping import Reshaping
from armnn_py.layers.windows import Sliding
from armnn_py.optimizer.passes.dead_layers import remove_if_unused
from armnn_py.optimizer.passes.editing import cast_for, retype

# Their results are of a moderate size, whatever their operands.
_NORMALIZING = (layers.Softmax, layers.LayerNormalization, layers.L2Normalization)
MOVING = (
    Reshaping,
    Gathering,
    layers.Transpose,
    layers.SpaceToDepth,
    layers.DepthToSpace,
    layers.SpaceToBatchNd,
    layers.BatchToSpaceNd,
    layers.Concat,
    layers.Stack,
    layers.Split,
    layers.Slice,
    layers.StridedSlice,
    layers.Pad,
    layers.Tile,
    layers.Reverse,
)
"""They compute nothing, so they lose nothing in a narrow type."""
# The layers that mean the same in any float type. Others, such as loops and a plug-in's, keep their types.
_HALVED = (
    *_NORMALIZING,
    *MOVING,
    Sliding,
    layers.FullyConnected,
    layers.BatchMatMul,
    layers.Activation,
    layers.ElementwiseUnary,
    layers.ElementwiseBinary,
    layers.Select,
    layers.LogSoftmax,
    layers.BatchNormalization,
    layers.LocalResponseNormalization,
    layers.Reduce,
    layers.Resize,
)


def convert_to_float16(network: INetwork) -> bool:
    """Float32 layers read and write float16, with casts where they meet inputs, outputs and other layers.

    A constant that float16 cannot hold, such as an attention mask or a tiny epsilon, keeps what is computed from it
    in float32, up to the next layer that normalizes.
    """
    halves: dict[OutputSlot, OutputSlot] = {}
    wide: set[OutputSlot] = set()
    for layer in network.topological_order():
        floats = [source for source in layer.sources if source is not None and source.info.dtype is DataType.FLOAT32]
        if any(source in wide or not _fits(source) for source in floats):
            wide.update(() if is_a(layer, _NORMALIZING) else layer.outputs)
        elif floats and is_a(layer, _HALVED) and all(slot.info.dtype is DataType.FLOAT32 for slot in layer.outputs):
            for source in floats:
                if source not in halves:
                    halves[source] = cast_for(layer, source, DataType.FLOAT16)
            _halve_results(layer, halves)
    remove_if_unused([slot.layer for slot in halves])
    return bool(halves)


def _fits(slot: OutputSlot) -> bool:
    if slot.value is None:
        return True
    peak, limits = np.abs(slot.value).max(initial=0, where=np.isfinite(slot.value)), np.finfo(np.float16)
    return bool(peak == 0 or limits.smallest_normal <= peak <= limits.max)


def _halve_results(layer: Layer[Any], halves: dict[OutputSlot, OutputSlot]) -> None:
    """Every consumer reads a cast back to float32, until it is halved itself and leaves that cast unused."""
    for operand in layer.inputs:
        if operand.source in halves:
            halves[operand.source].connect(operand)
    for slot in layer.outputs:
        halves[retype(slot, DataType.FLOAT16)] = slot
