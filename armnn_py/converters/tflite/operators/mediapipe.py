"""MediaPipe's custom operators. Their options are the bytes of TFLite's C structures."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.building.movement import window_taps
from armnn_py.converters.tflite.node import TfliteOperator, converts, fused_clamp
from armnn_py.errors import FormatError, UnsupportedError
from armnn_py.graph import Operand
from armnn_py.layers import Padding, PoolingFunction

_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}


def _fields(node: TfliteOperator, count: int) -> tuple[Any, ...]:
    """The padding, the stride as (height, width), and the further 32-bit fields."""
    if len(node.custom_options) < 4 * count:
        raise FormatError(f"its options take {4 * count} bytes, not {len(node.custom_options)}")
    padding, stride_width, stride_height, *further = struct.unpack_from(f"<{count}i", node.custom_options)
    if padding not in _PADDINGS:
        raise FormatError(f"{padding} is not a kind of padding")
    return _PADDINGS[padding], (stride_height, stride_width), *further


def _pooling(node: TfliteOperator) -> tuple[layers.Pooling2d, tuple[float, float]]:
    padding, stride, width, height, activation = _fields(node, 6)
    return layers.Pooling2d(PoolingFunction.MAX, (height, width), stride=stride, padding=padding), fused_clamp(
        activation
    )


@converts("Convolution2DTransposeBias")
def transpose_convolution(node: TfliteOperator) -> Tensor:
    padding, stride = _fields(node, 3)
    layer = layers.TransposeConvolution2d(stride=stride, padding=padding)
    x, weights, bias = node.inputs(3)
    # Several output sizes shrink to one input size. The file says which is meant, unless it is the usual one.
    (usual,) = layer.infer(*(Operand(each.info) for each in (x, weights)))
    declared = node.result
    unusual = usual.is_static and declared.is_static and declared.rank == 4 and declared.shape != usual.shape
    return node.emit(layer, x, weights, bias, declared.static_shape if unusual else None)


@converts("MaxPoolingWithArgmax2D")
def max_pool_with_argmax(node: TfliteOperator) -> list[Tensor]:
    """The second result is the first place in the window that holds the maximum, plus 0.1, as a float."""
    x, (pooling, clamp) = node.input(), _pooling(node)
    maxima = x.apply(pooling)
    if pooling.padding is Padding.SAME:
        covered = (maxima.extent([1, 2]) - 1) * pooling.stride + pooling.size
        missing = node.builder.vector(0, (covered - x.extent([1, 2])).maximum(0), 0)
        x = x.pad(missing / 2, (missing + 1) / 2, -np.inf)
    *taps, _ = window_taps(x, (1, *pooling.size, 1), (1, *pooling.stride, 1), (1, 1, 1, 1))
    places = x.like(len(taps) + 0.1)
    for place, seen in reversed(list(enumerate(taps))):
        places = places.unless(seen.equals(maxima), place + 0.1)
    return [maxima.clamp(*clamp), places if taps else places.broadcast_to(maxima.shape)]


@converts("MaxUnpooling2D")
def max_unpool(node: TfliteOperator) -> Tensor:
    """Each pixel becomes a window that holds it at its recorded place, and zeros elsewhere."""
    (x, places), (pooling, _) = node.inputs(2), _pooling(node)
    if pooling.stride != pooling.size:
        raise UnsupportedError(f"the stride {pooling.stride} must equal the window's size {pooling.size}")
    height, width = pooling.size
    chosen = places.unsqueeze(2, 4).floor().equals(np.arange(height * width).reshape(height, 1, width, 1))
    return x.unsqueeze(2, 4).where(chosen, 0).reshape(x.shape * [1, height, width, 1])
