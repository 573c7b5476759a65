"""Brings matrix products into the forms that backends run best."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from armnn_py.graph import Layer, is_a
from armnn_py.graph.traits import MatrixProduct
from armnn_py.layers import BatchMatMul, FullyConnected
from armnn_py.optimizer.passes.dead_layers import remove_if_unused
from armnn_py.optimizer.passes.editing import derived_constant, reconnect, reshaped, substitute
from armnn_py.optimizer.passes.permuting import is_rising, transposed, untransposed
from armnn_py.optimizer.passes.reshapes import unreshaped


def matmul_to_fully_connected(layer: Layer[BatchMatMul]) -> bool:
    """A float product with one constant matrix becomes FullyConnected, into which a bias and a ReLU can fuse."""
    if not _has_weights(layer):
        return False
    matrix, flipped = layer.inputs[1].producer, layer.descriptor.transpose_b
    # Products that share the matrix go on sharing it.
    sharing = [use.layer for use in matrix.consumers if use.index == 1 and is_a(use.layer, BatchMatMul)]
    flat = reshaped(layer, matrix, matrix.info.static_shape[-2:])
    weights = flat if flipped else transposed(layer, flat, (1, 0))
    for product in sharing:
        if product.descriptor.transpose_b == flipped and _has_weights(product):
            substitute(product, FullyConnected(keep_dims=True), product.inputs[0].producer, weights)
    remove_if_unused([flat.layer])
    return True


def _has_weights(layer: Layer[BatchMatMul]) -> bool:
    (a, b), result = layer.inputs, layer.output.info
    if b.value is None or layer.descriptor.transpose_a or a.info.rank is None or b.value.ndim > a.info.rank:
        return False
    one_matrix = b.value.ndim == 2 or (math.prod(b.value.shape[:-2]) == 1 and not b.info.is_per_axis)
    # On quantized data the two layers round differently.
    return one_matrix and b.value.size > 0 and a.info.dtype.is_float and result.dtype.is_float


def fuse_transpose(layer: Layer[Any]) -> bool:
    """A Transpose before a matrix product goes into the order of its constant weights, or into its flags."""
    return _reorder_weights(layer) or (is_a(layer, BatchMatMul) and _set_flag(layer))


def _set_flag(layer: Layer[BatchMatMul]) -> bool:
    for slot, flag in zip(layer.inputs, ("transpose_a", "transpose_b"), strict=True):
        source, order = untransposed(slot.producer) or (None, ())
        rank = len(order)
        if source is not None and order == (*range(rank - 2), rank - 1, rank - 2):
            layer.descriptor = replace(layer.descriptor, **{flag: not getattr(layer.descriptor, flag)})
            reconnect(slot, source)
            return True
    return False


def _reorder_weights(layer: Layer[Any]) -> bool:
    """A transpose within each row, as before the flatten of a CNN, only changes the order in which a row is summed."""
    data, weights = layer.inputs[:2]
    rows = unreshaped(data.producer) or data.producer
    plain = untransposed(rows)
    if plain is None or weights.value is None or weights.value.ndim != 2 or not rows.info.is_known:
        return False
    if (product := layer.trait(MatrixProduct)) is None or (is_a(layer, BatchMatMul) and layer.descriptor.transpose_a):
        return False
    axis = 1 - product.filter_axis % 2
    quantization, depth = weights.info.quantization, weights.value.shape[axis]
    if quantization is not None and quantization.axis is not None and quantization.axis % 2 == axis:
        return False
    source, order = plain
    shape = source.info.static_shape
    first = next((at for at in range(len(shape)) if math.prod(shape[at:]) == depth), None)
    if first is None or not depth or order[:first] != tuple(range(first)) or is_rising(order):
        return False
    stored_at = np.arange(depth).reshape(shape[first:]).transpose([each - first for each in order[first:]]).ravel()
    reconnect(weights, derived_constant(weights.producer, weights.value.take(np.argsort(stored_at), axis)))
    reconnect(data, reshaped(data.producer.layer, source, data.info.static_shape))
    return True
