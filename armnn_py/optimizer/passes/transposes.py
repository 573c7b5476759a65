"""Cleans up transposes."""

from __future__ import annotations

import math
import operator
from itertools import accumulate, pairwise

from armnn_py.graph import Layer
from armnn_py.graph.symbols import long_division
from armnn_py.graph.traits import Order
from armnn_py.layers import Reshape, Transpose
from armnn_py.layers.reshaping import Reshaping
from armnn_py.optimizer.passes.editing import add_for, reshaped, substitute
from armnn_py.optimizer.passes.permuting import inverse, is_rising, moves_elements, permuted, untransposed
from armnn_py.optimizer.passes.reshapes import unreshaped


def simplify_transpose(layer: Layer[Transpose]) -> bool:
    """The identity goes, and two transposes become one, even with a reshape between them."""
    return merge_transposes(layer) or _merge_across_reshape(layer)


def transpose_to_reshape(layer: Layer[Transpose]) -> bool:
    """A transpose that moves only extents of 1 is a reshape."""
    plain, result = untransposed(layer.output), layer.output.info
    if plain is None or not result.is_known or result.size == 0:
        return False
    if moves_elements(plain[0].info.static_shape, plain[1]):
        return False
    substitute(layer, Reshape(), plain[0], result.static_shape)
    return True


def merge_transposes(layer: Layer[Transpose]) -> bool:
    if (plain := untransposed(layer.output)) is None:
        return False
    source, order = plain
    if earlier := untransposed(source):
        source, order = earlier[0], permuted(earlier[1], order)
    if is_rising(order):
        layer.output.replace_uses_with(source)
    elif earlier:
        substitute(layer, Transpose(), source, order)
    return is_rising(order) or earlier is not None


def _merge_across_reshape(layer: Layer[Transpose]) -> bool:
    """Both transposes act on whole axes of a finer shape, from which the shapes on both sides of the reshape arise."""
    second, reshape = untransposed(layer.output), layer.inputs[0].sole_producer(Reshaping)
    middle = reshape and unreshaped(reshape.output)
    first = middle and middle.use_count == 1 and untransposed(middle)
    if not second or not middle or not first:
        return False
    before, after = middle.info.static_shape, second[0].info.static_shape
    sizes = dict.fromkeys([1, *accumulate(before, operator.mul), *accumulate(after, operator.mul)])
    cuts = sorted(sizes, key=lambda size: sum(long_division(size, other)[1] == 0 for other in sizes))
    if cuts[0] != 1 or any(long_division(high, low)[1] != 0 for low, high in pairwise(cuts)):
        return False
    if math.prod(before) != math.prod(after):
        return False
    extents = [long_division(high, low)[0] for low, high in pairwise(cuts)]

    stored, wanted = _fine_axes(before, inverse(first[1]), cuts), _fine_axes(after, second[1], cuts)
    shape, order = _coarsest([extents[axis] for axis in stored], tuple(map(stored.index, wanted)))
    result = first[0]
    if not is_rising(order):
        result = add_for(layer, Transpose(), reshaped(middle.layer, result, shape), order)
    substitute(layer, Reshape(), result, layer.output.info.static_shape)
    return True


def _fine_axes(shape: tuple[int, ...], order: Order, cuts: list[int]) -> list[int]:
    """The finer axes that make up the axes of `shape`, when those are taken in `order`."""
    bounds = [cuts.index(size) for size in accumulate(shape, operator.mul, initial=1)]
    return [fine for axis in order for fine in range(bounds[axis], bounds[axis + 1])]


def _coarsest(shape: list[int], order: Order) -> tuple[tuple[int, ...], Order]:
    """The same transpose, with axes that stay neighbours merged."""
    heads = [axis for place, axis in enumerate(order) if place == 0 or order[place - 1] != axis - 1]
    starts = sorted(heads)
    merged = tuple(math.prod(shape[start:stop]) for start, stop in pairwise([*starts, len(shape)]))
    return merged, tuple(map(starts.index, heads))
