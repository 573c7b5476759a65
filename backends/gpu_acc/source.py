"""Renders a nest as an OpenCL kernel: find the tile, reduce into its totals, and store the epilogue."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from armnn_py.backends.gpu_acc.dialect import F16, STORED_TYPES, CExpr, Writer, literal, preamble
from armnn_py.backends.gpu_acc.hardware import Hardware
from armnn_py.backends.gpu_acc.launches import Code, Launch, Scalar, Step
from armnn_py.backends.gpu_acc.nests import is_fixed, without_repeats
from armnn_py.backends.gpu_acc.tiling import Tiling, with_fallbacks
from armnn_py.backends.lowering.expressions import F32, I32, Expr, Op, nodes
from armnn_py.backends.lowering.kernels import Kernel, Reduce, views_in
from armnn_py.backends.lowering.summation import blocks_of
from armnn_py.backends.lowering.views import View
from armnn_py.graph import DataType
from armnn_py.graph.symbols import is_symbolic, typical

_EFFORT_OF_A_STORE = 16


def parameters(views: Sequence[View], written: Sequence[View]) -> tuple[str, ...]:
    return tuple(
        f"global {'' if view in written else 'const '}{STORED_TYPES[view.dtype]} *restrict a{index}, uint at{index}"
        for index, view in enumerate(views)
    )


def program_source(codes: Iterable[Code], hardware: Hardware) -> tuple[str, dict[Code, str]]:
    """One program with each distinct kernel once, and the kernels' names in it."""
    names = {code: f"kernel{index}" for index, code in enumerate(dict.fromkeys(codes))}
    helpers = dict.fromkeys(helper for code in names for helper in code.helpers)
    kernels = (
        f"kernel __attribute__((reqd_work_group_size{code.group}))\n"
        f"void {name}({', '.join(code.parameters)}) {{\n{code.body}\n}}"
        for code, name in names.items()
    )
    return "\n\n".join(["\n".join(preamble(hardware)), *helpers, *kernels]) + "\n", names


def render_step(nest: Kernel, tiling: Tiling, hardware: Hardware) -> Step:
    return [render(nest, each, hardware) for each in with_fallbacks(tiling, nest, hardware)]


def render(nest: Kernel, tiling: Tiling, hardware: Hardware) -> Launch:
    panels = dict(_panels(nest, tiling)) if tiling.panels else {}
    nest = nest.with_views(lambda view: panels.get(view, view))
    rendering = _Nest(nest, tiling, hardware, set(panels.values()))
    writer, scalars = rendering.written(), rendering.scalars
    signature = parameters(nest.views, [store.view for store in nest.stores])
    signature += tuple(f"{STORED_TYPES[scalar.dtype]} {name}" for scalar, name in scalars.items())
    code = Code(signature, "\n".join(writer.lines), tiling.group, tuple(writer.helpers))
    effort = nest.operations + _EFFORT_OF_A_STORE * math.prod(nest.shape)
    size, needs = tiling.global_size(nest.shape), tiling.needs(nest.shape)
    return Launch(code, nest.views, size, nest.layers, effort, scalars=list(scalars), needs=needs)


def _panels(nest: Kernel, tiling: Tiling) -> Iterator[tuple[View, View]]:
    """Each constant matrix, and the view of its first panel. The other panels follow that one in its buffer."""
    axis, columns = len(nest.shape) - 1, nest.shape[-1]
    for view in views_in(nest.terms):
        is_constant = view.buffer.data is not None and is_fixed(without_repeats(view))
        if is_constant and view.strides[axis] == 1 and columns > tiling.columns:
            distinct = without_repeats(view).move_axes_last([axis]).data
            assert distinct is not None
            starts = [min(start, columns - tiling.columns) for start in range(0, columns, tiling.columns)]
            packed = View.constant(np.stack([distinct[..., start : start + tiling.columns] for start in starts]))
            *strides, _ = packed.strides[1:]
            yield view, View(packed.buffer, view.shape, (*strides[:axis], 1, *strides[axis:]))


