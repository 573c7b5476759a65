"""Places a graph's nodes in rows, so that edges run downwards and pass between the boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean

BOX_WIDTH, _GAP = 250, 16
# A box resists being moved this much more than a passing edge does, which keeps chains of layers straight.
_BOX_WEIGHT = 1000


@dataclass(frozen=True)
class Layout:
    rows: list[int]
    """By node."""
    columns: list[list[float]]
    """By node: the x of its centre, then of its edges in each row that they pass on the way to its last consumer."""


def lay_out(sources: Sequence[Sequence[int]]) -> Layout:
    """`sources` lists the nodes that each node reads, all of which come before it."""
    rows, last_rows = _rows(sources)
    occupants: list[list[int]] = [[] for _ in range(max(rows, default=0) + 1)]
    for node, (first, last) in enumerate(zip(rows, last_rows, strict=True)):
        for row in range(first, max(last, first + 1)):
            occupants[row].append(node)

    columns: list[list[float]] = [[] for _ in sources]
    for row, nodes in enumerate(occupants):
        wanted = {}
        for node in nodes:
            # A box goes below the boxes just above it; an edge that passes keeps its course.
            above = [node] if rows[node] < row else [each for each in sources[node] if rows[each] == row - 1]
            wanted[node] = fmean([columns[each][-1] for each in above or sources[node]] or [0])
        nodes.sort(key=lambda node: (wanted[node], rows[node] < row))
        boxes = [rows[node] == row for node in nodes]
        # The boxes of each row are centred, so that the graph's trunk stays in view while the page scrolls.
        middle = fmean([wanted[node] for node, box in zip(nodes, boxes, strict=True) if box] or [0])
        centred = [wanted[node] - middle * box for node, box in zip(nodes, boxes, strict=True)]
        for node, x in zip(nodes, _spread(centred, boxes), strict=True):
            columns[node].append(x)
    left = min((x for path in columns for x in path), default=0)
    return Layout(rows, [[round(x - left) for x in path] for path in columns])


def _rows(sources: Sequence[Sequence[int]]) -> tuple[list[int], list[int]]:
    """The row of each node and of its last consumer. One that reads nothing stands just above its first consumer."""
    import networkx

    graph = networkx.DiGraph((each, node) for node, read in enumerate(sources) for each in read)
    graph.add_nodes_from(range(len(sources)))
    row_of = {node: row for row, nodes in enumerate(networkx.topological_generations(graph)) for node in nodes}
    below = [[row_of[consumer] for consumer in graph[node]] for node in range(len(sources))]
    rows = [row_of[node] if read else min(below[node], default=1) - 1 for node, read in enumerate(sources)]
    return rows, [max(each, default=0) for each in below]


def _spread(wanted: Sequence[float], boxes: Sequence[bool]) -> list[float]:
    """The positions nearest to those wanted at which nothing overlaps: neighbours that collide move as one block."""
    widths = [BOX_WIDTH * box + _GAP for box in boxes]
    packed = [end - width / 2 for end, width in zip(accumulate(widths), widths, strict=True)]
    blocks: list[tuple[float, float, int]] = []  # The shift from the packed position, the weight and the count.
    for x, offset, box in zip(wanted, packed, boxes, strict=True):
        shift, weight, count = x - offset, float(_BOX_WEIGHT if box else 1), 1
        while blocks and blocks[-1][0] > shift:
            other_shift, other_weight, other_count = blocks.pop()
            shift = (shift * weight + other_shift * other_weight) / (weight + other_weight)
            weight, count = weight + other_weight, count + other_count
        blocks.append((shift, weight, count))
    shifts = [shift for shift, _, count in blocks for _ in range(count)]
    return [offset + shift for offset, shift in zip(packed, shifts, strict=True)]
