"""Recognises the dilated convolution that TensorFlow spells with SpaceToBatch and BatchToSpace."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.graph import Array, InputSlot, Layer, is_a
from armnn_py.graph.symbols import is_symbolic
from armnn_py.graph.traits import HasWeights, ReadsWindows
from armnn_py.layers.reshaping import Reshaping
from armnn_py.layers.windows import Sliding, has_channels_first
from armnn_py.optimizer.passes.editing import reshaped, substitute
from armnn_py.optimizer.passes.padding import explicit_padding


def fuse_dilation(gather: Layer[layers.BatchToSpaceNd]) -> bool:
    """SpaceToBatchNd -> convolution -> BatchToSpaceNd becomes one convolution, dilated by the block shape."""
    result = _past_reshape(gather.inputs[0])
    conv = result.sole_producer(Sliding)
    if conv is None or not (conv.trait(HasWeights) and conv.trait(ReadsWindows)):
        return False
    if conv.descriptor.stride != (1, 1) or has_channels_first(conv):
        return False
    spread = _past_reshape(conv.inputs[0]).producer.layer
    if not is_a(spread, layers.SpaceToBatchNd) or not spread.output.info.is_known:
        return False
    if (own := explicit_padding(conv)) is None:
        return False
    x, y = spread.inputs[0].producer, gather.output.info
    if not all(info.is_known and info.size != 0 and not info.is_per_axis for info in (x.info, y)):
        return False
    if not all(x.info.same_elements(slot.info) for slot in (spread.output, conv.inputs[0])):
        return False
    if not y.same_elements(conv.output.info) or not gather.inputs[0].info.is_known:
        return False
    # A sequence is convolved as an image with one row or one column.
    flat = None if x.info.rank == 4 else 1 if conv.inputs[0].info.static_shape[1] == 1 else 2
    ends = (spread.output, conv.inputs[0].producer), (gather.inputs[0].producer, conv.output)
    if any(_as_image(outer.info.static_shape, flat) != inner.info.shape for outer, inner in ends):
        return False
    (blocks, paddings), (same_blocks, crops) = _blocking(spread, flat), _blocking(gather, flat)
    if blocks.shape != (2,) or not np.array_equal(blocks, same_blocks):
        return False
    padding = paddings + np.array(own) * blocks[:, None] - crops
    if any(map(is_symbolic, padding.flat)) or padding.min() < 0:
        return False
    dilated = replace(conv.descriptor, dilation=(blocks * conv.descriptor.dilation).tolist(), padding=padding.tolist())
    image = reshaped(spread, x, _as_image(x.info.static_shape, flat))
    if flat is None:
        substitute(gather, dilated, image, *conv.sources[1:])
    else:
        fused = gather.network.add(dilated, image, *conv.sources[1:], output=y, trusted=True)
        fused.absorb(conv)
        substitute(gather, layers.Reshape(), fused, y.static_shape)
    return True


def _past_reshape(slot: InputSlot) -> InputSlot:
    reshape = slot.sole_producer(Reshaping)
    return slot if reshape is None or not reshape.inputs[0].info.same_elements(slot.info) else reshape.inputs[0]


def _as_image(shape: tuple[int, ...], flat: int | None) -> tuple[int, ...]:
    return shape if flat is None else (*shape[:flat], 1, *shape[flat:])


def _blocking(layer: Layer[Any], flat: int | None) -> tuple[Array, Array]:
    """The block shape and the margins for the axes of the image. Both are known, as the layer's shape is."""
    blocks = np.asarray(layer.inputs[1].formulas, np.int64).ravel()
    margins = np.asarray(layer.inputs[2].formulas, object).reshape(-1, 2)
    if flat is None:
        return blocks, margins
    return np.insert(blocks, flat - 1, 1), np.insert(margins, flat - 1, 0, axis=0)
