"""The rules for every layer: Arm NN's do not clamp, and keep to one element type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.backends.rescaling import real_bias
from armnn_py.building import Tensor
from armnn_py.graph import DataType, Quantization, TensorInfo, is_a
from armnn_py.graph.traits import MovesData
from armnn_py.layers.convolution import Weighted
from armnn_py.layers.elementwise import UNCLAMPED, Clamping
from armnn_py.serializer.writing.writer import SPELLINGS, Writing, need, rewrites


def separate_clamp(layer: Writing[Any]) -> Tensor | None:
    if not isinstance(layer.descriptor, Clamping) or layer.descriptor.clamp == UNCLAMPED:
        return None
    unclamped = layer.emit(replace(layer.descriptor, clamp=UNCLAMPED), *layer.layer.sources)
    return unclamped.clamp(*layer.descriptor.clamp)


def _is_real(info: TensorInfo) -> bool:
    return info.dtype.is_float or info.quantization is not None


def _needs_float(layer: Writing[Any]) -> bool:
    infos = [slot.info for slot in (*layer.layer.sources, *layer.layer.outputs) if slot]
    if any(info.dtype.is_float for info in infos) and len({info.dtype for info in infos if _is_real(info)}) > 1:
        return True
    if isinstance(layer.descriptor, Weighted) and layer.x.info.quantization is not None:
        weights, bias = layer.input(1).info, layer.input(2).info if layer.has(2) else None
        if weights.quantization is None or layer.x.info.is_per_axis or layer.result.is_per_axis:
            return True
        if (axis := weights.quantization.axis) is not None:
            fits = weights.rank and axis % weights.rank == layer.descriptor.filter_axis
            if not fits or any(weights.quantization.zero_points):
                return True
        # Arm NN also takes int8 weights with scales along an axis for uint8 data.
        alike = weights.dtype is (layer.x.dtype if axis is None else DataType.INT8)
        plain = layer.x.dtype is layer.result.dtype and (bias is None or bias.dtype is DataType.INT32)
        return not (alike and plain and (axis is None or layer.x.dtype is not DataType.INT16))
    quantized = {info.dtype for info in infos if info.quantization is not None}
    return len(quantized) > 1 or any(info.is_per_axis for info in infos)


def in_float32(x: Tensor) -> Tensor:
    return x if x.dtype is DataType.FLOAT32 or not _is_real(x.info) else x.apply(layers.Dequantize())


def compute_in_float(layer: Writing[Any]) -> Sequence[Tensor] | None:
    mixes_types = SPELLINGS[type(layer.descriptor)].mixes_types
    return _in_float_throughout(layer) if not mixes_types and _needs_float(layer) else None


@rewrites(layers.ElementwiseUnary, layers.LayerNormalization, layers.LogSoftmax)
def without_quantized_form(layer: Writing[Any]) -> Sequence[Tensor] | None:
    if is_a(layer.layer, layers.ElementwiseUnary) and layer.descriptor.operation is not layers.UnaryOperation.FLOOR:
        return None
    is_quantized = any(slot.info.quantization for slot in (*layer.layer.sources, *layer.layer.outputs) if slot)
    return _in_float_throughout(layer) if is_quantized else None


def _in_float_throughout(layer: Writing[Any]) -> Sequence[Tensor]:
    """Dequantizes the operands and quantizes the result, which is what Arm NN's CpuRef does within a layer anyway."""
    has_bias = isinstance(layer.descriptor, Weighted) and layer.has(2) and layer.input(2).dtype.is_integer
    sources = [layer.input(slot.index) if slot.source else None for slot in layer.layer.inputs]
    if has_bias:
        bias = layer.constant(2)
        real = real_bias(layer.x.info, layer.input(1).info, bias.info, bias.value)
        sources[2] = layer.stored(real.astype(np.float32), 2, TensorInfo(None))
    if isinstance(layer.descriptor, Weighted):
        need(
            _is_real(layer.result) and _is_real(layer.input(1).info), "weights and results that are not plain integers"
        )
    operands = [source and in_float32(source) for source in sources]
    results = layer.builder.layer(layer.descriptor, *operands)
    return [new.converted(old.info) for new, old in zip(results, layer.layer.outputs, strict=True)]


def requantize_apart(layer: Writing[Any]) -> Sequence[Tensor] | None:
    """Arm NN may run a layer that moves data by copying bytes."""
    moves, outputs = layer.descriptor.trait(MovesData), layer.layer.outputs
    if moves is None or moves.joins or all(layer.x.info.same_elements(slot.info) for slot in outputs):
        return None
    if is_a(layer.layer, layers.Pad):
        return [layer.x.converted(layer.result).apply(layer.descriptor, *layer.layer.sources[1:])]
    results = layer.builder.layer(layer.descriptor, *layer.layer.sources)
    return [new.converted(old.info) for new, old in zip(results, outputs, strict=True)]


def correct_bias_scale(layer: Writing[Any]) -> None:
    """We count a bias in units of input scale times weight scale. Arm NN goes by the scale that it declares."""
    if not isinstance(layer.descriptor, Weighted) or not layer.has(2):
        return
    x, weights, bias = layer.x.info.quantization, layer.input(1).info.quantization, layer.input(2)
    if x is None or weights is None or not bias.dtype.is_integer:
        return
    scales, declared = np.float32(x.scale) * np.array(weights.scales, np.float32), bias.info.quantization
    expected = Quantization(scales, 0, None if weights.axis is None else 0)
    alike = declared and (declared.zero_points, declared.axis) == (expected.zero_points, expected.axis)
    if declared and alike and np.allclose(declared.scales, scales, rtol=1e-6, atol=0):
        return
    info = TensorInfo(None, bias.dtype, expected)
    layer.stored(layer.constant(2).value.ravel(), 2, info).slot.connect(layer.layer.inputs[2])


GENERAL_RULES = (separate_clamp, compute_in_float, requantize_apart, correct_bias_scale)
