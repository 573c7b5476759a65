"""The nests of `Map` and `Reduce` kernels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager

from armnn_py.backends.cpu_acc.builder import Function, Value
from armnn_py.backends.cpu_acc.nest import Nest, best_tile, piece_starts, shifted
from armnn_py.backends.cpu_acc.rendering import Axes, Point, Renderer, Site, looks_up_bytes, power_of_two_from
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering.expressions import Expr, Op
from armnn_py.backends.lowering.kernels import Kernel, Map, Reduce, views_in
from armnn_py.backends.lowering.summation import blocks_of
from armnn_py.backends.lowering.views import axis_groups

# About how many instructions a loop's body should have: enough to hide the loop, few enough to compile quickly.
_BODY_SIZE = 24
_MOST_UNROLLED_TAPS = 9
_STRIP_BYTES = 192


class _Tiled(Nest):
    """Covers the domain with tiles, and a tile with vectors that run along its last axes."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        super().__init__(kernel, target)
        self.groups = [tuple(axes) for axes in axis_groups(range(len(kernel.shape)), self.shape, kernel.views)]
        self.vector: dict[Axes, int] = {}

    @property
    def choices(self) -> object:
        return self.tile, self.vector

    def span_vector(self, lanes: int) -> None:
        """Lays the lanes along the last axis and, if that is short, along the one before it too."""
        for axes in self.groups[:-3:-1]:
            if (count := min(self.extent(axes), lanes)) > 1:
                self.vector = {axes: count, **self.vector}
                lanes //= count
        self.tile = dict(self.vector)

    def join_batch_and_lines(self) -> None:
        """Runs one counter over both, unless a tile lies across either."""
        if not self.has_batch_of_lines():
            return
        if 1 not in self.groups[0]:
            batch, lines, *inner = self.groups
            if (
                batch in self.vector
                or lines in self.vector
                or max(self.tile.get(each, 1) for each in (batch, lines)) > 1
            ):
                return
            self.groups = [batch + lines, *inner]
            self.tile = {axes: size for axes, size in self.tile.items() if axes in inner}
        self.make_lines_tasks()

    def sites(self, renderer: Renderer, corner: Point) -> Iterator[Site]:
        lanes = {axes[-1]: range(count) for axes, count in self.vector.items()}
        starts = (piece_starts(size, self.vector.get(axes, 1)) for axes, size in self.tile.items())
        for distances in itertools.product(*starts):
            yield Site(renderer, shifted(corner, dict(zip(self.tile, distances, strict=True))), lanes)

    def repeat_vector(self, most: int) -> None:
        """Grows the tile along the last axis to at most that many vectors."""
        if self.groups and (count := self.vector.get(inner := self.groups[-1])):
            vectors = best_tile(-(-self.extent(inner) // count), most, overhead=0.3)
            self.tile[inner] = min(self.extent(inner), vectors * count)


class MapNest(_Tiled):
    def __init__(self, kernel: Map, target: Target) -> None:
        # Walking the domain in the order of the result's memory keeps the stores whole.
        strides = kernel.stores[0].view.strides
        order = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
        if [stride for stride in strides if stride] != [strides[axis] for axis in order if strides[axis]]:
            kernel = kernel.with_views(lambda view: view.transpose(order))
        super().__init__(kernel, target)
        self.crosswise: Axes | None = None
        """The axes along which a transposing load is contiguous."""
        self._choose_tile()
        self.join_batch_and_lines()

    def _choose_tile(self) -> None:
        self.span_vector(self._lanes())
        if len(self.vector) == 1 and (side := self.vector[self.groups[-1]]) >= 4 and side == power_of_two_from(side):
            side = min(side, 8)
            candidates = (axes for axes in self.groups[:-1] if self.extent(axes) >= side and self._transposed(axes))
            if crosswise := next(candidates, None):
                self.crosswise, self.vector = crosswise, {self.groups[-1]: side}
                self.tile = {crosswise: side, **self.vector}
                return
        # A long chain of dependent operations needs a second one beside it to keep the core busy.
        chains = 2 if len(self.kernel.stores) == 1 and math.prod(self.shape) >= 4096 else 1
        self.repeat_vector(max(chains, min(4, _BODY_SIZE // len(self.kernel.epilogue))))

    def _lanes(self) -> int:
        """A register's worth of the narrowest type in memory, but no more than two of the widest type."""
        epilogue = self.kernel.epilogue
        if any(map(looks_up_bytes, epilogue)):
            return self.target.vector_bytes
        widest = min(self.target.lanes(node.dtype) for node in epilogue)
        lanes = min(max(self.target.lanes(view.dtype) for view in self.views), 2 * widest)
        inner = self.extent(self.groups[-1]) if self.groups else 1
        return widest if widest <= inner < lanes or len(epilogue) > 2 * _BODY_SIZE else lanes

    def _transposed(self, axes: Axes) -> list[Expr]:
        loads = (node for node in self.kernel.loads if not node.operands and node.detail.strides[axes[-1]] == 1)
        return [node for node in loads if abs(node.detail.strides[self.groups[-1][-1]]) > 2]

    def emit(self, renderer: Renderer, first: Value, last: Value) -> None:
        with self.over_tiles(renderer.k, self.groups, first, last) as corner:
            sites = list(self.sites(renderer, corner))
            for node in self._transposed(self.crosswise) if self.crosswise else ():
                starts = (shifted(corner, {self.groups[-1]: lane}) for lane in range(len(sites)))
                rows = [renderer.k.load(renderer.address(node.detail, start), len(sites)) for start in starts]
                for site, column in zip(sites, renderer.k.transpose(rows), strict=True):
                    site.values[node] = column
            for site in sites:
                site.store(self.kernel.stores)


class _Reducing(_Tiled):
    kernel: Reduce

    def __init__(self, kernel: Reduce, target: Target) -> None:
        super().__init__(kernel, target)
        self.term_views = views_in(kernel.terms)
        reduced = range(len(kernel.shape), len(self.shape))
        self.reduced = [tuple(axes) for axes in axis_groups(reduced, self.shape, self.term_views)]
        self.lanes = target.lanes(kernel.term.dtype)

    @property
    def choices(self) -> object:
        return self.tile, self.vector, self.kernel.operation.value, len(self.kernel.shape)

    def is_contiguous(self, groups: list[Axes]) -> bool:
        """Whether whole vectors of the term can be loaded along the last of these groups."""
        long = bool(groups) and self.extent(groups[-1]) >= self.lanes
        return long and all(view.strides[groups[-1][-1]] in (0, 1) for view in self.term_views)

    def identity(self, renderer: Renderer, lanes: int) -> Value:
        return renderer.k.constant(self.kernel.identity, self.kernel.term.dtype, lanes)

    def combine(self, site: Site, partial: Value) -> Value:
        term, operation = self.kernel.term, self.kernel.operation
        if (operation, term.op) == (Op.ADD, Op.MUL) and term.dtype.is_float:
            return site.renderer.operate(Op.MULTIPLY_ADD, term.dtype, *map(site.evaluate, term.operands), partial)
        return site.renderer.operate(operation, term.dtype, partial, site.evaluate(term))


class WindowNest(_Reducing):
    """Each lane reduces for a point of its own. Neighbouring pixels share the loads where their windows overlap."""

    def __init__(self, kernel: Reduce, target: Target) -> None:
        super().__init__(kernel, target)
        self.unrolled: list[Axes] = []
        for axes in reversed(self.reduced):
            if math.prod(map(self.extent, [axes, *self.unrolled])) > _MOST_UNROLLED_TAPS:
                break
            self.unrolled.insert(0, axes)
        self._choose_tile()
        self.join_batch_and_lines()

    def _choose_tile(self) -> None:
        self.span_vector(self.lanes)
        taps = self.extent(self.unrolled[-1]) if self.unrolled else 1
        registers = self.target.registers
        sums = max(1, min(registers - taps - 2, registers * 5 // 8, 8 * _BODY_SIZE // len(self.kernel.epilogue)))
        outer = [axes for axes in self.groups if axes not in self.vector]
        if any(node.operands for node in self.kernel.loads):
            # Working out a displaced address costs as much as a vector's arithmetic, so many vectors share each.
            self.repeat_vector(8)
            rows = sums // math.prod(-(-self.tile[axes] // count) for axes, count in self.vector.items())
            self.tile = {axes: best_tile(self.extent(axes), rows, overhead=0.5) for axes in outer[-1:]} | self.tile
            return
        if outer:
            self.tile = {outer[-1]: best_tile(self.extent(outer[-1]), sums, overhead=2), **self.tile}
            sums //= self.tile[outer[-1]]
        self.repeat_vector(min(sums, 8))

    @contextmanager
    def _over_strips(self, k: Function, first: Value, last: Value) -> Iterator[Point]:
        """Takes many channels a strip at a time, so that the lines that a window shares with the next stay in L1."""
        *outer, channels = self.groups or [()]
        if not outer or self.divides(channels) or any(node.operands for node in self.kernel.loads):
            with self.over_tiles(k, self.groups, first, last) as corner:
                yield corner
            return
        extent, size = self.extent(channels), self.tile[channels]
        strip = min(
            extent, size * best_tile(-(-extent // size), _STRIP_BYTES // self.target.vector_bytes, overhead=0.1)
        )
        with (
            k.tiles(extent, strip) as start,
            self.over_tiles(k, outer, first, last) as corner,
            k.tiles(strip, size) as within,
        ):
            yield {**corner, channels: start + within}

    def emit(self, renderer: Renderer, first: Value, last: Value) -> None:
        k = renderer.k
        looped = [axes for axes in self.reduced if axes not in self.unrolled]
        blocks = blocks_of(self.kernel, list(map(self.extent, looped)), math.prod(map(self.extent, self.unrolled)))
        with self._over_strips(k, first, last) as corner:
            sites = list(self.sites(renderer, corner))
            partials = [self.identity(renderer, site.width) for site in sites]
            with self.over_terms(k, looped, blocks, partials) as place:
                uses = [
                    (index, shifted({**site.point, **place}, dict(zip(self.unrolled, taps, strict=True))))
                    for taps in itertools.product(*(range(self.extent(axes)) for axes in self.unrolled))
                    for index, site in enumerate(sites)
                ]
                # In the order of the input's memory, each loaded vector is used up before the next one is loaded.
                for index, point in sorted(uses, key=lambda use: renderer.offset(self.term_views[0], use[1]).constant):
                    partials[index] = self.combine(Site(renderer, point, sites[index].lanes), partials[index])
            for site, partial in zip(sites, partials, strict=True):
                site.total = partial
                site.store(self.kernel.stores)


class RowNest(_Reducing):
    """The lanes run along the reduced axis, for a few points at a time, and are combined at the end."""

    def __init__(self, kernel: Reduce, target: Target) -> None:
        super().__init__(kernel, target)
        self.span_vector(min(8, target.registers // 2))
        self.join_batch_and_lines()

    def emit(self, renderer: Renderer, first: Value, last: Value) -> None:
        k, row = renderer.k, self.reduced[-1]
        length, along = self.extent(row), {row[-1]: range(self.lanes)}
        vectors = range(0, length - self.lanes + 1, self.lanes)
        *outer_blocks, row_blocks = blocks_of(self.kernel, [*map(self.extent, self.reduced[:-1]), len(vectors)])
        with self.over_tiles(k, self.groups, first, last) as corner:
            (result,) = self.sites(renderer, corner)
            places = itertools.product(*(range(count) for count in self.vector.values()))
            points = [shifted(corner, dict(zip(self.vector, place, strict=True))) for place in places]
            partials = [self.identity(renderer, self.lanes)] * len(points)
            with self.over_terms(k, self.reduced[:-1], outer_blocks, partials) as outer:
                with k.loop_in_blocks(vectors, row_blocks, partials) as at:
                    for index, point in enumerate(points):
                        partials[index] = self.combine(
                            Site(renderer, {**point, **outer, row: at}, along), partials[index]
                        )
                if rest := length % self.lanes:
                    # The last vector overlaps the one before, so only its new lanes count.
                    new = [lane + self.lanes * (lane >= self.lanes - rest) for lane in range(self.lanes)]
                    for index, point in enumerate(points):
                        site = Site(renderer, shifted({**point, **outer}, {row: length - self.lanes}), along)
                        partials[index] = k.shuffle(new, partials[index], self.combine(site, partials[index]))
            result.total = self._totals(renderer, partials, result.width)
            result.store(self.kernel.stores)

    def _totals(self, renderer: Renderer, partials: list[Value], width: int) -> Value:
        """One lane for each vector. Each round halves the lanes that a point has, by combining even and odd ones."""
        k, vectors, share = renderer.k, partials + partials[-1:] * (width - len(partials)), self.lanes
        while len(vectors) > 1 or share > 1:
            pairs = [vectors[start : start + 2] for start in range(0, len(vectors), 2)]
            lanes = sum(vector.lanes for vector in pairs[0])
            if share == 1:
                vectors = [k.shuffle(range(lanes), *pair) for pair in pairs]
                continue
            halves = ([k.shuffle(range(start, lanes, 2), *pair) for start in (0, 1)] for pair in pairs)
            vectors = [renderer.operate(self.kernel.operation, self.kernel.term.dtype, *pair) for pair in halves]
            share //= 2
        return vectors[0]


def reducing_nest(kernel: Reduce, target: Target) -> Nest:
    windows = WindowNest(kernel, target)
    by_rows = not windows.is_contiguous(windows.groups) and windows.is_contiguous(windows.reduced)
    return RowNest(kernel, target) if by_rows else windows
