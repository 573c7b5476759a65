"""Winograd's F(m x m, 3 x 3): a float 3x3 convolution in 2.25 (m = 2) or 4 (m = 4) times fewer multiplications.

Each tile of m x m outputs is A' [(G g G') * (B' d B)] A, where d is the tile's input and g a filter. Summed over the
channels, the product in the middle is (m + 2)**2 independent matrix products.

The terms that the method adds and takes away again cancel only up to rounding, so its sums count as estimates. Filters
that are meant to give exact results never come here, and a sum that cannot be trusted is taken again directly.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from armnn_py.backends.lowering.context import Lowering, Machine
from armnn_py.backends.lowering.costs import Costs
from armnn_py.backends.lowering.expressions import F32, I32, Expr, Op, constant, load, parameter, select, total
from armnn_py.backends.lowering.kernels import Store
from armnn_py.backends.lowering.sliding import taps
from armnn_py.backends.lowering.views import View
from armnn_py.graph import Array
from armnn_py.graph.symbols import typical
from armnn_py.layers.windows import Window

# Where the polynomials are evaluated, besides infinity.
_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}
# How many times larger than all in a window a term elsewhere in its tile may be. The sum's error grows in proportion.
_WIDEST_RANGE = 64
# Of this many weights of a learned filter, more than that many differ.
_SAMPLED_WEIGHTS, _FEW_VALUES = 64, 8
# A filter this much weaker than the strongest has died in training, and what is left of it may look like anything.
_DEAD = 2**-12


def _matrices(tile: int) -> tuple[Array, Array, Array]:
    """A', G and B', by the Toom-Cook construction."""
    points = np.array(_POINTS[tile], np.float64)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1:]])

    # Scaling the rows by the Lagrange denominators leaves whole numbers in B'.
    denominators = (math.prod(point - other for other in points if other != point) for point in points)
    scales = np.array([*denominators, 1])[:, None]
    return evaluation(tile).T, evaluation(3) / scales, np.rint(np.linalg.inv(evaluation(tile + 2)).T * scales)


def _tiles(windows: Sequence[Window], tile: int) -> list[int]:
    return [-(-window.positions // tile) for window in windows]


def _work(costs: Costs, batch: int, windows: Sequence[Window], filters: View, tile: int) -> float:
    count, outputs, inputs = typical(batch * math.prod(_tiles(windows, tile))), filters.shape[0], filters.shape[-1]
    # At the least, 16 weights must come from memory in place of 9, and each tile saves 20 of 36 multiplications.
    if 20 * count < 7 * costs.memory_work:
        return math.inf
    additions = (tile + 3) * (inputs + outputs)
    return count * (tile + 2) ** 2 * (inputs * outputs + additions * costs.transform_work)


def suits(machine: Machine, shape: Sequence[int], windows: Sequence[Window], filters: View) -> bool:
    """Whether the method is faster for this convolution, and harmless."""
    plain = [(window.size, window.stride, window.dilation) for window in windows] == [(3, 1, 1)] * 2
    if not (machine.shortcuts and plain and filters.data is not None and filters.shape[-1] == shape[-1]):
        return False
    direct = typical(shape[0] * math.prod(window.positions for window in windows)) * filters.size
    pays = min(_work(machine.costs, shape[0], windows, filters, tile) for tile in _POINTS) < 0.85 * direct
    return pays and not machine.exact and _look_learned(np.asarray(filters.data))


def _look_learned(filters: Array) -> bool:
    """Whether no filter is of a kind that people design, and from which they expect exact results."""
    magnitudes = np.abs(filters, dtype=np.float32).reshape(len(filters), 9, -1)
    by_tap, by_channel = magnitudes.max(axis=2), magnitudes.max(axis=1)
    strengths = by_tap.max(axis=1)
    if not 0 < strengths.max() < np.inf:
        return False
    flat = filters.reshape(len(filters), -1)
    sample = np.sort(flat[:, np.linspace(0, flat.shape[1] - 1, _SAMPLED_WEIGHTS, dtype=int)])
    counts_or_averages = np.count_nonzero(np.diff(sample), axis=1) < _FEW_VALUES
    sums_exactly = (sample % 2**-8 == 0).all(axis=1) & (filters.dtype.kind == "f")
    # What a causal or grouped filter leaves out must not reach its result, even as a rounding error.
    is_masked = ~by_tap.all(axis=1) | (np.count_nonzero(by_channel, axis=1) <= 0.75 * by_channel.any(axis=0).sum())
    return not (counts_or_averages | sums_exactly | is_masked)[strengths > _DEAD * strengths.max()].any()


def _combination(factors: Array, values: Sequence[Expr]) -> Expr:
    terms = [(factor, value) for factor, value in zip(factors.tolist(), values, strict=True) if factor]
    (scale, first), *others = sorted(terms, key=lambda term: term[0] != 1)
    sums = first * float(scale)
    for factor, value in others:
        sums = sums + value if factor == 1 else sums - value if factor == -1 else value.multiply_add(factor, sums)
    return sums


def _butterflies(tile: int) -> Array:
    """Takes the sum and the difference for each pair of opposite points, which a transform then needs only once."""
    matrix = np.eye(tile + 2)
    for first in range(1, tile, 2):
        matrix[first : first + 2, first : first + 2] = [[1, 1], [1, -1]]
    return matrix


def _transform(lowering: Lowering[Any], factors: Sequence[Array], source: View, destination: View) -> None:
    """destination = M @ source @ M', where M is the product of the factors and each entry is a tensor."""

    def times(values: Sequence[Expr]) -> Sequence[Expr]:
        for factor in reversed(factors):
            values = [_combination(row, values) for row in factor]
        return values

    span = range(source.shape[0])
    columns = [times([load(source.pick(i, j)) for i in span]) for j in span]
    rows = map(times, zip(*columns, strict=True))
    lowering.map_all(Store(destination.pick(i, j), value) for i, row in enumerate(rows) for j, value in enumerate(row))


