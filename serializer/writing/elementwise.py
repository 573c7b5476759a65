"""Layers that work element by element, and those that choose between branches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armnn_py import layers
from armnn_py.backends.cpu_ref import evaluate
from armnn_py.errors import UnsupportedError
from armnn_py.graph import DataType, OutputSlot, Quantization, TensorInfo
from armnn_py.layers import ActivationFunction, BinaryOperation, UnaryOperation
from armnn_py.serializer import names
from armnn_py.serializer.branches import merge_inputs
from armnn_py.serializer.names import name_of
from armnn_py.serializer.writing.types import converted, in_float, in_float32
from armnn_py.serializer.writing.writer import Draft, Writing, extents_of, need, rewrites, spelled, writes

_GELUS = (ActivationFunction.GELU, ActivationFunction.GELU_TANH)
_INTERPOLATED_IN_INT16 = (
    ActivationFunction.SIGMOID,
    ActivationFunction.TANH,
    UnaryOperation.EXP,
    UnaryOperation.LOG,
    UnaryOperation.RSQRT,
)
# Abramowitz and Stegun, 7.1.26: erfc(z) is a polynomial in t = 1 / (1 + p * z), times exp(-z * z), within 1.5e-7.
_ERFC_P, _ERFC_COEFFICIENTS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
_ERFC_VANISHES = 12.0


def _unary(layer: Writing[Any], operation: UnaryOperation, x: OutputSlot) -> OutputSlot:
    return layer.add(layers.ElementwiseUnary(operation), x)


def _binary(layer: Writing[Any], operation: BinaryOperation, a: OutputSlot, b: OutputSlot | float) -> OutputSlot:
    other = b if isinstance(b, OutputSlot) else np.array(b, a.info.dtype.numpy)
    return layer.add(layers.ElementwiseBinary(operation), a, other)


def _linear(layer: Writing[Any], x: OutputSlot, a: float, b: float = 0.0) -> OutputSlot:
    return layer.add(layers.Activation(ActivationFunction.LINEAR, a, b), x)


@rewrites(layers.Activation, layers.ElementwiseUnary)
def look_up(layer: Writing[layers.Activation | layers.ElementwiseUnary]) -> OutputSlot | None:
    """A table gives the exact steps of a quantized function that Arm NN lacks, or that TFLite interpolates."""
    descriptor, x = layer.descriptor, layer.x.info
    function = descriptor.function if isinstance(descriptor, layers.Activation) else descriptor.operation
    is_interpolated = x.dtype is DataType.INT16 and function in _INTERPOLATED_IN_INT16
    if x.quantization is None or not layer.release.has("Cast") or not (function in _GELUS or is_interpolated):
        return None
    # Gather counts a negative index from the end, so the table is in the order of the bit patterns.
    steps = np.arange(256**x.dtype.numpy.itemsize).astype(x.dtype.numpy)
    (table,) = evaluate(layer.layer, [steps])
    indices = layer.add_layer(layers.Cast(DataType.INT32), layer.x, output=TensorInfo(None, DataType.INT32)).output
    return layer.add(layers.Gather(), layer.stored(table, layer.x, layer.result), indices)


def _erfc(layer: Writing[Any], z: OutputSlot) -> OutputSlot:
    """For z from 0 up."""
    divisor = _linear(layer, z, _ERFC_P, 1.0)
    total = _unary(layer, UnaryOperation.EXP, _linear(layer, _binary(layer, BinaryOperation.MUL, z, z), -1.0))
    polynomial = _linear(layer, z, 0.0)
    for coefficient in _ERFC_COEFFICIENTS:
        polynomial = _binary(layer, BinaryOperation.DIV, _linear(layer, polynomial, 1.0, coefficient), divisor)
    return _binary(layer, BinaryOperation.MUL, polynomial, total)


def _bounded_magnitude(layer: Writing[Any], x: OutputSlot) -> OutputSlot:
    return layer.add(layers.Activation.clamping(0.0, _ERFC_VANISHES), _unary(layer, UnaryOperation.ABS, x))


@rewrites(layers.Activation)
def spell_out_gelu(layer: Writing[layers.Activation]) -> OutputSlot | None:
    """relu(x) - |x| / 2 * erfc(|x| / sqrt(2))."""
    if layer.descriptor.function is not ActivationFunction.GELU or layer.release.has("Gelu"):
        return None
    x = in_float32(layer, layer.x)
    magnitude = _bounded_magnitude(layer, x)
    tail = _erfc(layer, _linear(layer, magnitude, math.sqrt(0.5)))
    dip = _binary(layer, BinaryOperation.MUL, _linear(layer, magnitude, 0.5), tail)
    return converted(layer, _binary(layer, BinaryOperation.SUB, layer.add(layers.Activation(), x), dip), layer.result)


@rewrites(layers.Activation)
def spell_out_gelu_by_tanh(layer: Writing[layers.Activation]) -> OutputSlot | None:
    """x * sigmoid(c * (x + 0.044715 * x**3))."""
    if layer.descriptor.function is not ActivationFunction.GELU_TANH:
        return None
    x, c, times = in_float(layer, layer.x), math.sqrt(8 / math.pi), layers.ElementwiseBinary(BinaryOperation.MUL)
    factor = layer.add(layers.Activation(ActivationFunction.LINEAR, 0.044715 * c, c), layer.add(times, x, x))
    gate = layer.add(layers.Activation(ActivationFunction.SIGMOID), layer.add(times, x, factor))
    return converted(layer, layer.add(times, x, gate), layer.result)


@rewrites(layers.Activation)
def spell_out_soft_relu(layer: Writing[layers.Activation]) -> OutputSlot | None:
    """relu(x) + log(1 + exp(-|x|)). The schema has SoftReLu, but real readers take it for Sigmoid."""
    if layer.descriptor.function is not ActivationFunction.SOFT_RELU:
        return None
    x = rest = in_float(layer, layer.x)
    for operation in (UnaryOperation.ABS, UnaryOperation.NEG, UnaryOperation.EXP):
        rest = layer.add(layers.ElementwiseUnary(operation), rest)
    rest = layer.add(layers.Activation(ActivationFunction.LINEAR, 1.0, 1.0), rest)
    terms = layer.add(layers.Activation(), x), layer.add(layers.ElementwiseUnary(UnaryOperation.LOG), rest)
    return converted(layer, layer.add(layers.ElementwiseBinary(BinaryOperation.ADD), *terms), layer.result)


@writes(layers.Activation, knowing="function a b")
def activation(layer: Writing[layers.Activation]) -> Draft:
    name = spelled(names.ACTIVATIONS, layer.descriptor.function)
    parameters = {each: getattr(layer.descriptor, each) for each in names.ACTIVATION_PARAMETERS.get(name, "")}
    return Draft("Activation", {"activationFunction": name} | ({"a": 1.0, "b": 1.0} if name == "TanH" else parameters))


def _check_logic(layer: Writing[Any], is_logical: bool) -> None:
    need(is_logical == (layer.x.info.dtype is DataType.BOOL), "bool for logic, and numbers for arithmetic")


@writes(layers.ElementwiseUnary, knowing="operation")
def unary(layer: Writing[layers.ElementwiseUnary]) -> Draft:
    operation = layer.descriptor.operation
    _check_logic(layer, operation is UnaryOperation.LOGICAL_NOT)
    if layer.release.has("ElementwiseUnary") and (name := name_of(names.UNARY, operation)):
        return Draft("ElementwiseUnary", {"operation": name})
    if name := name_of(names.UNARY_LAYERS, operation):
        return Draft(name)
    if name := name_of(names.UNARY_ACTIVATIONS, operation):
        return Draft("Activation", {"activationFunction": name})
    if operation is UnaryOperation.NEG:
        return Draft("Activation", {"activationFunction": "Linear", "a": -1.0})
    return Draft("ElementwiseUnary", {"operation": spelled(names.UNARY, operation)})


@rewrites(layers.ElementwiseUnary)
def spell_out_erf(layer: Writing[layers.ElementwiseUnary]) -> OutputSlot | None:
    """sign(x) * (1 - erfc(|x|))."""
    if layer.descriptor.operation is not UnaryOperation.ERF:
        return None
    x = in_float32(layer, layer.x)
    sign = layer.add(layers.Activation.clamping(-1.0, 1.0), _linear(layer, x, 1e30))
    magnitude = _linear(layer, _erfc(layer, _bounded_magnitude(layer, x)), -1.0, 1.0)
    return converted(layer, _binary(layer, BinaryOperation.MUL, sign, magnitude), layer.result)


@rewrites(layers.ElementwiseUnary)
def negate_integers(layer: Writing[layers.ElementwiseUnary]) -> OutputSlot | None:
    """Arm NN's unary operations go through float32, which loses bits. Its binary ones do not."""
    operation = layer.descriptor.operation
    if layer.x.info.dtype is not DataType.INT32 or operation not in (UnaryOperation.NEG, UnaryOperation.ABS):
        return None
    negated = _binary(layer, BinaryOperation.MUL, layer.x, -1)
    return negated if operation is UnaryOperation.NEG else _binary(layer, BinaryOperation.MAXIMUM, layer.x, negated)


