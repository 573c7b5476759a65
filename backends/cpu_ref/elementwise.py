"""Elementwise layers. Quantized operands are computed on as real numbers, except where TFLite's bits are defined."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armnn_py import layers
from armnn_py.backends import tables
from armnn_py.backends.cpu_ref.kernel import Result, Tensor, clamped, from_steps, reference
from armnn_py.backends.cpu_ref.loops import compiled
from armnn_py.backends.fixed_point import inverse_square_root
from armnn_py.backends.rescaling import (
    Alignment,
    doubling_high_product,
    has_int8_kernel,
    has_integer_kernel,
    inverse_root_rescale,
    multiplication_rescale,
    per_tensor,
    requantization_rescale,
)
from armnn_py.errors import ExecutionError
from armnn_py.graph import Array, TensorInfo
from armnn_py.layers import ActivationFunction, BinaryOperation, ComparisonOperation, UnaryOperation

# Loading numba takes as long as millions of calls from Python, and small runs and tables should not wait for it.
_WORTH_COMPILING = 2**20


def _error_function(x: Array, complement: bool = False) -> Array:
    """NumPy lacks it."""
    flat = x.astype(np.float64, order="C").reshape(-1)
    if flat.size < _WORTH_COMPILING:
        flat[:] = list(map(math.erfc if complement else math.erf, flat.tolist()))
    else:
        _error_function_in_place(flat, complement)
    return flat.astype(np.result_type(x, np.float32)).reshape(x.shape)


@compiled
def _error_function_in_place(x: Array, complement: bool) -> None:
    for index in range(len(x)):
        x[index] = math.erfc(x[index]) if complement else math.erf(x[index])


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


ACTIVATIONS: dict[ActivationFunction, Callable[[Array, float, float], Array]] = {
    ActivationFunction.RELU: lambda x, a, b: np.maximum(x, 0),
    ActivationFunction.BOUNDED_RELU: lambda x, a, b: np.clip(x, b, a),
    ActivationFunction.LEAKY_RELU: lambda x, a, b: np.where(x < 0, a * x, x),
    ActivationFunction.ELU: lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    ActivationFunction.SIGMOID: lambda x, a, b: sigmoid(x),
    ActivationFunction.TANH: lambda x, a, b: np.tanh(x),
    ActivationFunction.SOFT_RELU: lambda x, a, b: np.logaddexp(x, 0),
    ActivationFunction.HARD_SWISH: lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    ActivationFunction.GELU: lambda x, a, b: x / 2 * _error_function(x * -math.sqrt(0.5), complement=True),
    ActivationFunction.GELU_TANH: lambda x, a, b: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)),
    ActivationFunction.LINEAR: lambda x, a, b: a * x + b,
}

UNARY: dict[UnaryOperation, Callable[[Array], Array]] = {
    UnaryOperation.ABS: np.abs,
    UnaryOperation.NEG: np.negative,
    UnaryOperation.SIGN: np.sign,
    UnaryOperation.SQUARE: np.square,
    UnaryOperation.SQRT: np.sqrt,
    UnaryOperation.RSQRT: lambda x: 1 / np.sqrt(x),
    UnaryOperation.EXP: np.exp,
    UnaryOperation.LOG: np.log,
    UnaryOperation.ERF: _error_function,
    UnaryOperation.SIN: np.sin,
    UnaryOperation.COS: np.cos,
    UnaryOperation.TAN: np.tan,
    UnaryOperation.ASIN: np.asin,
    UnaryOperation.ACOS: np.acos,
    UnaryOperation.ATAN: np.atan,
    UnaryOperation.SINH: np.sinh,
    UnaryOperation.COSH: np.cosh,
    UnaryOperation.ASINH: np.asinh,
    UnaryOperation.ACOSH: np.acosh,
    UnaryOperation.ATANH: np.atanh,
    UnaryOperation.FLOOR: np.floor,
    UnaryOperation.CEIL: np.ceil,
    UnaryOperation.ROUND: np.round,
    UnaryOperation.LOGICAL_NOT: np.logical_not,
    UnaryOperation.BITWISE_NOT: np.invert,
}


def _divisor(a: Array, b: Array) -> Array:
    if np.result_type(a, b).kind in "iu" and not b.all():
        raise ExecutionError("integer division by zero")
    return b


def _divide(a: Array, b: Array) -> Array:
    if np.result_type(a, b).kind in "iu":
        return np.asarray((a - np.fmod(a, _divisor(a, b))) // b)
    return np.asarray(a / b)


def _floor_divide(a: Array, b: Array) -> Array:
    return np.asarray(a // _divisor(a, b) if np.result_type(a, b).kind in "iu" else np.floor(a / b))


BINARY: dict[BinaryOperation, Callable[[Array, Array], Array]] = {
    BinaryOperation.ADD: np.add,
    BinaryOperation.SUB: np.subtract,
    BinaryOperation.MUL: np.multiply,
    BinaryOperation.DIV: _divide,
    BinaryOperation.FLOOR_DIV: _floor_divide,
    BinaryOperation.FLOOR_MOD: lambda a, b: np.mod(a, _divisor(a, b)),
    BinaryOperation.MOD: lambda a, b: np.fmod(a, _divisor(a, b)),
    BinaryOperation.POWER: np.power,
    BinaryOperation.ATAN2: np.atan2,
    BinaryOperation.MAXIMUM: np.maximum,
    BinaryOperation.MINIMUM: np.minimum,
    BinaryOperation.SQUARED_DIFFERENCE: lambda a, b: np.square(a - b),
    BinaryOperation.PRELU: lambda a, b: np.where(a < 0, a * b, a),
    BinaryOperation.LOGICAL_AND: np.logical_and,
    BinaryOperation.LOGICAL_OR: np.logical_or,
    BinaryOperation.BITWISE_AND: np.bitwise_and,
    BinaryOperation.BITWISE_OR: np.bitwise_or,
    BinaryOperation.BITWISE_XOR: np.bitwise_xor,
    BinaryOperation.LEFT_SHIFT: np.left_shift,
    BinaryOperation.RIGHT_SHIFT: np.right_shift,
}

COMPARISONS: dict[ComparisonOperation, Callable[[Array, Array], Array]] = {
    ComparisonOperation.EQUAL: np.equal,
    ComparisonOperation.NOT_EQUAL: np.not_equal,
    ComparisonOperation.GREATER: np.greater,
    ComparisonOperation.GREATER_OR_EQUAL: np.greater_equal,
    ComparisonOperation.LESS: np.less,
    ComparisonOperation.LESS_OR_EQUAL: np.less_equal,
}


_SIGMOID_TABLES = {ActivationFunction.SIGMOID: tables.logistic, ActivationFunction.TANH: tables.tanh}
_INTERPOLATED = (ActivationFunction.GELU, ActivationFunction.GELU_TANH)


def _interpolated(function: Callable[[Array], Array], x: Tensor, result: TensorInfo) -> Result:
    table = tables.tabulate(function, per_tensor(x.info).scale, per_tensor(result).scale)
    return from_steps(tables.interpolate(table, x.steps), result)


@reference(layers.Activation)
def activation(layer: layers.Activation, result: TensorInfo, x: Tensor) -> Result:
    def function(real: Array) -> Array:
        return ACTIVATIONS[layer.function](real, layer.a, layer.b)

    if has_integer_kernel(x.info, result):
        if layer.bounds is not None:
            return from_steps(requantization_rescale(x.info, result)(x.steps), result, layer.bounds)
        if layer.function is ActivationFunction.LEAKY_RELU:
            below, above = (requantization_rescale(x.info, result, slope)(x.steps) for slope in (layer.a, 1.0))
            return from_steps(np.where(x.steps < 0, below, above), result)
        if layer.function in _SIGMOID_TABLES and tables.is_unit_16_bit(x.info, result):
            return from_steps(_SIGMOID_TABLES[layer.function](x.steps, per_tensor(x.info).scale), result)
        if layer.function in _INTERPOLATED and tables.is_symmetric_16_bit(x.info, result):
            return _interpolated(lambda real: function(real.astype(np.float32)), x, result)
    return function(x.real)


def _int8_inverse_root(x: Tensor, result: TensorInfo) -> Result:
    """In TFLite's fixed point. Zero and less give the greatest value."""
    bits = 20
    multipliers, shifts = np.array([inverse_square_root(steps) for steps in range(256)]).T
    table = inverse_root_rescale(x.info, result, bits)(doubling_high_product(1 << (bits - shifts), multipliers))
    return from_steps(np.where(x.steps > 0, table.take(x.steps, mode="clip"), np.inf), result)


