"""Fuses a Pad into the window that slides over its result."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from armnn_py.graph import Layer, OutputSlot, is_a
from armnn_py.graph.symbols import is_symbolic
from armnn_py.layers import Activation, Pad, PadMode, PoolingFunction
from armnn_py.layers.elementwise import UNCLAMPED
from armnn_py.layers.pooling import Pooling
from armnn_py.layers.windows import Pads, Sliding, windows_of
from armnn_py.optimizer.passes.editing import reconnect


def fuse_pad(layer: Layer[Sliding]) -> bool:
    """Pad -> convolution or pooling becomes that layer with wider padding. The Pad goes with its last consumer."""
    pad, window = layer.inputs[0].producer.layer, layer.descriptor
    if not is_a(pad, Pad):
        return False
    source = pad.inputs[0].producer
    if not source.info.same_elements(pad.output.info) or source.info.is_per_axis:
        return False
    added, own, fill = _spatial_padding(pad, window), explicit_padding(layer), _real_fill(pad)
    if added is None or own is None or fill is None or source.info.size == 0:
        return False
    padding = tuple((a + c, b + d) for (a, b), (c, d) in zip(added, own, strict=True))
    if not isinstance(window, Pooling):
        # A convolution pads with real zero, so any other fill has to stay a layer.
        fits, fused = fill == 0, replace(window, padding=padding)
    elif window.function is PoolingFunction.MAX:
        # A maximum ignores padding, which is the same only for a fill that never wins and never fills a window.
        never_alone = all(max(pair) < size for pair, size in zip(padding, window.size, strict=True))
        fits = fill <= _least_value(source) and never_alone and max(window.dilation) == 1 and not window.ceil_mode
        fused = replace(window, padding=padding)
    else:
        # The zeros count in a mean, so the pooling's own padding must count too.
        fits = fill == 0 and (window.count_padding or not np.any(own)) and not window.ceil_mode
        fused = replace(window, padding=padding, count_padding=True)
    # Padding alone makes no window, so this asks that there be data.
    fits = fits and all(extent > 0 for extent in window.layout.split(source.info.static_shape)[1])
    if fits:
        layer.descriptor = fused
        reconnect(layer.inputs[0], source)
    return fits


def explicit_padding(layer: Layer[Sliding]) -> Pads | None:
    """The layer's own padding in numbers, if those are known and the same in every call."""
    if not all(slot.info.is_known for slot in layer.inputs[:2]):
        return None
    pads = tuple((window.before, window.after) for window in windows_of(layer))
    return None if any(is_symbolic(amount) for pair in pads for amount in pair) else pads


def _spatial_padding(pad: Layer[Pad], window: Sliding) -> Pads | None:
    """The Pad's amounts, if it leaves the batch and the channels alone."""
    amounts = pad.inputs[1].value
    if amounts is None:
        return None
    batch, spatial, channels = window.layout.split(amounts.reshape(-1, 2).tolist())
    return None if any(batch + channels) else tuple((before, after) for before, after in spatial)


def _real_fill(pad: Layer[Pad]) -> float | None:
    fill, result = pad.inputs[2], pad.output.info
    if pad.descriptor.mode is not PadMode.CONSTANT or result.dtype.numpy.kind == "c":
        return None
    if fill.source is None:
        return 0.0
    return None if fill.value is None else result.dequantize(result.quantize(fill.info.dequantize(fill.value))).item()


def _least_value(slot: OutputSlot) -> float:
    """No element is below this, by its type or by a ReLU that made it."""
    descriptor, info = slot.layer.descriptor, slot.info
    bounds = descriptor.bounds if isinstance(descriptor, Activation) else getattr(descriptor, "clamp", None)
    low, _ = bounds or UNCLAMPED
    if info.quantization is None and info.dtype.is_integer:
        return info.dtype.limits[0]
    return -math.inf if info.quantization is None and low == -math.inf else float(info.dequantize(info.quantize(low)))