@rewrites(layers.ElementwiseUnary)
def ceil_by_floor(layer: Writing[layers.ElementwiseUnary]) -> OutputSlot | None:
    if layer.release.has("ElementwiseUnary") or layer.descriptor.operation is not UnaryOperation.CEIL:
        return None
    negate = layers.ElementwiseUnary(UnaryOperation.NEG)
    floor = layer.add(layers.ElementwiseUnary(UnaryOperation.FLOOR), layer.add(negate, in_float(layer, layer.x)))
    return converted(layer, layer.add(negate, floor), layer.result)


@rewrites(layers.ElementwiseUnary)
def exp_by_sigmoids(layer: Writing[layers.ElementwiseUnary]) -> OutputSlot | None:
    """exp(x) = sigmoid(x) / sigmoid(-x), and 20.08 cannot read Exp."""
    if layer.release.has("ElementwiseUnary") or layer.descriptor.operation is not UnaryOperation.EXP:
        return None
    need(layer.x.info.dtype is not DataType.FLOAT16, "a later release for Exp in float16")
    x, sigmoid = in_float(layer, layer.x), layers.Activation(ActivationFunction.SIGMOID)
    above, below = (layer.add(sigmoid, each) for each in (x, layer.add(layers.ElementwiseUnary(UnaryOperation.NEG), x)))
    return converted(layer, layer.add(layers.ElementwiseBinary(BinaryOperation.DIV), above, below), layer.result)


