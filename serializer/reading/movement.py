"""Layers that move elements, and those that report or take a shape."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np

from armnn_py import layers
from armnn_py.building import Argument, Tensor
from armnn_py.building.movement import shuffled_channels
from armnn_py.graph import TensorInfo
from armnn_py.layers import DataLayout, PadMode
from armnn_py.layers.shapes import require
from armnn_py.serializer import names
from armnn_py.serializer.reading.reader import Reading, extents_of, integers, reads
from armnn_py.serializer.schema import Record

_View: TypeAlias = tuple[list[int], Tensor]
"""A tensor, and where in a larger one it starts."""


@reads("Reshape")
def reshape(node: Reading) -> Tensor:
    """Only the declared type tells a scalar, whose target is [1]."""
    target = [] if node.result and node.result.shape == () else node["targetShape"]
    return node.x.apply(layers.Reshape(), integers(target))


@reads("Transpose")
def transpose(node: Reading) -> Tensor:
    return node.x.apply(layers.Transpose(), integers(node["dimMappings"]))


@reads("Permute")
def permute(node: Reading) -> Tensor:
    mappings = list(node["dimMappings"])
    require(sorted(mappings) == list(range(len(mappings))), f"{mappings} is not a permutation")
    return node.x.apply(layers.Transpose(), integers(np.argsort(mappings)))


@reads("ChannelShuffle")
def channel_shuffle(node: Reading) -> Tensor:
    axis = node.x.axis(int(integers(node["axis"])))
    return node.emit(layers.Gather(axis), node.x, shuffled_channels(node.x, axis, node["numGroups"]))


@reads("DepthToSpace")
def depth_to_space(node: Reading) -> Tensor:
    return node.x.apply(layers.DepthToSpace(node["blockSize"], node.layout))


@reads("SpaceToBatchNd", "BatchToSpaceNd")
def space_and_batch(node: Reading) -> Tensor:
    to_batch = node.kind == "SpaceToBatchNd"
    descriptor = layers.SpaceToBatchNd() if to_batch else layers.BatchToSpaceNd()
    parameters = integers(node["blockShape"]), _pairs(node["padList" if to_batch else "crops"])
    if node.layout is DataLayout.NHWC:
        return node.emit(descriptor, node.x, *parameters)
    return node.emit(descriptor, node.x.moveaxis(1, -1), *parameters).moveaxis(-1, 1)


def _pairs(amounts: Sequence[int]) -> Argument:
    require(np.size(amounts) % 2 == 0, f"{amounts} are not pairs")
    return integers(amounts).reshape(-1, 2)


def _scalar(node: Reading, stored: float, like: TensorInfo) -> Tensor:
    value = np.clip(np.nan_to_num(stored), *like.dtype.limits) if like.dtype.is_integer else stored
    with np.errstate(all="ignore"):
        return node.builder.stored(np.array(value).astype(like.dtype.numpy), like)


@reads("Pad")
def pad(node: Reading) -> Tensor:
    """The fill of a quantized tensor is given as the stored integer."""
    mode, info = names.PAD_MODES[node["paddingMode"]], node.x.info
    is_zero = node["padValue"] == (info.quantization.zero_point if info.quantization else 0)
    fill = None if is_zero or mode is not PadMode.CONSTANT else _scalar(node, node["padValue"], info)
    return node.x.apply(layers.Pad(mode), _pairs(node["padList"]), fill)


@reads("Slice")
def slice_box(node: Reading) -> Tensor:
    return node.x.apply(layers.Slice(), integers(node["begin"]), integers(node["size"]))


@reads("StridedSlice")
def strided_slice(node: Reading) -> Tensor:
    descriptor = layers.StridedSlice(**{ours: node[theirs] for theirs, ours in names.SLICE_MASKS.items()})
    return node.x.apply(descriptor, *(integers(node[name]) for name in ("begin", "end", "stride")))


def _vectors(tables: Sequence[Record], count: int, rank: int) -> list[list[int]]:
    vectors = [list(table["data"] or ()) for table in tables]
    require([len(vector) for vector in vectors] == [rank] * count, f"it needs {count} views of {rank} dimensions")
    return vectors


@reads("Concat", "Merger")
def concat(node: Reading) -> Tensor:
    """The origins say where each input goes. `concatAxis` is often left unset."""
    rank = len(extents_of(node.x))
    origins = _vectors(node["viewOrigins"], node.input_count, rank)
    require(all(part.info.rank == rank for part in node.inputs()), "the inputs differ in rank")
    views = sorted(zip(origins, node.inputs(), strict=True), key=lambda view: view[0])
    axes = [axis for axis in range(rank) if any(origin[axis] for origin in origins)]
    if len(axes) > 1:
        return _mosaic(node, views, axes)
    axis = axes[0] if axes else min(node["concatAxis"], rank - 1)
    return node.emit(layers.Concat(axis), *(part for _, part in views))


def _mosaic(node: Reading, views: Sequence[_View], axes: Sequence[int]) -> Tensor:
    """Joins views that lie side by side along several axes, strip by strip."""
    if not axes:
        require(len(views) == 1, "its views overlap or leave a gap")
        return views[0][1]
    axis, strips = axes[0], []
    spans = [(origin[axis], origin[axis] + part.info.static_shape[axis]) for origin, part in views]
    for start, end in pairwise(sorted({0, *(bound for span in spans for bound in span)})):
        crossing = []
        for (origin, part), (first, last) in zip(views, spans, strict=True):
            if first <= start < last:
                begin, size = [0] * len(origin), list(part.info.static_shape)
                begin[axis], size[axis] = start - first, end - start
                crossing.append((origin, _box(part, begin, size)))
        strips.append(_mosaic(node, crossing, axes[1:]))
    require(strips, "its views overlap or leave a gap")
    return node.emit(layers.Concat(axis), *strips)


def _box(x: Tensor, begin: list[int], size: Sequence[int]) -> Tensor:
    whole = [-1 if extent is None else extent for extent in extents_of(x)]
    is_whole = list(size) == whole and not any(begin)
    return x if is_whole else x.apply(layers.Slice(), integers(begin), integers(size))


@reads("Splitter")
def splitter(node: Reading) -> Sequence[Tensor | None]:
    """Views may be any boxes. A size of 0 stands for an extent that is unknown."""
    shape, count = extents_of(node.x), len(node.layer.outputs)
    origins = _vectors(node["origins"]["viewOrigins"], count, len(shape))
    sizes = [[extent or -1 for extent in size] for size in _vectors(node["viewSizes"], count, len(shape))]
    cut = [axis for axis, extent in enumerate(shape) if any(size[axis] != (extent or -1) for size in sizes)]
    if len(cut) == 1:
        lengths = [size[cut[0]] for size in sizes]
        if [*(origin[cut[0]] for origin in origins), shape[cut[0]]] == list(accumulate(lengths, initial=0)):
            split = layers.Split(count)
            return node.builder.layer(split, node.x, cut[0], integers(lengths), output=node.layer.outputs)
    views = enumerate(zip(origins, sizes, strict=True))
    return [_box(node.x, *view) if index in node.used_outputs else None for index, view in views]


@reads("ScatterNd")
def scatter_nd(node: Reading) -> Tensor:
    updates = node.input(2)
    x = node.x if node["m_InputEnabled"] else _filled(node, 0, updates.info)
    return node.emit(layers.ScatterNd(names.SCATTERS[node["m_Function"]]), x, node.input(1), updates)


@reads("Tile")
def tile(node: Reading) -> Tensor:
    return node.emit(layers.Tile(), node.x, integers(node["m_Multiples"]))


@reads("Fill")
def fill(node: Reading) -> Tensor:
    return _filled(node, node["value"], node.result or TensorInfo(()))


def _filled(node: Reading, real: float, like: TensorInfo) -> Tensor:
    """The first input is the shape, but Arm NN goes by the declared result where it has one."""
    declared = node.result is not None and node.result.is_static and node.x.value is None
    shape = integers(node.result.static_shape) if node.result and declared else node.x
    value = _scalar(node, like.with_shape(()).quantize(real).item() if like.quantization else real, like)
    return value.apply(layers.BroadcastTo(), shape)


@reads("Rank")
def rank(node: Reading) -> Tensor:
    return node.x.apply(layers.ShapeOf()).shape.reshape()