@reference(layers.ElementwiseUnary)
def unary(layer: layers.ElementwiseUnary, result: TensorInfo, x: Tensor) -> Result:
    function = UNARY[layer.operation]
    if not has_integer_kernel(x.info, result):
        return function(x.real)
    if layer.operation is UnaryOperation.ABS:
        return from_steps(requantization_rescale(x.info, result)(np.abs(x.steps)), result)
    if layer.operation is UnaryOperation.RSQRT and has_int8_kernel(x.info, result):
        return _int8_inverse_root(x, result)
    least, most = result.dequantize(np.array(result.dtype.limits))
    # Where these have no value, TFLite takes the end of the result's range.
    tabulated: dict[UnaryOperation, Callable[[Array], Array]] = {
        # Far beyond that range, but short of where the table's float32 sums would overflow and turn it upside down.
        UnaryOperation.EXP: lambda real: np.minimum(function(real), float(most) * 2.0**110),
        UnaryOperation.LOG: lambda real: np.where(real > 0, function(real), least),
        UnaryOperation.RSQRT: lambda real: np.where(real > 0, function(real.astype(np.float32)), most),
    }
    if layer.operation in tabulated and tables.is_symmetric_16_bit(x.info, result):
        return _interpolated(tabulated[layer.operation], x, result)
    if layer.operation is UnaryOperation.SQRT and tables.is_symmetric_16_bit(x.info, result):
        # TFLite truncates this one.
        return from_steps(np.trunc(np.nan_to_num(function(x.real)) / np.float32(per_tensor(result).scale)), result)
    return tabulated.get(layer.operation, function)(x.real)