class _Point(NamedTuple):
    """Where a vector of a tile starts, counted from the tile's corner and from the loops' counters."""

    steps: tuple[int, ...]
    """Along the rows, the columns and then each reduced axis."""
    lanes: int
    lane_axis: int
    """Which of the steps the lanes continue."""


class _Range(NamedTuple):
    """Unlike a `range`, it may start and stop at expressions."""

    start: int
    stop: int
    step: int = 1

    @property
    def rounds(self) -> int:
        return -((self.start - self.stop) // self.step)


_COLUMNS, _DEPTH = 1, -1
_Totals: TypeAlias = dict[tuple[int, int], CExpr]
"""The variable of each vector of a tile, by its row and first column."""


class _Nest:
    def __init__(self, nest: Kernel, tiling: Tiling, hardware: Hardware, panels: Collection[View]) -> None:
        self._nest, self._tiling, self._hardware, self._panels = nest, tiling, hardware, panels
        self._out = Writer(hardware)
        self._rank = len(nest.shape)
        self._tile = list(itertools.product(range(tiling.rows), range(0, tiling.columns, tiling.lanes)))
        self._counters: dict[int, str] = {}
        """By axis, the variable that holds the position of the tile or of a loop that is open."""
        self._depth_run = 1
        """How many terms in a row the current round reads."""
        self._halves: Sequence[Expr] = ()
        """The factors, while products are written in float16."""
        self._distances: dict[int, str] = {}
        """One spelling for each that varies, so that taps which meet at an element share its load."""
        self.scalars: dict[Scalar, str] = {}
        """The parameter for each expression that the code uses."""

    def written(self) -> Writer:
        nest, out = self._nest, self._out
        self._find_tile()
        totals = self._reduce(nest) if isinstance(nest, Reduce) else dict.fromkeys(self._tile)
        # Without the extension, a store to half does the rounding of the cast before it.
        results = [_before_cast(value) if view.dtype is F16 else value for view, value in nest.stores]
        for corner, total in totals.items():
            point = _Point(corner, self._tiling.lanes, _COLUMNS)
            for (view, _), value in zip(nest.stores, self._evaluate(results, point, total), strict=True):
                self._store(view, point, value)
        return out

    def _spelled(self, number: int, dtype: DataType = I32) -> str:
        """A number's digits, or the parameter that holds an expression's value."""
        if not is_symbolic(number):
            return str(number)
        return self.scalars.setdefault(Scalar(number, dtype), f"n{len(self.scalars)}")

    def _find_tile(self) -> None:
        tiling, out = self._tiling, self._out
        *outer, rows, columns = self._nest.shape
        row_id = f"get_global_id(1) / {tiling.team}" if tiling.team > 1 else "get_global_id(1)"
        sizes = zip(tiling.global_size(self._nest.shape), tiling.grid(self._nest.shape), strict=True)
        # Every member of a team has to reach its barriers, so there the spare ones repeat the last tile.
        spare = [
            f"get_global_id({index}) >= {self._spelled(needed)}"
            for index, (given, needed) in enumerate(sizes)
            if given != needed and tiling.team == 1
        ]
        if spare:
            out.line(f"if ({' || '.join(spare)}) return;")
        for axis, extent in enumerate(outer):
            inner = self._spelled(math.prod(outer[axis + 1 :]))
            out.line(f"int i{axis} = (uint)get_global_id(2) / {inner} % {self._spelled(extent)};")
            self._counters[axis] = f"i{axis}"
        for axis, name, item, extent, size in (
            (self._rank - 2, "row", row_id, rows, tiling.rows),
            (self._rank - 1, "column", "get_global_id(0)", columns, tiling.columns),
        ):
            if extent != size:
                out.line(f"int {name} = (int){item} * {size};")
                if extent % size != 0 or tiling.team > 1:
                    last = self._spelled(extent - size)
                    out.line(f"if ({name} > {last}) {name} = {last};")
                self._counters[axis] = name

    def _reduce(self, nest: Reduce) -> dict[tuple[int, int], CExpr | None]:
        tiling, out = self._tiling, self._out
        start = literal(nest.identity, nest.term.dtype).widened(max(tiling.lanes, tiling.depth_lanes))
        totals = {corner: out.variable(start, "total") for corner in self._tile}
        terms = math.prod(nest.over)
        if not is_symbolic(terms) and tiling.unroll >= terms and tiling.depth_lanes == 1:
            taps = list(itertools.product(*map(range, nest.over)))
            self._in_halves_first(nest, totals, partial(self._accumulate, nest, totals, taps, 1))
            return dict(totals)
        step = tiling.unroll * tiling.depth_lanes
        whole = nest.over[-1] // step * step
        sweep = partial(self._sweep, nest, totals, _Range(0, whole, step), tiling.depth_lanes, tiling.team)
        self._in_halves_first(nest, totals, sweep)
        if tiling.team > 1:
            self._gather_team(nest, *totals.values())
        if tiling.depth_lanes > 1:
            totals = {corner: self._fold(nest, total) for corner, total in totals.items()}
        if whole != nest.over[-1]:
            self._sweep(nest, totals, _Range(whole, nest.over[-1]), 1, 1)
        return dict(totals)

    def _in_halves_first(self, nest: Reduce, totals: _Totals, add_terms: Callable[[], None]) -> None:
        """Multiplies in float16 where the device can. An overflow shows in a total, and the tile is then done again."""
        out, factors = self._out, _half_factors(nest)
        if not (factors and self._hardware.has_float16):
            add_terms()
            return
        self._halves = factors
        add_terms()
        self._halves = ()
        checks = (
            f"isfinite({each.text})" if each.width == 1 else f"all(isfinite({each.text}))" for each in totals.values()
        )
        with out.block(f"if (!({' && '.join(checks)}))"):
            for total in totals.values():
                out.line(f"{total.text} = {literal(0, F32).widened(total.width).text};")
            add_terms()

    def _sweep(self, nest: Reduce, totals: _Totals, last: _Range, lanes: int, team: int) -> None:
        """Loops over the reduced axes, the last of them over `last`. A team takes turns in the longest loop."""
        ranges = [*(_Range(0, extent) for extent in nest.over[:-1]), last]
        shared = max(range(len(ranges)), key=lambda index: typical(ranges[index].rounds)) if team > 1 else None
        turns = [each._replace(step=each.step * team) if index == shared else each for index, each in enumerate(ranges)]
        blocks = blocks_of(nest, [each.rounds for each in turns], last.step // lanes)
        outside = dict(self._counters)
        with ExitStack() as loops:
            for index, (each, sizes) in enumerate(zip(turns, blocks, strict=True)):
                first = f"(int)get_local_id(1) * {ranges[index].step}" if index == shared else self._spelled(each.start)
                stop = end = self._spelled(each.stop)
                for size in sizes:
                    start, span = f"k{index}_by{size}", size * each.step
                    loops.enter_context(self._out.loop(start, first, stop, span))
                    totals = loops.enter_context(self._subtotals(nest, totals))
                    first, stop = start, f"({end} - {start} > {span} ? {start} + {span} : {end})"
                loops.enter_context(self._out.loop(f"k{index}", first, stop, each.step))
                self._counters[self._rank + index] = f"k{index}"
            self._depth_run = last.step if lanes == 1 and last.step in (2, 3, 4) else 1
            taps = [(*[0] * (len(ranges) - 1), tap) for tap in range(0, last.step, lanes)]
            self._accumulate(nest, totals, taps, lanes)
        self._counters, self._depth_run = outside, 1

    @contextmanager
    def _subtotals(self, nest: Reduce, totals: _Totals) -> Iterator[_Totals]:
        zero = literal(0, nest.term.dtype)
        subtotals = {corner: self._out.variable(zero.widened(total.width), "total") for corner, total in totals.items()}
        yield subtotals
        for corner, total in totals.items():
            self._combine(nest, total, subtotals[corner])

    def _accumulate(self, nest: Reduce, totals: _Totals, taps: Sequence[tuple[int, ...]], depth_lanes: int) -> None:
        out, lanes = self._out, (depth_lanes, _DEPTH) if depth_lanes > 1 else (self._tiling.lanes, _COLUMNS)
        is_product = nest.operation is Op.ADD and nest.term.op is Op.MUL
        factors = nest.term.operands if is_product else (nest.term,)
        if self._halves:
            for corner, total in totals.items():
                self._add_half_products(total, self._halves, [_Point(corner + tap, *lanes) for tap in taps])
            return
        for tap, (corner, total) in itertools.product(taps, totals.items()):
            values = self._evaluate(factors, _Point(corner + tap, *lanes), None)
            if is_product:
                out.line(f"{total.text} = {out.spelled(Op.MULTIPLY_ADD, total.element, *values, total).text};")
            else:
                self._combine(nest, total, values[0])

    def _add_half_products(self, total: CExpr, factors: Sequence[Expr], points: Sequence[_Point]) -> None:
        """Only one round's few products are summed in float16, so that the error does not grow with the depth."""
        out, subtotal = self._out, CExpr("(half)0", "half")
        for point in points:
            values = [self._load(factor.detail, point, None, as_stored=True) for factor in factors]
            subtotal = out.named(out.spelled(Op.MULTIPLY_ADD, "half", *values, subtotal))
        out.line(f"{total.text} += {out.apply(Op.CAST, F32, subtotal).text};")

    def _combine(self, nest: Reduce, total: CExpr, term: CExpr) -> None:
        self._out.line(f"{total.text} = {self._out.spelled(nest.operation, total.element, total, term).text};")

    def _gather_team(self, nest: Reduce, total: CExpr) -> None:
        """Halves the team until its first member has the whole total, and goes on with that one alone."""
        out, (width, team, _) = self._out, self._tiling.group
        out.line(f"local {total.type} totals[{team}][{width}];")
        out.line("int member = get_local_id(1), place = get_local_id(0);")
        with out.block(f"for (int left = {team // 2}; left > 0; left /= 2)"):
            out.line(f"if (member >= left && member < 2 * left) totals[member][place] = {total.text};")
            out.line("barrier(CLK_LOCAL_MEM_FENCE);")
            with out.block("if (member < left)"):
                self._combine(nest, total, out.named(total._replace(text="totals[member + left][place]")))
        out.line("if (member) return;")

    def _fold(self, nest: Reduce, vector: CExpr) -> CExpr:
        total = self._out.variable(vector.lane(0), "total")
        for lane in range(1, vector.width):
            self._combine(nest, total, vector.lane(lane))
        return total

    def _evaluate(self, roots: Sequence[Expr], point: _Point, total: CExpr | None) -> list[CExpr]:
        values: dict[Expr, CExpr] = {}
        for node in nodes(roots):
            operands = [values[operand] for operand in node.operands]
            if node.op is Op.CONSTANT:
                values[node] = literal(node.detail, node.dtype)
            elif node.op is Op.EXTENT:
                values[node] = self._extent(node)
            elif node.op is Op.LOAD:
                values[node] = self._load(node.detail, point, operands[0] if operands else None)
            elif node.op is Op.POSITION:
                first = f"{self._counters.get(self._rank - 1, 0)} + {point.steps[_COLUMNS]}"
                values[node] = self._out.gathered([CExpr(f"({first} + {lane})", "int") for lane in range(point.lanes)])
            elif node.op is Op.TOTAL:
                assert total is not None
                values[node] = total
            else:
                values[node] = self._out.apply(node.op, node.dtype, *operands)
        return [values[root] for root in roots]

    def _extent(self, node: Expr) -> CExpr:
        # No argument can be a half.
        passed = F32 if node.dtype is F16 else node.dtype
        return self._out.apply(Op.CAST, node.dtype, CExpr(self._spelled(node.detail, passed), STORED_TYPES[passed]))

    def _corner(self, view: View) -> str:
        """A pointer to the element for the tile's corner and the loops' counters."""
        index = self._nest.views.index(view)
        moves = {
            axis: f" + {name} * {self._spelled(view.strides[axis])}"
            for axis, name in self._counters.items()
            if view.strides[axis] != 0
        }
        if view in self._panels:
            moves[self._rank - 1] = (
                f" + get_global_id(0) * {view.buffer.size // self._tiling.grid(self._nest.shape)[0]}"
            )
        constness = "const " if view.buffer in self._nest.reads else ""
        start = CExpr(
            f"a{index} + at{index}{''.join(moves.values())}", f"global {constness}{STORED_TYPES[view.dtype]} *"
        )
        return self._out.named(start, "p").text

    def _address(self, view: View, point: _Point, lane: int = 0) -> tuple[str, int]:
        """A pointer, and how many elements further on a lane of the point lies."""
        steps = list(point.steps)
        steps[point.lane_axis] += lane
        moves = list(zip(steps, view.strides[self._rank - 2 :], strict=True))
        varying = [(step, stride) for step, stride in moves if step and is_symbolic(stride)]
        distance = sum(step * stride for step, stride in varying)
        if distance not in self._distances:
            self._distances[distance] = "".join(f" + {step} * {self._spelled(stride)}" for step, stride in varying)
        offset = sum(step * stride for step, stride in moves if not is_symbolic(stride))
        return self._corner(view) + self._distances[distance], offset

    def _lane_stride(self, view: View, point: _Point) -> int:
        return view.strides[self._rank - 2 :][point.lane_axis] if point.lanes > 1 else 0

    def _load(self, view: View, point: _Point, displacement: CExpr | None, as_stored: bool = False) -> CExpr:
        stride, load = self._lane_stride(view, point), partial(self._out.load, dtype=view.dtype, as_stored=as_stored)

        def address(lane: int) -> tuple[str, int]:
            pointer, offset = self._address(view, point, lane)
            return pointer if displacement is None else f"{pointer} + {displacement.lane(lane).text}", offset

        if displacement is None and stride == 0 and self._depth_run > 1 and view.strides[-1] == 1:
            # The scalars that an unrolled round needs lie side by side, so one load fetches them all.
            pointer, offset = address(0)
            return load(pointer, offset - point.steps[-1], width=self._depth_run).lane(point.steps[-1])
        if (displacement is None or displacement.width == 1) and stride in (0, 1):
            return load(*address(0), width=point.lanes if stride else 1)
        return self._out.gathered([load(*address(lane)) for lane in range(point.lanes)])

    def _store(self, view: View, point: _Point, value: CExpr) -> None:
        if self._lane_stride(view, point) == 1:
            self._out.store(*self._address(view, point), view.dtype, value.widened(point.lanes))
        else:
            for lane in range(point.lanes):
                self._out.store(*self._address(view, point, lane), view.dtype, value.lane(lane))


def _before_cast(value: Expr) -> Expr:
    """The operand of a cast between float32 and float16; any other value as it is."""
    is_cast = value.op is Op.CAST and {value.dtype, value.operands[0].dtype} == {F16, F32}
    return value.operands[0] if is_cast else value


def _half_factors(nest: Reduce) -> Sequence[Expr]:
    """The two loads, if the nest sums products of stored float16s."""
    factors = list(map(_before_cast, nest.term.operands))
    are_halves = all(each.op is Op.LOAD and each.dtype is F16 and not each.operands for each in factors)
    return factors if nest.operation is Op.ADD and nest.term.op is Op.MUL and are_halves else ()
