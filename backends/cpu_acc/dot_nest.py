"""The nest of a `Dot` kernel: a tile of rows times a panel of weights, summed in registers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np

from armnn_py.backends.cpu_acc.builder import Function, Index, Pointer, Value
from armnn_py.backends.cpu_acc.multipliers import Multiplier
from armnn_py.backends.cpu_acc.nest import Nest, piece_starts, shifted
from armnn_py.backends.cpu_acc.rendering import Axes, Point, Renderer, Site, power_of_two_from
from armnn_py.backends.cpu_acc.targets import Target
from armnn_py.backends.lowering.expressions import constant, load
from armnn_py.backends.lowering.kernels import Dot, Map, Store
from armnn_py.backends.lowering.summation import Blocks, blocks_of
from armnn_py.backends.lowering.views import Buffer, View, axis_groups
from armnn_py.backends.memory import aligned
from armnn_py.graph import Array, DataType

_MOST_ROWS = 8
"""Each row of a tile may need an address register."""
_MOST_VECTORS = 12
_SHORTEST_LINE = 4
_CACHE_LINE = 64
_FEW_ROWS = 256
"""Up to here, waiting for weights to come from memory would show, so each panel is fetched during the last."""
_ROWS_FOR_A_THREAD = 48
"""From here, reading all of the weights costs a thread less than fetching rows that another one wrote."""
_MOST_UNROLLED_EPILOGUE = 400
_WORTH_A_SECOND_TILE = 40_000
"""In multiply-adds that an overlapping tile would repeat."""
_STREAMING_DISTANCE = 2048
"""In bytes."""

Packed = dict[tuple[object, ...], View]
"""Constant weights that are packed already, as a recurrent layer's are for all steps but its first."""


@cache
def _fitting_tiles(multiplier: Multiplier, registers: int) -> list[tuple[int, int]]:
    """The numbers of rows and of vectors whose sums and operands the registers can hold."""
    tiles = itertools.product(range(1, _MOST_ROWS + 1), range(1, _MOST_VECTORS + 1))
    return [
        tile for tile in tiles if multiplier.registers(aligned(tile[0], multiplier.row_multiple), tile[1]) <= registers
    ]