@reference(layers.ElementwiseBinary)
def binary(layer: layers.ElementwiseBinary, result: TensorInfo, a: Tensor, b: Tensor) -> Result:
    operation = BINARY[layer.operation]
    if has_integer_kernel(a.info, b.info, result):
        if layer.operation is BinaryOperation.MUL:
            return from_steps(multiplication_rescale(a.info, b.info, result)(a.steps * b.steps), result, layer.clamp)
        if layer.operation is BinaryOperation.PRELU:
            below = multiplication_rescale(a.info, b.info, result)(a.steps * b.steps)
            above = requantization_rescale(a.info, result)(a.steps)
            return from_steps(np.where(a.steps < 0, below, above), result, layer.clamp)
        if layer.operation in (BinaryOperation.ADD, BinaryOperation.SUB):
            align = Alignment.of(a.info, b.info, result)
            return from_steps(align.result(operation(*align.aligned(a.steps, b.steps))), result, layer.clamp)
        if layer.operation is BinaryOperation.SQUARED_DIFFERENCE and has_int8_kernel(a.info, b.info, result):
            align = Alignment.for_square(a.info, b.info, result)
            return from_steps(align.result(operation(*align.aligned(a.steps, b.steps))), result, layer.clamp)
    return clamped(operation(a.real, b.real), layer.clamp)


@reference(layers.Comparison)
def comparison(layer: layers.Comparison, result: TensorInfo, a: Tensor, b: Tensor) -> Result:
    return COMPARISONS[layer.operation](a.real, b.real)


@reference(layers.Select)
def select(layer: layers.Select, result: TensorInfo, condition: Tensor, if_true: Tensor, if_false: Tensor) -> Result:
    return Tensor(result, np.where(condition.value, if_true.stored_as(result), if_false.stored_as(result)))


@reference(layers.Cast)
def cast(layer: layers.Cast, result: TensorInfo, x: Tensor) -> Result:
    drops_imaginary = x.value.dtype.kind == "c" and result.dtype.numpy.kind != "c"
    value = x.value.real if drops_imaginary else x.value
    converted = value.astype(result.dtype.numpy)
    if value.dtype.kind == "f" and result.dtype.is_integer:
        low, high = np.array(result.dtype.limits, converted.dtype)
        # A NaN fails both comparisons, and so becomes the greatest value, as in TFLite.
        converted = np.where(value < np.float64(high), np.where(value > np.float64(low), converted, low), high)
    return Tensor(result, converted)


@reference(layers.Quantize)
def quantize(layer: layers.Quantize, result: TensorInfo, x: Tensor) -> Result:
    if has_integer_kernel(x.info, result) and not layer.ties_to_even:
        return from_steps(requantization_rescale(x.info, result)(x.steps), result)
    return Tensor(result, result.quantize(x.real, layer.ties_to_even))


@reference(layers.Dequantize)
def dequantize(layer: layers.Dequantize, result: TensorInfo, x: Tensor) -> Result:
    return x.real
