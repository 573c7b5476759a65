"""Recognises a float layer normalization spelled out in means and arithmetic.

Each generator yields what a slot is, in every way in which it is that, and nothing if it is something else.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armnn_py.graph import Layer, OutputSlot, is_a
from armnn_py.graph.symbols import is_symbolic
from armnn_py.layers import (
    BinaryOperation,
    ElementwiseBinary,
    LayerNormalization,
    Reduce,
    ReduceOperation,
    UnaryOperation,
)
from armnn_py.optimizer.passes.editing import merge_into, reconnect, substitute
from armnn_py.optimizer.passes.matching import bases, is_near, is_plain_float, multiples, operand, operands, with_number
from armnn_py.optimizer.passes.permuting import padded_shape
from armnn_py.optimizer.passes.reshapes import unreshaped

ADD, SUB, MUL, DIV = BinaryOperation.ADD, BinaryOperation.SUB, BinaryOperation.MUL, BinaryOperation.DIV


@dataclass(frozen=True)
class _Rows:
    """A tensor, with the axes over which its statistics are taken."""

    x: OutputSlot
    axes: tuple[int, ...]

    def align(self, statistic: OutputSlot) -> bool:
        """Whether broadcasting gives each row its own element of `statistic`."""
        shape = self.x.info.static_shape
        kept = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(shape))
        return padded_shape(statistic.info, len(shape)) == kept


@dataclass(frozen=True)
class _Scale:
    """gamma / sqrt(variance + epsilon)"""

    rows: _Rows
    epsilon: float
    gamma: OutputSlot | None = None


def fuse_layer_norm(layer: Layer[ElementwiseBinary]) -> bool:
    """The arithmetic that Keras, PyTorch and ONNX export becomes a LayerNormalization, with its gamma and beta."""
    for scale, beta in _normalizations(layer.output):
        x, axes = scale.rows.x, scale.rows.axes
        if x.info.shape == layer.output.info.shape:
            substitute(layer, LayerNormalization(axes, scale.epsilon), x, scale.gamma, beta)
            return True
    return _fuse_parameter(layer)


def _fuse_parameter(layer: Layer[Any]) -> bool:
    """A constant factor or term after a normalization becomes its gamma or beta."""
    for index, operation in ((1, MUL), (2, ADD)):
        for normal, constant in operands(layer.output, operation):
            norm = normal.layer
            if not is_a(norm, LayerNormalization) or normal.use_count != 1 or normal.info != layer.output.info:
                continue
            if _is_parameter(constant, norm.inputs[0].producer) and not any(norm.sources[index:]):
                reconnect(norm.inputs[index], constant)
                merge_into(norm, layer)
                return True
    return False


def _is_parameter(slot: OutputSlot, x: OutputSlot) -> bool:
    """Whether it is a constant that varies along one axis at most, or along all but the first of `x`."""
    if slot.value is None:
        return False
    return slot.value.size in (1, *slot.value.shape) or slot.value.shape == x.info.static_shape[1:][-slot.value.ndim :]


def _normalizations(slot: OutputSlot) -> Iterator[tuple[_Scale, OutputSlot | None]]:
    """The scale and beta."""
    for centred, factor in operands(slot, MUL):
        for rows in _centred(centred):
            yield from ((scale, None) for scale in _scales(factor) if scale.rows == rows)
    for centred, divisor in operands(slot, DIV):
        for rows in _centred(centred):
            yield from ((scale, None) for scale in _roots(divisor, 0.5) if scale.rows == rows and rows.align(divisor))
    # Keras writes x * scale + (beta - mean * scale).
    for operation, sign in ((ADD, -1), (SUB, 1)):
        for scaled, shift in operands(slot, operation):
            for x, factor in operands(scaled, MUL):
                for scale in (scale for scale in _scales(factor) if scale.rows.x is x):
                    yield from ((scale, beta) for beta in _betas(shift, sign, factor, scale))


def _betas(shift: OutputSlot, sign: int, factor: OutputSlot, scale: _Scale) -> Iterator[OutputSlot | None]:
    """beta, if `shift` is beta + sign * mean * factor. It may be computed on a plain vector, and reshaped after."""
    rows, vector = scale.rows, _bare(shift)
    forms: list[tuple[OutputSlot | None, OutputSlot, int]] = [(None, vector, sign)]
    forms += [(None, term, -sign) for term in operand(vector, UnaryOperation.NEG)]
    if sign < 0:
        forms += [(beta, term, 1) for beta, term in operands(vector, SUB) if beta.value is not None]
        forms += [(beta, term, -1) for beta, term in operands(vector, ADD) if beta.value is not None]
    for beta, term, mean_sign in forms:
        for signed, other in operands(term, MUL):
            means = [signed] if mean_sign > 0 else operand(signed, UnaryOperation.NEG)
            if _bare(other) is not _bare(factor) or not any(rows in _means(mean) for mean in means):
                continue
            in_place = vector is shift and other is factor and rows.align(signed)
            on_vectors = signed.info.shape == other.info.shape == vector.info.shape and rows.align(shift)
            if in_place or (on_vectors and scale.gamma is None and (beta is None or beta.info.size == 1)):
                yield beta if beta is not None and np.any(np.asarray(beta.value)) else None


def _scales(slot: OutputSlot) -> Iterator[_Scale]:
    yield from _inverse_deviations(slot)
    for inverse, gamma in operands(slot, MUL):
        if gamma.value is not None:
            yield from (replace(scale, gamma=gamma) for scale in _inverse_deviations(inverse))


def _inverse_deviations(slot: OutputSlot) -> Iterator[_Scale]:
    found = list(_roots(slot, -0.5))
    for one, deviation in operands(_bare(slot), DIV):
        if one.value is not None and one.value.size == 1 and one.value.item() == 1:
            found += _roots(deviation, 0.5)
    return (scale for scale in found if scale.rows.align(slot))


def _roots(slot: OutputSlot, exponent: float) -> Iterator[_Scale]:
    """For (variance + epsilon) ** exponent, in any shape."""
    for total in bases(_bare(slot), exponent):
        for variance, epsilon in with_number(_bare(total), ADD):
            yield from (_Scale(rows, epsilon) for rows in _variances(variance))


def _variances(slot: OutputSlot) -> Iterator[_Rows]:
    for squares in _means(slot):
        found = [rows for centred in bases(squares.x, 2) for rows in _centred(centred)]
        found += _centred(squares.x, BinaryOperation.SQUARED_DIFFERENCE)
        yield from (rows for rows in found if rows.axes == squares.axes and rows.x.info.shape == squares.x.info.shape)


def _centred(slot: OutputSlot, operation: BinaryOperation = SUB) -> Iterator[_Rows]:
    for x, mean in operands(slot, operation):
        yield from (rows for rows in _means(mean) if rows.x is x and rows.align(mean))


def _means(slot: OutputSlot) -> Iterator[_Rows]:
    """For a mean, or a sum over its count, in any shape."""
    for scaled, factor in multiples(_bare(slot)):
        total = _bare(scaled)
        if not is_a(total.layer, Reduce) or not is_plain_float(total):
            continue
        x, operation = total.layer.inputs[0].producer, total.layer.descriptor.operation
        if x.info.is_known and x.info.size != 0 and operation in (ReduceOperation.MEAN, ReduceOperation.SUM):
            axes = Reduce.reduced_axes(len(x.info.static_shape), total.layer.operands()[1])
            count = 1 if operation is ReduceOperation.MEAN else x.info.size // total.info.size
            if axes and not is_symbolic(count) and is_near(factor, 1 / count):
                yield _Rows(x, axes)


def _bare(slot: OutputSlot) -> OutputSlot:
    return unreshaped(slot) or slot
