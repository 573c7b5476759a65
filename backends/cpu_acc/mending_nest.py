"""The nest of a sum that has an estimate: a `Map` on the estimates, but for the tiles in which one is not finite."""

from __future__ import annotations

from functools import partial, reduce

from armnn_py.backends.cpu_acc.builder import Value
from armnn_py.backends.cpu_acc.nest import best_tile
from armnn_py.backends.cpu_acc.rendering import Renderer, Site
from armnn_py.backends.cpu_acc.vector_nests import WindowNest
from armnn_py.backends.lowering.summation import blocks_of

# A tile lies along memory, as a `Map`'s does, and has just enough sums to keep the multipliers busy.
_VECTORS, _PIXELS = 4, 2


class MendingNest(WindowNest):
    def _choose_tile(self) -> None:
        self.span_vector(self.lanes)
        self.repeat_vector(_VECTORS)
        for axes in [axes for axes in self.groups if axes not in self.vector][-1:]:
            self.tile = {axes: best_tile(self.extent(axes), _PIXELS, overhead=1), **self.tile}

    def emit(self, renderer: Renderer, first: Value, last: Value) -> None:
        k, estimate = renderer.k, self.kernel.estimate
        assert estimate is not None

        def is_not_finite(value: Value) -> Value:
            difference = k.binary("fsub", value, value)
            return k.compare("uno", difference, difference)

        with self.over_tiles(k, self.groups, first, last) as corner:
            sites = list(self.sites(renderer, corner))
            totals = [site.vector(estimate) for site in sites]
            with k.if_any(is_not_finite(reduce(partial(k.binary, "fadd"), totals)), carry=totals):
                # Lane by lane, so that tiles that overlap store the same values.
                pairs = zip(totals, self._direct_sums(renderer, sites), strict=True)
                totals[:] = [k.select(is_not_finite(guess), direct, guess) for guess, direct in pairs]
            for site, total in zip(sites, totals, strict=True):
                site.total = total
                site.store(self.kernel.stores)

    def _direct_sums(self, renderer: Renderer, sites: list[Site]) -> list[Value]:
        sums = [self.identity(renderer, site.width) for site in sites]
        blocks = blocks_of(self.kernel, list(map(self.extent, self.reduced)))
        with self.over_terms(renderer.k, self.reduced, blocks, sums) as place:
            for index, site in enumerate(sites):
                sums[index] = self.combine(Site(renderer, {**site.point, **place}, site.lanes), sums[index])
        return sums
