"""Elementwise operators that take more than one layer."""

from __future__ import annotations

import math

import numpy as np

from armnn_py import layers
from armnn_py.building import Tensor
from armnn_py.converters.tflite.node import TfliteOperator, converts
from armnn_py.errors import FormatError
from armnn_py.graph import DataType, TensorInfo
from armnn_py.layers import BinaryOperation, ElementwiseBinary


@converts("ADD", "SUB")
def add_or_subtract(node: TfliteOperator) -> Tensor:
    operands, result = node.inputs(2), node.result
    if node.flag("pot_scale_int16") and all(map(_is_fixed_point, (result, *(x.info for x in operands)))):
        # That kernel rounds a finer operand to the result's scale first.
        for index, x in enumerate(operands):
            if _scale(x.info) < _scale(result):
                operands[index] = node.emit(layers.Quantize(), x.apply(layers.Dequantize()))
    return node.activated(node.emit(ElementwiseBinary(BinaryOperation[node.kind]), *operands))


def _is_fixed_point(info: TensorInfo) -> bool:
    """Whether these are 16-bit numbers whose scale is a power of two."""
    return info.dtype is DataType.INT16 and math.frexp(_scale(info))[0] == 0.5


def _scale(info: TensorInfo) -> float:
    return 0.0 if info.quantization is None else info.quantization.scale


@converts("ADD_N")
def add_n(node: TfliteOperator) -> Tensor:
    return sum(node.inputs()[1:], node.input(0))


@converts("RIGHT_SHIFT")
def right_shift(node: TfliteOperator) -> Tensor:
    x = node.input(0)
    bits = node.input(1).clip(0, 8 * x.dtype.numpy.itemsize - 1)
    return node.emit(ElementwiseBinary(BinaryOperation.RIGHT_SHIFT), x, bits)


@converts("SELECT")
def select(node: TfliteOperator) -> Tensor:
    condition, if_true, if_false = node.inputs(3)
    if condition.info.rank == 1 and (rank := if_true.info.rank or 0) > 1:
        # Here a vector chooses along the first axis, not the last.
        condition = condition.along(0, rank)
    return node.emit(layers.Select(), condition, if_true, if_false)


@converts("BUCKETIZE")
def bucketize(node: TfliteOperator) -> Tensor:
    """Counts the boundaries that each element has reached."""
    boundaries = np.array(node.options.get("boundaries", []), np.float32)
    if (np.diff(boundaries) < 0).any():
        raise FormatError(f"the boundaries {boundaries} are not sorted")
    x = node.input(0)
    x = x.cast(DataType.FLOAT32) if x.dtype.is_integer else x
    reached = (x.unsqueeze(-1) < boundaries).select(0, 1)
    return node.emit(layers.Reduce(layers.ReduceOperation.SUM), reached, [-1])


@converts("FAKE_QUANT")
def fake_quant(node: TfliteOperator) -> Tensor:
    """Rounds to a grid of 2**bits values, shifted so that it holds zero."""
    options = node.options
    low, high, bits = np.float32(options["min"]), np.float32(options["max"]), options["num_bits"]
    if not (low < high and 2 <= bits <= 16):
        raise FormatError(f"the range [{low}, {high}] cannot be cut into {bits} bits")
    steps = np.float32(2**bits - 1 - options["narrow_range"])
    scale = (high - low) / steps
    zero = np.floor(np.clip(-low / scale, 0, steps) + 0.5)
    low, high = -zero * scale, (steps - zero) * scale
    position = (node.input().clip(low, high) - float(low)) * float(1 / scale)
    return (position + 0.5).floor() * float(scale) + float(low)
