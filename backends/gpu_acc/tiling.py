"""Divides a nest among work-items and work-groups. Extents that vary count as their typical values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.lowering.kernels import Kernel, views_in
from armnn_py.backends.lowering.views import View
from armnn_py.graph.symbols import at_most, is_symbolic, known_factor, typical

# A multiple of the warps and wavefronts of Mali (up to 16), NVIDIA (32), AMD and Adreno (64).
_GROUP = 64
_LARGEST_TEAM = 128
# Work-items that a compute unit needs to hide the latency of memory.
_ITEMS_IN_FLIGHT = 256
# Windows up to this size are written out, so that neighbouring outputs share their loads.
_SMALL_WINDOW = 9
_LONGEST_UNROLLED_AXIS = 7


@dataclass(frozen=True)
class Tiling:
    """One work-item computes `rows` by `vectors * lanes` points. The last tile of an axis overlaps the one before."""

    rows: int = 1
    vectors: int = 1
    lanes: int = 1
    depth_lanes: int = 1
    """Where the columns cannot fill vectors, they run along the last reduced axis instead."""
    unroll: int = 1
    """Terms in each round of the reduction's loop."""
    team: int = 1
    """Work-items that share one tile's reduction, and combine their totals in local memory."""
    group: tuple[int, ...] = (1, 1, 1)
    panels: bool = False
    """Whether constant weights are stored tile by tile, so that a work-item reads them as one stream."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        """The work-items that are needed along the columns, the rows and all the other axes."""
        *outer, rows, columns = shape
        return _tiles(columns, self.columns), _tiles(rows, self.rows) * self.team, math.prod(outer)

    def global_size(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """OpenCL 1.2 wants whole work-groups."""
        return tuple(_tiles(items, size) * size for items, size in zip(self.grid(shape), self.group, strict=True))

    def needs(self, shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """Each extent that varies, with the least value that holds a tile."""
        sizes = [*[1] * (len(shape) - 2), self.rows, self.columns]
        return [(extent, size) for extent, size in zip(shape, sizes, strict=True) if is_symbolic(extent)]


def _tiles(extent: int, size: int) -> int:
    return -(-extent // size)


def _vector_width(extent: int, most: int) -> int:
    return max(width for width in (1, 2, 3, 4, 8, 16) if width <= min(extent, most))


def choose_tiling(nest: Kernel, hardware: Hardware) -> Tiling:
    nest = _typical(nest)
    return _completed(_tiles_by_cost(nest, hardware)[0], nest, hardware)


def candidate_tilings(nest: Kernel, hardware: Hardware) -> list[Tiling]:
    """Those worth timing, starting with `choose_tiling`'s."""
    nest = _typical(nest)
    tiles = _tiles_by_cost(nest, hardware)[:4]
    tilings = [_completed(tile, nest, hardware) for tile in tiles]
    tilings += [_completed(tiles[0], nest, hardware, group) for group in (_GROUP // 4, _GROUP * 4)]
    return list(dict.fromkeys(tilings))


def with_fallbacks(tiling: Tiling, nest: Kernel, hardware: Hardware) -> Iterator[Tiling]:
    """The tiling, then those for calls with fewer rows or columns than its tile. The last serves any that has some."""
    yield tiling
    shape = nest.shape
    while (axis := _axis_that_may_be_short(tiling, shape)) is not None:
        nest = _typical(nest, short_axis=axis)
        tiles = _tiles_by_cost(nest, hardware)
        if tiling.panels and axis != len(shape) - 1:
            # Other columns would need another copy of the weights.
            tiles = [tile for tile in tiles if tile.columns == tiling.columns]
        yield (tiling := _completed(tiles[0], nest, hardware))


def _axis_that_may_be_short(tiling: Tiling, shape: tuple[int, ...]) -> int | None:
    for axis, size in enumerate((tiling.rows, tiling.columns), len(shape) - 2):
        if known_factor(shape[axis]) < size and not at_most(size, shape[axis]):
            return axis
    return None


def _typical(nest: Kernel, short_axis: int | None = None) -> Kernel:
    """A stand-in whose views have numbers for expressions, and 1 for the extent of the short axis."""

    def stand_in(view: View) -> View:
        shape = (1 if axis == short_axis else max(1, typical(extent)) for axis, extent in enumerate(view.shape))
        return view._replace(shape=tuple(shape), strides=tuple(map(typical, view.strides)))

    return nest.with_views(stand_in)


def _tiles_by_cost(nest: Kernel, hardware: Hardware) -> list[Tiling]:
    *_, rows, columns = nest.shape
    terms, rank = views_in(nest.terms), len(nest.shape)
    if not nest.over:
        narrow = all(view.dtype.numpy.itemsize < 4 for view in nest.views)
        return [Tiling(lanes=_vector_width(columns, max(hardware.lanes, 8 * narrow)))]
    scattered = columns == 1 or any(view.strides[rank - 1] not in (0, 1) for view in terms)
    if scattered and nest.over[-1] >= hardware.lanes and all(view.strides[-1] in (0, 1) for view in terms):
        return [Tiling(depth_lanes=hardware.lanes)]
    lanes = _vector_width(columns, hardware.lanes)
    # Totals and the operands of one step must fit 16 vector registers, or the 64 scalars of a Mali thread.
    most_totals = 12 if hardware.is_cpu else 8
    # A long epilogue is repeated for each total, and would take longer to compile than it saves.
    most_totals = min(most_totals, max(1, 480 // len(nest.epilogue)))
    tiles = [
        Tiling(height, vectors, lanes, unroll=_unroll(nest, hardware))
        for height, vectors in itertools.product(range(1, min(rows, 8) + 1), range(1, min(columns // lanes, 4) + 1))
        if height * vectors <= most_totals and (height + 1) * vectors < 16
    ]
    return sorted(tiles, key=lambda tile: _cost(tile, nest, hardware))


def _unroll(nest: Kernel, hardware: Hardware) -> int:
    if math.prod(nest.over) <= _SMALL_WINDOW and not _is_product(nest):
        return math.prod(nest.over)
    if nest.over[-1] <= _LONGEST_UNROLLED_AXIS and not _is_product(nest):
        return nest.over[-1]
    return 1 if hardware.is_cpu else min(nest.over[-1], 4)


def _is_product(nest: Kernel) -> bool:
    """Whether an operand is the same in every column, as in a matrix product."""
    return any(not view.strides[len(nest.shape) - 1] for view in views_in(nest.terms))


def _cost(tile: Tiling, nest: Kernel, hardware: Hardware) -> float:
    """Loads and arithmetic for one term of every tile, counting the work-items that a GPU has room for as busy."""
    rank, totals = len(nest.shape), tile.rows * tile.vectors
    loads = sum(
        (tile.rows if view.strides[rank - 2] else 1) * (tile.vectors if view.strides[rank - 1] else 1)
        for view in views_in(nest.terms)
    )
    items = math.prod(tile.grid(nest.shape))
    bookkeeping = 1 if _is_product(nest) else 0.25
    # Windows share little, so larger tiles only make their unrolled code longer.
    bulk = 0 if _is_product(nest) else max(0, totals - 4)
    return max(items, _items_to_fill(hardware)) * (totals + loads + bookkeeping + bulk)


def _items_to_fill(hardware: Hardware) -> int:
    return hardware.compute_units * (1 if hardware.is_cpu else _ITEMS_IN_FLIGHT)


def _completed(tile: Tiling, nest: Kernel, hardware: Hardware, group: int = _GROUP) -> Tiling:
    """The tile with its team and its work-group."""
    if hardware.is_cpu and math.prod(nest.over) > tile.unroll:
        # A CPU driver would interleave the loops of a group's work-items, and so keep their totals in memory.
        return replace(tile, panels=_is_product(nest))
    if (teamed := _with_team(tile, nest, hardware)).team > 1:
        return teamed
    grid, most = tile.grid(nest.shape), min(group, hardware.largest_group)
    sizes = [[size for size in (1, 2, 4, 8, 16, 32, 64, 128, 256) if size <= most] for _ in grid]
    shapes = [
        shape
        for shape in itertools.product(*sizes)
        if math.prod(shape) <= most
        and all(size <= limit for size, limit in zip(shape, hardware.largest_group_shape, strict=False))
    ]

    def cost(shape: tuple[int, ...]) -> tuple[float, ...]:
        groups = math.prod(map(_tiles, grid, shape))
        # A product's group reads least when it is square; anything else, when it runs along memory.
        reads = (shape[0] * tile.columns + shape[1] * shape[2] * tile.rows) / 64 if _is_product(nest) else 0
        return groups * (math.prod(shape) + (2 if hardware.is_cpu else 16) + reads), -shape[0], -shape[1]

    return replace(tile, group=min(shapes, key=cost))


def _with_team(tile: Tiling, nest: Kernel, hardware: Hardware) -> Tiling:
    """Few long reductions would leave most of a GPU idle."""
    if hardware.is_cpu or not nest.over or tile.rows * tile.vectors > 1 or tile.unroll >= math.prod(nest.over):
        return tile
    rounds = max((*nest.over[:-1], nest.over[-1] // (tile.unroll * tile.depth_lanes)))
    items, total_bytes = math.prod(tile.grid(nest.shape)), 8 * max(4, tile.lanes, tile.depth_lanes)
    room = min(_LARGEST_TEAM, hardware.largest_group, hardware.local_bytes // total_bytes)
    # Neighbouring columns go into one group too, so that the team's loads cover whole cache lines.
    width = _vector_width(tile.grid(nest.shape)[0], min(4, room, hardware.largest_group_shape[0]))
    width = width if tile.lanes > 1 else 1
    # Along a row, members read neighbouring vectors, which is worth having however many rows there are.
    wanted = max(_items_to_fill(hardware) // items, 16 if tile.depth_lanes > 1 else 1)
    most = min(wanted, rounds // 4, room // width, hardware.largest_group_shape[1])
    team = 1 << max(most, 1).bit_length() - 1
    return replace(tile, team=team, group=(width, team, 1)) if team >= 4 else tile