class DotNest(Nest):
    kernel: Dot

    def __init__(self, kernel: Dot, target: Target, packed: Packed, threads: int) -> None:
        super().__init__(kernel, target)
        x, weights, self.column_axis = kernel.x, kernel.weights, len(kernel.shape) - 1
        leading = [axis for axis in range(self.column_axis) if self.shape[axis] > 1]
        self.batches = [(axis,) for axis in leading if weights.strides[axis]]
        self.rows = tuple(axis for axis in leading if not weights.strides[axis])
        if self.rows[:2] == (0, 1) and self.has_batch_of_lines():
            self.make_lines_tasks()
        self.columns, self.lanes = kernel.shape[-1], target.lanes(kernel.total_type)

        # The sum runs over segments of x, such as the rows of a window, `step` neighbouring elements at a time.
        self.multiplier = target.multiplier(kernel)
        self.step = self.multiplier.depth
        walked = [x] if weights.buffer.data is not None else [x, weights]
        groups = [tuple(axes) for axes in axis_groups(range(len(kernel.shape), len(self.shape)), self.shape, walked)]
        self.depth: Axes = groups.pop() if groups and (self.step == 1 or x.strides[groups[-1][-1]] == 1) else ()
        self.segments, self.steps = groups, -(-self.extent(self.depth) // self.step)
        self.all_steps = self.steps * math.prod(map(self.extent, groups))
        self.x_stride = x.strides[self.depth[-1]] * self.step if self.depth else 0
        self.steps_at_once = self.multiplier.steps if self.x_stride == self.step else 1

        self.tile_rows, vectors = self._choose_tile()
        self.tile = {self.rows: self.tile_rows}
        self.panel = min(self.columns, vectors * self.lanes)
        self.vector_starts = piece_starts(self.panel, self.lanes)
        self.panels = -(-self.columns // self.panel)
        self.preparation: list[Map] = []
        """Kernels that must run first, to lay out weights that are not constant."""
        self.weights = self._staged() if weights.buffer.data is None else self._packed(packed)
        self.block = self._choose_block()
        by_panels = self.block < self.panels and not self.batches and self.block == 1
        many_rows = self.extent(self.rows) >= threads * _ROWS_FOR_A_THREAD and self.tasks >= 4 * threads
        self.row_shares = threads if by_panels and many_rows else 1
        """How many threads each take all the panels, past their own rows."""
        self.tasks_are_blocks = by_panels and self.row_shares == 1
        if self.tasks_are_blocks or self.task_axes in ((), (self.column_axis,)):
            self.tasks_are_blocks, self.block, self.task_axes, self.tasks = True, 1, (), self.panels

    @property
    def views(self) -> list[View]:
        return [
            self.weights,
            *(view for view in self.kernel.views if view is not self.kernel.weights or self._reads(view)),
        ]

    def task_axes_of(self, view: View) -> Axes:
        if view is not self.weights:
            return self.task_axes
        return (0,) if self.task_axes in self.batches else ()

    def _reads(self, view: View) -> bool:
        return view == self.kernel.x or any(node.detail == view for node in self.kernel.loads[2:])

    @property
    def choices(self) -> object:
        layout = self.weights.dtype.value, self.weights.strides, self.weights.buffer.data is None
        loops = self.batches, self.depth, self.segments, self.panel, self.block, self.row_shares
        return self.tile, self.multiplier, loops, layout

    # Planning

    def _choose_tile(self) -> tuple[int, int]:
        """The rows and vectors that a core with two multipliers and two load ports gets through soonest."""
        rows, vectors, dtype = self.extent(self.rows), -(-self.columns // self.lanes), self.kernel.x.dtype
        if self.target.by_lines and self.divides(self.rows) and rows // self.tasks >= _SHORTEST_LINE:
            rows //= self.tasks
        latency, finishing = 4 if dtype.is_float else 1, 1 + len(self.kernel.epilogue) / 4

        def cycles(tile: tuple[int, int]) -> float:
            height, width = self._whole_rows(tile[0]), tile[1]
            step = max(height * width / 2, (height + width) / 2, latency) + 0.05 * height + 0.2 * width
            return (
                -(-rows // tile[0]) * -(-vectors // width) * (self.all_steps * step + height * width * finishing + 12)
            )

        fitting = _fitting_tiles(self.multiplier, self.target.registers)
        return min((tile for tile in fitting if tile[0] <= rows and tile[1] <= vectors), key=cycles)

    def _whole_rows(self, rows: int) -> int:
        return aligned(rows, self.multiplier.row_multiple)

    def _choose_block(self) -> int:
        """How many panels meet a tile of rows before the next tile starts. What is read again should be in cache."""
        room = self.target.private_cache_bytes // 2
        panel_bytes = self.all_steps * self.step * self.panel * self.weights.dtype.numpy.itemsize
        if self.panels * panel_bytes <= self.target.fast_cache_bytes or self.batches:
            return self.panels
        if self.extent(self.rows) <= _FEW_ROWS:
            return 1
        blocks = -(-self.panels * panel_bytes // room)
        return -(-self.panels // blocks)

    def _matrices(self) -> View:
        """The weights as [*batches, *segments, depth, columns]."""
        weights, kept = self.kernel.weights, [*self.batches, *self.segments, self.depth, (self.column_axis,)]
        return weights.restrided(
            list(map(self.extent, kept)), [weights.strides[axes[-1]] if axes else 0 for axes in kept]
        )

    def _staged(self) -> View:
        """Weights that arrive at run time, as [*batches, *segments, steps, columns, step]."""
        source = self._matrices()
        *outer, depth, columns = source.shape
        if self.step == 1 and (source.strides[-1] == 1 or columns == 1):
            return source.repeat_over([1])
        staged, whole = View.temporary(source.dtype, (*outer, self.steps, columns, self.step)), depth // self.step

        def copy(steps: slice, start: int, count: int) -> None:
            into = staged.along(-3, steps).along(-1, slice(count))
            down, across = source.strides[-2:]
            taken = source.restrided(into.shape, (*source.strides[:-2], down * self.step, across, down), start * down)
            self.preparation += [Map((Store(into, load(taken)),), layers=self.kernel.layers)] if into.size else []

        copy(slice(whole), 0, self.step)
        if rest := depth % self.step:
            copy(slice(whole, None), whole * self.step, rest)
            unused = staged.along(-3, -1).along(-1, slice(rest, None))
            self.preparation.append(Map((Store(unused, constant(0, staged.dtype)),), layers=self.kernel.layers))
        return staged

    def _packed(self, packed: Packed) -> View:
        """Constant weights in the order in which they are read: [*batches, panels, *segments, steps, columns, step]."""
        key = self.kernel.weights, self.multiplier, self.panel, self.depth, *self.segments, self.tile_rows
        if key not in packed:
            data = self._pack()
            if self._fits_nibbles():
                data = (data[..., :1] & 15) | (data[..., 1:] << 4)
            packed[key] = View.whole(Buffer(self._storage_type(), data.size, data), data.shape)
        return packed[key]

    def _pack(self) -> Array:
        """A view of the weights where possible: the one copy is made when the constants are laid out."""
        data = np.asarray(self.kernel.weights.data)[
            tuple(0 if axis in self.rows else slice(None) for axis in range(self.column_axis))
        ]
        batches = list(map(self.extent, self.batches))
        data = data.reshape(*batches, self.columns, *map(self.extent, self.segments), self.extent(self.depth))
        width = len(self.vector_starts) * self.lanes
        if self.panels * width != self.columns:
            starts = np.add.outer(piece_starts(self.columns, self.panel), self.vector_starts)
            data = data.take(np.add.outer(starts, range(self.lanes)).ravel(), len(batches), mode="clip")
        if spare := -data.shape[-1] % self.step:
            data = np.pad(data, [(0, 0)] * (data.ndim - 1) + [(0, spare)])
        data = data.reshape(*batches, self.panels, width, *data.shape[len(batches) + 1 : -1], self.steps, self.step)
        return np.moveaxis(data, len(batches) + 1, -2)

    def _fits_nibbles(self) -> bool:
        """Whether to store each step's two weights in one byte. Unpacking them pays only if no cache holds them."""
        weights = self.kernel.weights.buffer
        pairs = self.step == 2 and self.kernel.x.dtype is DataType.INT16 and self._storage_type() is DataType.INT8
        if not pairs or weights.nbytes < 4 * self.target.private_cache_bytes:
            return False
        values, (low, high) = np.asarray(weights.data).ravel(), DataType.INT4.limits
        return all(low <= part.min() and part.max() <= high for part in (values[:64], values))

    def _storage_type(self) -> DataType:
        """Weights that are read once per run cost memory traffic, not arithmetic, so they are kept narrow."""
        weights, wide = self.kernel.weights, self.kernel.x.dtype
        if self.extent(self.rows) > min(self.tile_rows, 4) or weights.buffer.nbytes < self.target.fast_cache_bytes // 2:
            return wide
        if weights.dtype is DataType.FLOAT32 and DataType.FLOAT16 in self.target.types:
            values = np.asarray(weights.buffer.data).ravel()
            with np.errstate(over="ignore"):
                if all(np.array_equal(part.astype(np.float16), part) for part in (values[:64], values)):
                    return DataType.FLOAT16
        return weights.dtype

    # Code

    def emit(self, renderer: Renderer, first: Value, last: Value) -> None:
        k = renderer.k
        start, stop = (Index.of(first), Index.of(last)) if self.tasks_are_blocks else (Index(0), Index(self.panels))
        with self.over_tiles(k, self.batches, first, last) as batch, k.loop(stop, start, self.block) as block:
            for rows, height in self._over_rows(k, first, last):
                with self._over_panels(renderer, block) as panel:
                    column = panel * self.panel
                    if self.columns % self.panel:
                        column = k.minimum(column, Index(self.columns - self.panel))
                    corner = {**batch, **rows, (self.column_axis,): column}
                    self._finish(renderer, corner, self._sum_tile(renderer, corner, panel, height))

    def _over_rows(self, k: Function, first: Value, last: Value) -> Iterator[tuple[Point, int]]:
        """Gives each tile's first row and height. The last has code of its own where an overlap would cost much."""
        rows, rest = self.extent(self.rows), self.extent(self.rows) % self.tile_rows
        repeated = (self.tile_rows - rest) * self.kernel.operations // rows
        if self.divides(self.rows) or 2 * rest < self.tile_rows or repeated < _WORTH_A_SECOND_TILE:
            with self.over_tiles(k, [self.rows], first, last) as point:
                yield point, self.tile_rows
            return
        with k.loop(rows - rest, step=self.tile_rows) as row:
            yield {self.rows: row}, self.tile_rows
        yield {self.rows: Index(rows - rest)}, rest

    def _over_panels(self, renderer: Renderer, block: Index) -> AbstractContextManager[Index]:
        if self.block == 1:
            return nullcontext(block)
        return renderer.k.loop(renderer.k.minimum(block + self.block, Index(self.panels)), block)

    def _sum_tile(self, renderer: Renderer, corner: Point, panel: Index, height: int) -> list[Value]:
        """The tile's sums, row by row."""
        k, x, width = renderer.k, self.kernel.x, len(self.vector_starts)
        sums = [k.constant(0, self.kernel.total_type, self.lanes)] * (self._whole_rows(height) * width)
        unrolled = self._unrolled_steps(len(sums))
        rounds = [*map(self.extent, self.segments), max(1, self.steps // unrolled)]
        *segment_blocks, step_blocks = blocks_of(self.kernel, rounds, min(unrolled, self.steps))
        strides, is_packed = list(self.weights.strides), self.weights.buffer.data is not None
        at = Index()
        for axes in self.batches:
            at += corner[axes] * strides.pop(0)
        at += panel * strides.pop(0) if is_packed else corner[self.column_axis,] * strides[-2]
        starts = range(0, width * self.lanes, self.lanes) if is_packed else self.vector_starts
        origin, origin_offset = renderer.origins[self.weights.buffer]
        origin = origin._replace(dtype=DataType.INT4) if self.weights.shape[-1] < self.step else origin
        at += self.weights.offset - origin_offset

        with self.over_terms(k, self.segments, segment_blocks, sums) as segment:
            for counter, stride in zip(segment.values(), strides, strict=False):
                at += counter * stride
            rows = [renderer.address(x, shifted({**corner, **segment}, {self.rows: row})) for row in range(height)]
            for steps in self._over_steps(k, unrolled, step_blocks, sums):
                self._prefetch(renderer, k.advance(origin, at), corner, steps[0], len(steps))
                for first in range(0, len(steps), self.steps_at_once):
                    lines = [
                        [
                            k.advance(origin, at + step * strides[-3] + start * self.weights.shape[-1])
                            for start in starts
                        ]
                        for step in steps[first : first + self.steps_at_once]
                    ]
                    moved = [k.advance(row, steps[first] * self.x_stride) for row in rows]
                    self.multiplier.multiply(k, sums, moved, lines)
        return self.multiplier.in_rows(k, sums, width)[: height * width]

    def _unrolled_steps(self, sums: int) -> int:
        most, turns = max(1, 48 // (sums * self.steps_at_once)), self.steps // self.steps_at_once
        unrolled = next((count for count in range(min(most, 4), 1, -1) if turns % count == 0), min(most, 2))
        return unrolled * self.steps_at_once

    def _over_steps(self, k: Function, unrolled: int, blocks: Blocks, sums: list[Value]) -> Iterator[list[Index]]:
        """Gives the steps of each unrolled stretch: those inside a loop, then the few that are left."""
        looped = self.steps - self.steps % unrolled
        if looped:
            with k.loop_in_blocks(range(0, looped, unrolled), blocks, sums) as first:
                yield [first + each for each in range(unrolled)]
        if looped < self.steps:
            yield [Index(each) for each in range(looped, self.steps)]

    def _prefetch(self, renderer: Renderer, segment: Pointer, corner: Point, step: Index, count: int) -> None:
        """While the tiles of rows go over one panel, each fetches its share of the next. A lone tile runs ahead."""
        tiles = -(-self.extent(self.rows) // (self.tile_rows * self.row_shares))
        by_panels = (self.tasks_are_blocks or self.row_shares > 1) and not self.batches
        stays_cached = tiles == 1 and self.weights.buffer.nbytes < self.target.private_cache_bytes
        if not by_panels or stays_cached or self.weights.buffer.data is None:
            return
        per_step, size = self.weights.strides[-3], segment.dtype.numpy.itemsize
        share = -(-per_step // tiles)
        tile = renderer.k.quotient(corner[self.rows] + (self.tile_rows - 1), self.tile_rows)
        tile += renderer.k.quotient(tile, tiles) * -tiles if self.row_shares > 1 else 0
        ahead = tile * (share * self.steps) + step * share
        ahead += per_step * self.all_steps if tiles > 1 else _STREAMING_DISTANCE // size
        for line in range(0, share * count, _CACHE_LINE // size):
            renderer.k.prefetch(renderer.k.advance(segment, ahead + line))

    def _finish(self, renderer: Renderer, corner: Point, sums: list[Value]) -> None:
        k, vectors = renderer.k, len(self.vector_starts)
        height = len(sums) // vectors
        if height == 1 or len(sums) * len(self.kernel.epilogue) <= _MOST_UNROLLED_EPILOGUE:
            for each in range(height):
                self._finish_row(renderer, shifted(corner, {self.rows: each}), sums[each * vectors :][:vectors])
            return
        # A long epilogue is written once, in a loop over the rows.
        parked = k.stack(self.kernel.total_type, len(sums) * self.lanes)
        for index, value in enumerate(sums):
            k.store(k.advance(parked, index * self.lanes), value)
        with k.loop(height) as row:
            values = [
                k.load(k.advance(parked, (row * vectors + each) * self.lanes), self.lanes) for each in range(vectors)
            ]
            self._finish_row(renderer, {**corner, self.rows: corner[self.rows] + row}, values)

    def _finish_row(self, renderer: Renderer, point: Point, sums: list[Value]) -> None:
        # Two vectors at a time narrow more cheaply than one.
        narrows = any(view.dtype.numpy.itemsize < 4 for view, _ in self.kernel.stores)
        together = 2 if narrows and self.panel % self.lanes == 0 else 1
        for index in range(0, len(sums), together):
            part = sums[index : index + together]
            count = min(self.panel, len(part) * self.lanes)
            start = shifted(point, {(self.column_axis,): self.vector_starts[index]})
            total = renderer.k.shuffle(range(power_of_two_from(count)), *part)
            Site(renderer, start, {self.column_axis: range(count)}, total=total).store(self.kernel.stores)
