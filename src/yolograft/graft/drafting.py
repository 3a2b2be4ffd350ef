"""Adding whole runs of rows to a graph. Each row is built as it is added, so its width and stride are measured."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from yolograft.errors import GraphError, RowError
from yolograft.graft import heads
from yolograft.graph.lineage import Lineage
from yolograft.graph.value import IMAGE, Arguments, Graph, Row, Shape
from yolograft.network import arguments, catalogue, graphs
from yolograft.network.builder import Builder, shape_of
from yolograft.zoo.recipes.draft import Source, upsampled

_WIDEST = 1024  # that YOLO's graphs write
_USUAL_STAGE = Row(IMAGE, 2, "C3k2", (256, True))


class Draft:
    """New rows are numbered on from the last one before the head, until `finish` puts them in their place."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.builder, self.given = graph, Builder(graph), len(graph.rows) - 1
        for row in graph.rows[:-1]:
            self.builder.accept(self.builder.attempt(row))
        sources = graph.rows[-1].sources
        self.head = heads.Head.of(graph, sources, [*map(self.builder.shape, sources)])
        self.levels = dict(sorted((round(level.shape.stride), level.row) for level in self.head.levels))
        self.backbone_rows: Sequence[int] = range(self._backbone_end())
        self.notes: list[str] = []
        self._backbone: dict[int, int] = {}

    @property
    def strides(self) -> list[int]:
        shapes = filter(None, map(self.builder.shape, range(self.given)))
        deepest, finest = max(shape.stride for shape in shapes), min(self.levels)
        return [finest << step for step in range(round(deepest / finest).bit_length())]

    def shape(self, row: int) -> Shape:
        if (shape := self.builder.shape(row)) is None:
            raise GraphError(f"row {row} gives no feature map.")
        return shape

    def maps_in(self, row: int) -> list[Shape | None]:
        """Return the shapes of what a row gives, if that is a list."""
        output = self.builder.built[row].output
        return [*map(shape_of, output)] if isinstance(output, list | tuple) else []

    def add(self, source: Source, block: str, args: Arguments = (), repeats: int = 1) -> int:
        return self.add_row(Row(source if isinstance(source, int) else tuple(source), repeats, block, args))

    def add_row(self, row: Row) -> int:
        row, builder = graphs.canonical_row(row, self.graph.attention, is_new=True), self.builder
        builder.graph = replace(self.graph, rows=(*(each.row for each in builder.built), row, self.graph.rows[-1]))
        try:
            builder.accept(builder.attempt(row))
        except RowError as error:  # its number here would mean nothing to the user
            problem = str(error).removeprefix(f"{builder.graph.locate(error.row)}: ")
            raise GraphError(f"its {row.block} cannot be built: {problem}") from error.__cause__
        return len(builder.built) - 1

    def add_stage(self, source: int, width: int, block: str = "") -> int:
        if block:
            entry = catalogue.lookup(block, self.graph.attention)
            kernel = {"kernel_size": 3} if "stride" in entry.parameters and "kernel_size" in entry.parameters else {}
            if entry.scales_width:
                return self.add(source, block, {"out_channels": width, **kernel})
            return self.add(self.with_width(source, width), block)
        with suppress(GraphError):  # such as A2C2f, which cannot be narrow
            return self._add_like(self._own_stage(), source, width)
        return self._add_like(_USUAL_STAGE, source, width)

    def with_width(self, source: int, width: int) -> int:
        is_right = self.shape(source).channels == self.graph.scaling.channels(width)
        return source if is_right else self.add(source, "Conv", (width, 1))

    def backbone(self, stride: int) -> int:
        if stride not in self._backbone:
            self._backbone[stride] = self._output_at(stride)
        return self._backbone[stride]

    def width(self, stride: int) -> int:
        nearest = min(self.levels, key=lambda level: max(level / stride, stride / level))
        return min(self.written_width(self.levels[nearest]) * stride // nearest, max(self._level_widths()))

    def exactly(self, repeats: int) -> int:
        return max(round(repeats / self.graph.scaling.depth), 2) if repeats > 1 else 1

    def written_width(self, row: int) -> int:
        channels, scaling = self.shape(row).channels, self.graph.scaling
        if scaling.channels(written := round(channels / scaling.width)) != channels:
            raise GraphError(f"row {row} has {channels} channels, which no Conv has at this scale.")
        return written

    def finish(self, reads: Sequence[int], stand_ins: Mapping[int, int], is_backbone: bool = False) -> Lineage:
        """Return the graph whose head `reads` those rows, without the rows that then serve nothing.

        `stand_ins` gives the new row that takes over from a given one. A backbone's take over its readers too.
        """
        rows = [*(each.row for each in self.builder.built), replace(self.graph.rows[-1], line=None)]
        rows[-1] = replace(rows[-1], source=tuple(reads) if isinstance(rows[-1].source, tuple) else reads[0])
        given, new, last = range(self.given), range(self.given, len(rows) - 1), len(rows) - 1
        if is_backbone:
            rows[: self.given] = [_reading(row, stand_ins) for row in rows[: self.given]]
        order = [*new, *given, last] if is_backbone else [*given, *new, last]
        dead = {order[index] for index in self._in_order(rows, order, is_backbone).dead_rows()}
        order = [index for index in order if index not in dead]
        graph, was = self._in_order(rows, order, is_backbone), {row: old for old, row in stand_ins.items()}
        head = heads.Head.of(graph, [was.get(row, row) for row in reads], [*map(self.builder.shape, reads)])
        ordered = heads.in_old_order(head, self.head)
        return Lineage(
            heads.with_old_widths(ordered, self.head),
            {place: index for place, index in enumerate(order) if index in given} | {len(order) - 1: self.given},
            {place: was.get(index) for place, index in enumerate(order) if index in new},
            self.notes + ([] if ordered.levels == head.levels else [heads.order_note(ordered.graph)]),
        )

    def _in_order(self, rows: Sequence[Row], order: Sequence[int], is_backbone: bool) -> Graph:
        places = {index: place for place, index in enumerate(order)}
        new = range(self.given, len(rows) - 1) if is_backbone else ()
        length = sum(index < self.graph.backbone_length or index in new for index in order)
        moved = tuple(replace(_reading(rows[index], places), line=None) for index in order)
        return replace(self.graph, rows=moved, backbone_length=length)

    def _backbone_end(self) -> int:
        """Some graphs list the SPPF and its like under `head`. They still come before any level is joined."""
        end, rows = min(self.graph.backbone_length, self.given), self.graph.rows
        while end < self.given and rows[end].source == end - 1 and self._stride(end) == self._stride(end - 1):
            end += 1
        return end

    def _stride(self, row: int) -> float:
        return getattr(self.builder.shape(row), "stride", 0)

    def _output_at(self, stride: int) -> int:
        """Take the last map of that stride. Without one, resize the nearest, as ViTDet does (arXiv 2203.16527)."""
        found: dict[float, tuple[int, int | None]] = {}
        for row in self.backbone_rows:
            found |= {shape.stride: (row, number) for number, shape in enumerate(self.maps_in(row)) if shape}
            found |= {self._stride(row): (row, None)} if self._stride(row) else {}
        if stride in found:
            row, number = found[stride]
            return (
                row
                if number is None
                else self.add(row, "Index", (getattr(self.maps_in(row)[number], "channels", 0), number))
            )
        if not (whole := [each for each in found if math.log2(each).is_integer()]):
            raise GraphError(
                f"the backbone's strides are {', '.join(f'{each:.3g}' for each in found)}, and not powers of 2."
            )
        if stride > min(whole):
            return self.add(self.backbone(stride // 2), "Conv", (self.width(stride) if self.levels else _WIDEST, 3, 2))
        self.notes.append(
            f"The backbone has no map at stride {stride}, so its map at stride {2 * stride} is upsampled."
        )
        return upsampled(self, self.backbone(2 * stride))

    def _level_widths(self) -> list[int]:
        return [_WIDEST, *map(self.written_width, self.levels.values())]

    def _own_stage(self) -> Row:
        """Return the neck's container of the finest stride."""
        for index in sorted(range(len(self.backbone_rows), self.given), key=self._stride):
            row = self.graph.rows[index]
            entry = catalogue.lookup(row.block, self.graph.attention)
            if entry.takes_repeats and entry.scales_width and not isinstance(row.source, tuple):
                return row
        return _USUAL_STAGE

    def _add_like(self, stage: Row, source: int, width: int) -> int:
        args = arguments.bind(catalogue.lookup(stage.block, self.graph.attention), stage.args)
        return self.add_row(Row(source, stage.repeats, stage.block, args | {"out_channels": width}, unit=stage.unit))


def _reading(row: Row, moved: Mapping[int, int]) -> Row:
    sources = tuple(moved.get(source, source) for source in row.sources)
    return replace(row, source=sources if isinstance(row.source, tuple) else sources[0])
