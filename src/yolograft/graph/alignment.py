"""Which rows of two graphs are the same row, after others were inserted, removed or replaced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from yolograft.graph.value import IMAGE, Graph, Shape

Shapes = Sequence[Shape | None]


def align(old: Graph, old_shapes: Shapes, new: Graph, new_shapes: Shapes) -> dict[int, int]:
    """Return the old row for each new row that has one. Order is kept, and the heads always match."""

    def likeness(i: int, j: int) -> float:
        a, b = old.rows[i], new.rows[j]
        same_block = a.block == b.block
        same_output = old_shapes[i] == new_shapes[j]
        same_stride = getattr(old_shapes[i], "stride", 0) == getattr(new_shapes[j], "stride", 0)
        if not (same_block or same_stride):
            return -1
        same_inputs = _input_shapes(a.sources, old_shapes) == _input_shapes(b.sources, new_shapes)
        if not same_inputs and _own_stride(old, old_shapes, i) != _own_stride(new, new_shapes, j):
            return -1
        same_layer = replace(a, source=0) == replace(b, source=0)
        return 0.5 * same_stride + same_output + same_inputs + 2 * same_block + 2 * same_layer - (a.gate != b.gate)

    rows, columns = len(old.rows) - 1, len(new.rows) - 1
    best = [[0.0] * (columns + 1) for _ in range(rows + 1)]
    for i in reversed(range(rows)):
        for j in reversed(range(columns)):
            best[i][j] = max(best[i + 1][j + 1] + likeness(i, j), best[i + 1][j], best[i][j + 1])
    pairs, i, j = {columns: rows}, 0, 0
    while i < rows and j < columns:
        if best[i][j] == best[i + 1][j + 1] + likeness(i, j):  # in a tie, the earlier row is the original
            pairs[j] = i
            i, j = i + 1, j + 1
        elif best[i][j] == best[i][j + 1]:
            j += 1
        else:
            i += 1
    return dict(sorted(pairs.items()))


def stands_for(graph: Graph, pairs: dict[int, int], index: int) -> int:
    """Return the other graph's row whose output row `index` carries on, looking through rows that it lacks."""
    while index != IMAGE and index not in pairs:
        index = graph.rows[index].sources[0]
    return pairs.get(index, IMAGE)


def is_rewired(old: Graph, new: Graph, pairs: dict[int, int], index: int) -> bool:
    """Whether new row `index` reads something else than its old row, beyond what inserts and removals explain."""
    kept = {row: row for row in pairs.values()}
    before = [stands_for(old, kept, source) for source in old.rows[pairs[index]].sources]
    return before != [stands_for(new, pairs, source) for source in new.rows[index].sources]


def _input_shapes(sources: Sequence[int], shapes: Shapes) -> list[Shape | None]:
    return [None if source == IMAGE else shapes[source] for source in sources]


def _own_stride(graph: Graph, shapes: Shapes, index: int) -> float | None:
    source = graph.rows[index].sources[0]
    before, after = Shape(graph.channels, 1) if source == IMAGE else shapes[source], shapes[index]
    return after.stride / before.stride if before and after else None
