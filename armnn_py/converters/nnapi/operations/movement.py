"""Operations that move elements."""

from __future__ import annotations

from collections.abc import Sequence

from armnn_py import layers
from armnn_py.building import Tensor, indexing
from armnn_py.building.movement import shuffled_channels
from armnn_py.converters.lite_operators import LAYERS
from armnn_py.converters.nnapi.node import MANY, NnapiOperation, converts, with_an_axis
from armnn_py.errors import FormatError
from armnn_py.graph import DataType
from armnn_py.layers import PadMode


@converts("EXPAND_DIMS", "PAD", "RESHAPE", "REVERSE", "TILE", "TRANSPOSE", inputs=(1, 2))
@converts("SLICE", inputs=3)
def one_layer(node: NnapiOperation) -> Tensor:
    return node.emit(LAYERS[node.kind])


@converts("SQUEEZE", inputs=(1, 2))
def squeeze(node: NnapiOperation) -> Tensor:
    return with_an_axis(node.emit(layers.Squeeze()))


@converts("STRIDED_SLICE", inputs=7)
def strided_slice(node: NnapiOperation) -> Tensor:
    layer = layers.StridedSlice(node.integer(4), node.integer(5), shrink_axis_mask=node.integer(6))
    return with_an_axis(node.emit(layer, *node.optionals(0, 4)))


@converts("PAD_V2", inputs=3)
def pad_v2(node: NnapiOperation) -> Tensor:
    """For a quantized tensor, the value is an INT32 that holds the stored number."""
    x, value = node.input(0), node.input(2)
    if x.info.quantization is not None:
        value = value.apply(layers.Cast(x.dtype), output=x.info)
    return node.emit(layers.Pad(), x, node.input(1), value)


@converts("MIRROR_PAD", inputs=3)
def mirror_pad(node: NnapiOperation) -> Tensor:
    mode = node.choice(2, {0: PadMode.REFLECT, 1: PadMode.SYMMETRIC}, "a mode")
    return node.emit(layers.Pad(mode), *node.optionals(0, 2))


@converts("CONCATENATION", inputs=range(2, MANY))
def concatenation(node: NnapiOperation) -> Tensor:
    last = len(node.operands) - 1
    return node.emit(layers.Concat(node.integer(last)), *node.optionals(0, last))


@converts("PACK", inputs=range(2, MANY))
def pack(node: NnapiOperation) -> Tensor:
    return node.emit(layers.Stack(node.integer(0)), *node.optionals(1))


@converts("SPLIT", inputs=3)
def split(node: NnapiOperation) -> Sequence[Tensor]:
    if (count := node.integer(2)) != len(node.results):
        raise FormatError(f"it splits into {count} parts, but has {len(node.results)} outputs")
    return node.builder.layer(layers.Split(count), *node.optionals(0, 2), output=node.results)


@converts("GATHER", inputs=3)
def gather(node: NnapiOperation) -> Tensor:
    return node.emit(layers.Gather(node.integer(1)), node.input(0), node.input(2))


@converts("EMBEDDING_LOOKUP", inputs=2)
def embedding_lookup(node: NnapiOperation) -> Tensor:
    return node.emit(layers.Gather(), node.input(1), node.input(0))


@converts("HASHTABLE_LOOKUP", inputs=3)
def hashtable(node: NnapiOperation) -> Sequence[Tensor]:
    rows, found = indexing.hashtable_lookup(*node.inputs())
    return rows, found.apply(layers.Cast(node.results[-1].dtype), output=node.results[-1])


@converts("CHANNEL_SHUFFLE", inputs=3)
def channel_shuffle(node: NnapiOperation) -> Tensor:
    x, axis = node.input(), node.input().axis(node.integer(2))
    return node.emit(layers.Gather(axis), x, shuffled_channels(x, axis, node.integer(1)))


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", inputs=(2, 3))
def move_depth(node: NnapiOperation) -> Tensor:
    kind = layers.DepthToSpace if node.kind == "DEPTH_TO_SPACE" else layers.SpaceToDepth
    return node.emit_image(kind(node.integer(1)), node.flag(2))


@converts("BATCH_TO_SPACE_ND", inputs=(2, 3))
def batch_to_space(node: NnapiOperation) -> Tensor:
    return node.emit_image(layers.BatchToSpaceNd(), node.flag(2), node.input(1), [[0, 0], [0, 0]])


@converts("SPACE_TO_BATCH_ND", inputs=(3, 4))
def space_to_batch(node: NnapiOperation) -> Tensor:
    return node.emit_image(layers.SpaceToBatchNd(), node.flag(3), *node.optionals(1, 3))


@converts("FILL", inputs=2)
def fill(node: NnapiOperation) -> Tensor:
    return node.emit(layers.BroadcastTo(), node.input(1), node.input(0))


@converts("RANK", inputs=1)
def rank(node: NnapiOperation) -> Tensor:
    x = node.input()
    return x.shape.extent(0) if x.info.rank is None else node.builder.constant(x.rank, DataType.INT32)