@rewrites(layers.ElementwiseBinary, layers.Comparison, layers.BatchMatMul)
def match_ranks(layer: Writing[Any]) -> OutputSlot | None:
    if len({each.info.rank for each in layer.inputs}) == 1 or not all(each.info.is_static for each in layer.inputs):
        return None
    rank = len(extents_of(layer.layer.output))
    operands = [layer.reshape(each, ((1,) * rank + extents_of(each))[-rank:]) for each in layer.inputs]
    return layer.emit(layer.descriptor, *operands)


@rewrites(layers.ElementwiseBinary)
def square_the_difference(layer: Writing[layers.ElementwiseBinary]) -> OutputSlot | None:
    if layer.release.has("ElementwiseBinary") or layer.descriptor.operation is not BinaryOperation.SQUARED_DIFFERENCE:
        return None
    operands = [in_float(layer, each) for each in layer.inputs]
    difference = layer.add(layers.ElementwiseBinary(BinaryOperation.SUB), *operands)
    square = layer.add(layers.ElementwiseBinary(BinaryOperation.MUL), difference, difference)
    return converted(layer, square, layer.result)


@rewrites(layers.ElementwiseBinary)
def floor_the_quotient(layer: Writing[layers.ElementwiseBinary]) -> OutputSlot | None:
    """Integer division rounds toward zero, which is one too high where remainder and divisor differ in sign."""
    if layer.descriptor.operation is not BinaryOperation.FLOOR_DIV or layer.release.has("FloorDiv"):
        return None
    a, b = (in_float32(layer, each) for each in layer.inputs)
    quotient = _binary(layer, BinaryOperation.DIV, a, b)
    if quotient.info.dtype.is_float:
        return converted(layer, _unary(layer, UnaryOperation.FLOOR, quotient), layer.result)

    def sign(x: OutputSlot) -> OutputSlot:
        return _binary(layer, BinaryOperation.MAXIMUM, _binary(layer, BinaryOperation.MINIMUM, x, 1), -1)

    remainder = _binary(layer, BinaryOperation.SUB, a, _binary(layer, BinaryOperation.MUL, quotient, b))
    agreement = _binary(layer, BinaryOperation.MUL, sign(remainder), sign(b))
    return _binary(layer, BinaryOperation.ADD, quotient, _binary(layer, BinaryOperation.MINIMUM, agreement, 0))