def convolve(
    lowering: Lowering[Any], shape: Sequence[int], image: Expr, windows: Sequence[Window], filters: View
) -> View:
    """The convolution's sums, in a temporary."""
    tile = min(_POINTS, key=lambda tile: _work(lowering.machine.costs, shape[0], windows, filters, tile))
    margins = [
        (each.before, count * tile + 2 - each.before - each.extent)
        for each, count in zip(windows, _tiles(windows, tile), strict=True)
    ]
    padded, weights = lowering.padded(shape, image, [(0, 0), *margins, (0, 0)]), np.asarray(filters.data)
    wanted = slice(None), *(slice(window.positions) for window in windows)
    domain = (shape[0], *(window.positions for window in windows), len(weights))
    # A sum of F(2, 3) takes in no pixel from outside its own window, so it is right if it is finite.
    trust = _trust(lowering, padded, weights, tile) if tile > 2 else None
    estimate = load(_estimates(lowering, padded, weights, tile).pick(*wanted))
    if trust is not None:
        # Adding zero turns -0 into 0.
        estimate = estimate.multiply_add(load(trust.pick(*wanted).repeat_over([len(weights)])), 0)

    terms = domain + weights.shape[1:]
    seen = taps(padded, windows).move_axes_last([3]).pick(*wanted, None).broadcast_to(terms)
    by_filter = View.constant(np.moveaxis(weights, 0, -1)).transpose([3, 0, 1, 2]).broadcast_to(terms)
    term = load(seen) * load(by_filter).cast(F32)
    return lowering.reduce(Op.ADD, term, View.temporary(F32, domain), lambda _: total(F32, estimate))


def _trust(lowering: Lowering[Any], padded: View, filters: Array, tile: int) -> View:
    """A factor for each pixel's estimates: 0 for a window of zeros, NaN for one that its tile dwarfs, and else 1."""
    (batch, height, width, _), everything = padded.shape, slice(None)
    heaviest = np.maximum(filters.max(axis=(0, 1, 2)), -filters.min(axis=(0, 1, 2)).astype(np.float32))
    # As integers, magnitudes keep their order and NaN is the largest.
    term = (abs(load(padded)) * parameter(heaviest, padded.shape)).bitcast(I32)
    of_pixels = lowering.reduce(Op.MAX, term, View.temporary(I32, (batch, height, width)))
    in_window = (
        load(of_pixels.pick(everything, slice(row, row + height - 2), slice(column, column + width - 2)))
        for row, column in itertools.product(range(3), repeat=2)
    )
    of_windows = lowering.computed((batch, height - 2, width - 2), reduce(Expr.max, in_window))

    tiled = of_windows.reshape((batch, (height - 2) // tile, tile, (width - 2) // tile, tile))
    # The windows at a tile's corners cover it.
    corners = (
        load(tiled.pick(everything, everything, row, None, everything, column, None).broadcast_to(tiled.shape))
        for row, column in itertools.product((0, -1), repeat=2)
    )
    own, of_tile = load(tiled).bitcast(F32), reduce(Expr.max, corners).bitcast(F32)
    factor = select(own.equals(0), own, select(of_tile <= own * _WIDEST_RANGE, constant(1, F32), math.nan))
    return lowering.computed(tiled.shape, factor).reshape(of_windows.shape)


def _estimates(lowering: Lowering[Any], padded: View, filters: Array, tile: int) -> View:
    """The method's sums, for an image that is padded to whole tiles."""
    (batch, *extents, inputs), outputs = padded.shape, len(filters)
    span, (down, across) = tile + 2, ((extent - 2) // tile for extent in extents)
    to_outputs, from_filters, from_inputs = _matrices(tile)
    butterflies = _butterflies(tile)

    whole, row, pixel, channel = padded.strides
    tiles = padded.restrided(
        (span, span, batch, down, across, inputs), (row, pixel, whole, row * tile, pixel * tile, channel)
    )
    places_first = [2, 3, 0, 1, 4, 5]
    spread = View.temporary(F32, (batch, down, span, span, across, inputs)).transpose(places_first)
    _transform(lowering, (butterflies, np.linalg.inv(butterflies) @ from_inputs), tiles, spread)

    kernel = np.kron(from_filters, from_filters).astype(np.float32)
    by_place = kernel @ np.asarray(filters, np.float32).transpose(1, 2, 0, 3).reshape(9, -1)
    products = View.temporary(F32, (batch, down, span, span, across, outputs)).transpose(places_first)
    # With the rows of tiles outermost, all three kernels can run on one band of the image at a time.
    matrices = batch * down, span * span, across
    rows, columns = View.whole(spread.buffer, (*matrices, inputs)), by_place.reshape(span * span, outputs, inputs)
    lowering.multiply(rows, View.constant(columns), View.whole(products.buffer, (*matrices, outputs)))

    sums = View.temporary(F32, (batch, down * tile, across * tile, outputs))
    _transform(
        lowering,
        (to_outputs @ np.linalg.inv(butterflies), butterflies),
        products,
        sums.reshape((batch, down, tile, across, tile, outputs)).transpose([2, 4, 0, 1, 3, 5]),
    )
    return sums
