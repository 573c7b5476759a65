"""Layers that work element by element, and those that choose between branches."""

from __future__ import annotations

import math

from armnn_py import layers
from armnn_py.errors import UnsupportedError
from armnn_py.graph import DataType, OutputSlot
from armnn_py.layers import ActivationFunction, BinaryOperation, UnaryOperation
from armnn_py.serializer import names
from armnn_py.serializer.branches import merge_inputs
from armnn_py.serializer.names import name_of
from armnn_py.serializer.writing.types import converted, in_float
from armnn_py.serializer.writing.writer import Draft, Writing, extents_of, need, rewrites, spelled, writes


@rewrites(layers.Activation)
def spell_out_gelu(layer: Writing[layers.Activation]) -> OutputSlot | None:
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
    need(not layer.old, "a later release for SoftReLu")
    x = rest = in_float(layer, layer.x)
    for operation in (UnaryOperation.ABS, UnaryOperation.NEG, UnaryOperation.EXP):
        rest = layer.add(layers.ElementwiseUnary(operation), rest)
    rest = layer.add(layers.Activation(ActivationFunction.LINEAR, 1.0, 1.0), rest)
    terms = layer.add(layers.Activation(), x), layer.add(layers.ElementwiseUnary(UnaryOperation.LOG), rest)
    return converted(layer, layer.add(layers.ElementwiseBinary(BinaryOperation.ADD), *terms), layer.result)


@writes(layers.Activation, knowing="function a b")
def activation(layer: Writing[layers.Activation]) -> Draft:
    name = spelled(names.ACTIVATIONS, layer.descriptor.function)
    need(not layer.old or name != "Gelu", "a later release for Gelu")
    parameters = {each: getattr(layer.descriptor, each) for each in names.ACTIVATION_PARAMETERS.get(name, "")}
    return Draft("Activation", {"activationFunction": name} | ({"a": 1.0, "b": 1.0} if name == "TanH" else parameters))


@writes(layers.ElementwiseUnary, knowing="operation")
def unary(layer: Writing[layers.ElementwiseUnary]) -> Draft:
    operation = layer.descriptor.operation
    if not layer.old and (name := name_of(names.UNARY, operation)):
        return Draft("ElementwiseUnary", {"operation": name})
    if name := name_of(names.UNARY_LAYERS, operation):
        return Draft(name)
    if name := name_of(names.UNARY_ACTIVATIONS, operation):
        return Draft("Activation", {"activationFunction": name})
    if operation is UnaryOperation.NEG:
        return Draft("Activation", {"activationFunction": "Linear", "a": -1.0})
    return Draft("ElementwiseUnary", {"operation": spelled(names.UNARY, operation)})


@rewrites(layers.ElementwiseUnary)
def ceil_by_floor(layer: Writing[layers.ElementwiseUnary]) -> OutputSlot | None:
    if not layer.old or layer.descriptor.operation is not UnaryOperation.CEIL:
        return None
    negate = layers.ElementwiseUnary(UnaryOperation.NEG)
    floor = layer.add(layers.ElementwiseUnary(UnaryOperation.FLOOR), layer.add(negate, in_float(layer, layer.x)))
    return converted(layer, layer.add(negate, floor), layer.result)


@rewrites(layers.ElementwiseUnary)
def exp_by_sigmoids(layer: Writing[layers.ElementwiseUnary]) -> OutputSlot | None:
    """exp(x) = sigmoid(x) / sigmoid(-x), and 20.08 cannot read Exp."""
    if not layer.old or layer.descriptor.operation is not UnaryOperation.EXP:
        return None
    need(layer.x.info.dtype is not DataType.FLOAT16, "a later release for Exp in float16")
    x, sigmoid = in_float(layer, layer.x), layers.Activation(ActivationFunction.SIGMOID)
    above, below = (layer.add(sigmoid, each) for each in (x, layer.add(layers.ElementwiseUnary(UnaryOperation.NEG), x)))
    return converted(layer, layer.add(layers.ElementwiseBinary(BinaryOperation.DIV), above, below), layer.result)


@rewrites(layers.ElementwiseBinary, layers.Comparison)
def match_ranks(layer: Writing[layers.ElementwiseBinary | layers.Comparison]) -> OutputSlot | None:
    if not layer.old or len({len(extents_of(each)) for each in layer.inputs}) == 1:
        return None
    rank = len(extents_of(layer.layer.output))
    operands = [layer.reshape(each, ((1,) * rank + extents_of(each))[-rank:]) for each in layer.inputs]
    return layer.emit(layer.descriptor, *operands)


@rewrites(layers.ElementwiseBinary)
def square_the_difference(layer: Writing[layers.ElementwiseBinary]) -> OutputSlot | None:
    if not layer.old or layer.descriptor.operation is not BinaryOperation.SQUARED_DIFFERENCE:
        return None
    operands = [in_float(layer, each) for each in layer.inputs]
    difference = layer.add(layers.ElementwiseBinary(BinaryOperation.SUB), *operands)
    square = layer.add(layers.ElementwiseBinary(BinaryOperation.MUL), difference, difference)
    return converted(layer, square, layer.result)


@writes(layers.ElementwiseBinary, knowing="operation clamp")
def binary(layer: Writing[layers.ElementwiseBinary]) -> Draft:
    operation = layer.descriptor.operation
    if (layer.old or operation is BinaryOperation.PRELU) and (name := name_of(names.BINARY_LAYERS, operation)):
        return Draft(name, inputs=layer.inputs)
    if name := name_of(names.LOGICAL, operation):
        return Draft("LogicalBinary", {"operation": name}, layer.inputs)
    return Draft("ElementwiseBinary", {"operation": spelled(names.BINARY, operation)}, layer.inputs)


@writes(layers.Comparison, knowing="operation")
def comparison(layer: Writing[layers.Comparison]) -> Draft:
    return Draft("Comparison", {"operation": spelled(names.COMPARISONS, layer.descriptor.operation)}, layer.inputs)


@writes(layers.Quantize)
def quantize(layer: Writing[layers.Quantize]) -> Draft:
    need(layer.result.quantization, "a quantized result")
    return Draft("Quantize")


@writes(layers.Dequantize)
def dequantize(layer: Writing[layers.Dequantize]) -> Draft:
    return Draft("Dequantize" if layer.x.info.quantization else "Cast")


@writes(layers.Cast, knowing="dtype rounds")
def cast(layer: Writing[layers.Cast]) -> Draft:
    return Draft("Cast")


@writes(layers.Switch)
def switch(layer: Writing[layers.Switch]) -> Draft:
    return Draft("Switch", inputs=layer.inputs)


@writes(layers.Merge)
def merge(layer: Writing[layers.Merge]) -> Draft:
    if_false, if_true, predicate = layer.inputs
    implied = merge_inputs(if_false, if_true)
    never = predicate.value is not None and not predicate.info.dequantize(predicate.value).flat[0]
    if implied != (if_false, if_true, predicate) and not (implied is None and never):
        raise UnsupportedError("Arm NN takes its predicate from the Switch layers upstream, and they have another")
    return Draft("Merge", inputs=[if_false, if_true])
