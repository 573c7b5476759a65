"""Layers that move stored elements without computing on them."""

from __future__ import annotations

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, reference
from armnn_py.backends.cpu_ref.windows import channels_last, in_layout
from armnn_py.graph import TensorInfo
from armnn_py.layers import PadMode
from armnn_py.layers.reshaping import Reshaping


@reference(layers.Reshape, layers.ExpandDims, layers.Squeeze)
def reshape(layer: Reshaping, result: TensorInfo, x: Tensor, parameter: Tensor | None) -> Result:
    return x.rearranged(x.value.reshape(result.static_shape))


@reference(layers.Transpose)
def transpose(layer: layers.Transpose, result: TensorInfo, x: Tensor, permutation: Tensor | None) -> Result:
    (moved,) = layer.infer(x, permutation)
    return Tensor(moved, x.value.transpose(layer.order(x.value.ndim, permutation)))


@reference(layers.SpaceToDepth)
def space_to_depth(layer: layers.SpaceToDepth, result: TensorInfo, x: Tensor) -> Result:
    batch, (height, width), depth = layer.layout.split(result.static_shape)
    image, block = channels_last(x.value, layer.layout), layer.block_size
    blocks = image.reshape(batch, height, block, width, block, image.shape[-1]).swapaxes(2, 3)
    return x.rearranged(in_layout(blocks.reshape(batch, height, width, depth), layer.layout))


@reference(layers.DepthToSpace)
def depth_to_space(layer: layers.DepthToSpace, result: TensorInfo, x: Tensor) -> Result:
    batch, (height, width), depth = layer.layout.split(result.static_shape)
    image, block = channels_last(x.value, layer.layout), layer.block_size
    blocks = image.reshape(*image.shape[:3], block, block, depth).swapaxes(2, 3)
    return x.rearranged(in_layout(blocks.reshape(batch, height, width, depth), layer.layout))


def _blocks_first(count: int, rank: int) -> list[int]:
    """The permutation from [batch, extent 1, block 1, extent 2, block 2, ...] to [*blocks, batch, *extents, ...]."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, rank + count)]


@reference(layers.SpaceToBatchNd)
def space_to_batch(
    layer: layers.SpaceToBatchNd, result: TensorInfo, x: Tensor, block_shape: Tensor, paddings: Tensor
) -> Result:
    blocks, shape = block_shape.integers(), result.static_shape
    rest = shape[1 + len(blocks) :]
    margins = [(0, 0), *paddings.value.reshape(-1, 2).tolist(), *[(0, 0)] * len(rest)]
    grown = np.pad(x.value, margins, constant_values=x.info.quantize(0))
    split = grown.reshape(len(grown), *(each for pair in zip(shape[1:], blocks, strict=False) for each in pair), *rest)
    return x.rearranged(split.transpose(_blocks_first(len(blocks), len(shape))).reshape(shape))


@reference(layers.BatchToSpaceNd)
def batch_to_space(
    layer: layers.BatchToSpaceNd, result: TensorInfo, x: Tensor, block_shape: Tensor, crops: Tensor
) -> Result:
    blocks, shape = block_shape.integers(), result.static_shape
    split = x.value.reshape(*blocks, shape[0], *x.value.shape[1:])
    grown = [extent * block for extent, block in zip(x.value.shape[1:], blocks, strict=False)]
    whole = split.transpose(np.argsort(_blocks_first(len(blocks), len(shape))))
    kept = (slice(start, start + extent) for start, extent in zip(crops.integers()[::2], shape[1:], strict=False))
    return x.rearranged(whole.reshape(shape[0], *grown, *shape[1 + len(blocks) :])[:, *kept])


@reference(layers.Bitcast)
def bitcast(layer: layers.Bitcast, result: TensorInfo, x: Tensor) -> Result:
    return Tensor(result, x.value.ravel().view(result.dtype.numpy).reshape(result.static_shape))


@reference(layers.ShapeOf)
def shape_of(layer: layers.ShapeOf, result: TensorInfo, x: Tensor) -> Result:
    return np.array(x.value.shape, np.int64)


@reference(layers.Concat, layers.Stack)
def join(layer: layers.Concat | layers.Stack, result: TensorInfo, *parts: Tensor) -> Result:
    joined = np.stack if isinstance(layer, layers.Stack) else np.concatenate
    return Tensor(result, joined([part.stored_as(result) for part in parts], layer.axis))


@reference(layers.Split)
def split(layer: layers.Split, result: TensorInfo, x: Tensor, axis: Tensor, sizes: Tensor | None) -> list[Result]:
    (along,) = axis.integers()
    ends = np.cumsum([part.static_shape[along] for part in layer.infer(x, axis, sizes)])
    return [x.rearranged(part) for part in np.split(x.value, ends[:-1], along)]


@reference(layers.Slice)
def slice_box(layer: layers.Slice, result: TensorInfo, x: Tensor, begin: Tensor, size: Tensor) -> Result:
    box = zip(begin.integers(), result.static_shape, strict=True)
    return x.rearranged(x.value[tuple(slice(start, start + extent) for start, extent in box)])


@reference(layers.StridedSlice)
def strided_slice(layer: layers.StridedSlice, result: TensorInfo, x: Tensor, *bounds: Tensor) -> Result:
    return x.rearranged(x.value[*layer.index(x.value.ndim, *(bound.integers() for bound in bounds)), ...])


@reference(layers.Pad)
def pad(layer: layers.Pad, result: TensorInfo, x: Tensor, paddings: Tensor, value: Tensor | None) -> Result:
    stored, margins = x.stored_as(result), paddings.value.reshape(-1, 2).astype(np.int64)
    if not margins.any():
        return Tensor(result, stored)
    if layer.mode is not PadMode.CONSTANT:
        return Tensor(result, np.pad(stored, margins, layer.mode.name.lower()))  # type: ignore[call-overload]
    fill = result.quantize(0) if value is None else value.stored_as(result).reshape(())
    return Tensor(result, np.pad(stored, margins, constant_values=fill))


@reference(layers.Tile)
def tile(layer: layers.Tile, result: TensorInfo, x: Tensor, multiples: Tensor) -> Result:
    return x.rearranged(np.tile(x.value, multiples.integers()))


@reference(layers.BroadcastTo)
def broadcast_to(layer: layers.BroadcastTo, result: TensorInfo, x: Tensor, shape: Tensor) -> Result:
    return x.rearranged(np.broadcast_to(x.value, result.static_shape))


@reference(layers.Reverse)
def reverse(layer: layers.Reverse, result: TensorInfo, x: Tensor, axes: Tensor) -> Result:
    return x.rearranged(np.flip(x.value, tuple(axes.integers())))