@writes(layers.ElementwiseBinary, knowing="operation clamp")
def binary(layer: Writing[layers.ElementwiseBinary]) -> Draft:
    operation = layer.descriptor.operation
    _check_logic(layer, operation in names.LOGICAL.values())
    has_own_layer = operation is BinaryOperation.PRELU or not layer.release.has("ElementwiseBinary")
    if has_own_layer and (name := name_of(names.BINARY_LAYERS, operation)):
        return Draft(name, inputs=layer.inputs)
    if name := name_of(names.LOGICAL, operation):
        return Draft("LogicalBinary", {"operation": name}, layer.inputs)
    return Draft("ElementwiseBinary", {"operation": spelled(names.BINARY, operation)}, layer.inputs)


@writes(layers.Comparison, knowing="operation")
def comparison(layer: Writing[layers.Comparison]) -> Draft:
    return Draft("Comparison", {"operation": spelled(names.COMPARISONS, layer.descriptor.operation)}, layer.inputs)


@writes(layers.Quantize, mixes_types=True)
def quantize(layer: Writing[layers.Quantize]) -> Draft:
    need(layer.result.quantization, "a quantized result")
    return Draft("Quantize")


@rewrites(layers.Dequantize)
def scale_apart(layer: Writing[layers.Dequantize]) -> OutputSlot | None:
    """Arm NN dequantizes with one scale only. Weights with more stay small as plain steps, which are then scaled."""
    info, quantization = layer.x.info, layer.x.info.quantization
    if quantization is None or quantization.axis is None or layer.x.value is None:
        return None
    need(not any(quantization.zero_points), "weights with scales along an axis to be symmetric")
    steps = layer.stored(layer.x.value, layer.x, TensorInfo(None, info.dtype, Quantization(1.0)))
    shape = [1] * layer.x.value.ndim
    shape[quantization.axis] = -1
    scales = np.array(quantization.scales, np.float32).reshape(shape)
    real = layer.add(layers.ElementwiseBinary(BinaryOperation.MUL), layer.add(layers.Dequantize(), steps), scales)
    return converted(layer, real, layer.result)


@writes(layers.Dequantize, mixes_types=True)
def dequantize(layer: Writing[layers.Dequantize]) -> Draft:
    return Draft("Dequantize" if layer.x.info.quantization else "Cast")


@rewrites(layers.Cast)
def cast_by_other_means(layer: Writing[layers.Cast]) -> OutputSlot | None:
    """Arm NN's goes through float32, and neither takes nor gives bool."""
    x = layer.x
    if x.info.same_elements(layer.result):
        return x
    if layer.result.dtype is not DataType.BOOL or x.info.quantization is not None:
        return None
    return layer.add(layers.Comparison(layers.ComparisonOperation.NOT_EQUAL), x, np.zeros((), x.info.dtype.numpy))


@writes(layers.Cast, knowing="dtype rounds", mixes_types=True)
def cast(layer: Writing[layers.Cast]) -> Draft:
    given, wanted = layer.x.info.dtype, layer.result.dtype
    if wanted not in (DataType.FLOAT16, DataType.FLOAT32, DataType.INT32, DataType.INT64):
        need(np.can_cast(given.numpy, wanted.numpy), f"a cast to {wanted.value} to lose nothing, since it rounds")
    return Draft("Cast")


@writes(layers.Switch, mixes_types=True)
def switch(layer: Writing[layers.Switch]) -> Draft:
    return Draft("Switch", inputs=layer.inputs)


@writes(layers.Merge, mixes_types=True)
def merge(layer: Writing[layers.Merge]) -> Draft:
    if_false, if_true, predicate = layer.inputs
    implied = merge_inputs(if_false, if_true)
    never = predicate.value is not None and not predicate.info.dequantize(predicate.value).flat[0]
    if implied != (if_false, if_true, predicate) and not (implied is None and never):
        raise UnsupportedError("Arm NN takes its predicate from the Switch layers upstream, and they have another")
    return Draft("Merge", inputs=[if_false, if_true])
