"""Reads float arithmetic backwards from a result, for the passes that recognise a function spelled out in it."""

from __future__ import annotations

import math
from collections.abc import Iterator

from armnn_py.graph import OutputSlot, is_a
from armnn_py.layers import BinaryOperation, ElementwiseBinary, ElementwiseUnary, UnaryOperation
from armnn_py.layers.elementwise import UNCLAMPED

_COMMUTATIVE = (BinaryOperation.ADD, BinaryOperation.MUL, BinaryOperation.SQUARED_DIFFERENCE)


def is_plain_float(slot: OutputSlot) -> bool:
    """Whether the slot has a known shape, and it and its layer's data are floats of one type."""
    info, data = slot.info, slot.layer.data_inputs
    return info.dtype.is_float and info.is_known and all(each.info.dtype is info.dtype for each in data)


def operands(slot: OutputSlot, operation: BinaryOperation) -> Iterator[tuple[OutputSlot, OutputSlot]]:
    """The operands, if `slot` is the result of this operation; in both orders where that makes no difference."""
    descriptor = slot.layer.descriptor
    matches = isinstance(descriptor, ElementwiseBinary) and descriptor.operation is operation
    if matches and descriptor.clamp == UNCLAMPED and is_plain_float(slot):
        a, b = (each.producer for each in slot.layer.inputs)
        yield a, b
        if operation in _COMMUTATIVE:
            yield b, a


def operand(slot: OutputSlot, operation: UnaryOperation) -> Iterator[OutputSlot]:
    if is_a(slot.layer, ElementwiseUnary) and slot.layer.descriptor.operation is operation and is_plain_float(slot):
        yield slot.layer.inputs[0].producer


def with_number(slot: OutputSlot, operation: BinaryOperation) -> Iterator[tuple[OutputSlot, float]]:
    """The operands, if the second is one constant number that leaves the first's shape alone."""
    for a, b in operands(slot, operation):
        if b.value is not None and b.value.size == 1 and a.info.shape == slot.info.shape:
            yield a, b.value.item()


def multiples(slot: OutputSlot) -> Iterator[tuple[OutputSlot, float]]:
    """The ways in which `slot` is a tensor times a number."""
    yield slot, 1.0
    yield from with_number(slot, BinaryOperation.MUL)
    yield from ((a, 1 / number) for a, number in with_number(slot, BinaryOperation.DIV) if number)


def bases(slot: OutputSlot, exponent: float) -> Iterator[OutputSlot]:
    """The tensor, if `slot` is that power of it."""
    yield from (a for a, number in with_number(slot, BinaryOperation.POWER) if number == exponent)
    if exponent in (spelled := {2: UnaryOperation.SQUARE, 0.5: UnaryOperation.SQRT, -0.5: UnaryOperation.RSQRT}):
        yield from operand(slot, spelled[exponent])
    if exponent in (2, 3):
        for a, b in operands(slot, BinaryOperation.MUL):
            if a is b if exponent == 2 else a in bases(b, 2):
                yield a


def is_near(number: float, exact: float) -> bool:
    """Whether they differ by no more than rounding to float32 explains."""
    return math.isclose(number, exact, rel_tol=1e-6)
