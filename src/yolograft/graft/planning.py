"""From edits to the graph that they ask for: what each new row takes over from the old one, and what is left unread."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from yolograft.blocks import registry
from yolograft.errors import BlockError, GraphError
from yolograft.graph.edits import Edit, Insert, Remove, Replace, Rewire
from yolograft.graph.renumbering import Changes, renumber
from yolograft.graph.rows import MAX_REPEATS, is_count, thawed
from yolograft.graph.selection import Selection, select
from yolograft.graph.value import IMAGE, Graph, Row
from yolograft.network import arguments, catalogue, graphs
from yolograft.network.builder import Builder
from yolograft.network.catalogue import Entry


@dataclass
class Step:
    """What is known about one row of the edited graph."""

    origin: int  # the given row that it is, or that it was inserted after
    edit: Replace | Insert | None = None


class Planner:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.given = Builder(graph)
        self.given.build()
        self.strides = [self._own_stride(index) for index in range(len(graph.rows))]
        self.changes = Changes()
        self.replacements: dict[int, Replace] = {}
        self.insertions: dict[int, list[Insert]] = {}
        self.notes: list[str] = []

    def plan(self, edits: Sequence[Edit]) -> tuple[Graph, list[Step]]:
        for edit in edits:
            if not isinstance(edit, Edit):
                raise GraphError(f"{edit!r} is not an edit. Use yolograft.Replace, Insert, Swap or the like.")
            if not isinstance(edit, Replace | Insert | Remove | Rewire):  # settings come before this, and parts after
                continue
            for index in self.select(edit.rows):
                try:
                    self._apply(edit, index)
                except (GraphError, BlockError) as error:
                    raise self.graph.error(index, str(error)) from None
        self._drop_unread_rows()
        graph, origins = renumber(self.graph, self.changes)
        steps = [step for origin in dict.fromkeys(origins) for step in self._steps_at(origin)]
        return graph, steps

    def select(self, rows: Selection) -> list[int]:
        return select(self.graph, rows, self.strides, lambda name: self._entry(name).name)

    def arguments_of(self, index: int) -> dict[str, Any]:
        """Return the arguments of given row `index`, as they were read when it was built."""
        row, shape = self.graph.rows[index], self.given.shape(index)
        # Only a block that keeps its width asks for it, so the output's serves, also behind an adapter.
        return arguments.bind(self._entry(row.block), row.args, shape.channels if shape else None, self.graph.scaling)

    def written_width(self, index: int) -> int | None:
        """Return what a row would write to get the width of given row `index`, if that can be written."""
        shape, scaling = self.given.shape(index), self.graph.scaling
        if shape is None:
            return None
        row = self.graph.rows[index]
        own = self.arguments_of(index).get("out_channels") if self._entry(row.block).scales_width else None
        adapted = row.adapt[0] if isinstance(row.adapt, tuple) else None
        candidates = (own, adapted, round(shape.channels / scaling.width))
        return next((each for each in candidates if is_count(each) and scaling.channels(each) == shape.channels), None)

    def keeps_width(self, index: int) -> bool:
        """Whether given row `index` has no width of its own, and passes on its input's."""
        row = self.graph.rows[index]
        if row.adapt or self.arguments_of(index).get("out_channels") is not None:
            return False
        before, after = self.given.shape(row.sources[0]), self.given.shape(index)
        return before is not None and after is not None and before.channels == after.channels

    def _steps_at(self, origin: int) -> list[Step]:
        own = [] if origin in self.changes.removed else [Step(origin, self.replacements.get(origin))]
        return own + [Step(origin, edit) for edit in self.insertions.get(origin, [])]

    def _own_stride(self, index: int) -> float | None:
        before, after = self.given.shape(self.graph.rows[index].sources[0]), self.given.shape(index)
        return after.stride / before.stride if before and after else None

    def _entry(self, block: str | type) -> Entry:
        return catalogue.lookup(block_name(block), self.graph.attention)

    def _apply(self, edit: Replace | Insert | Remove | Rewire, index: int) -> None:
        row = self.changes.rows.get(index, self.graph.rows[index])
        if index == len(self.graph.rows) - 1 and isinstance(edit, Insert | Remove):
            raise GraphError("this is the head, which must stay, and stay last.")
        if isinstance(edit, Insert):
            self.changes.inserted[index].append(self._new_row(edit, Row(index, 1, ""), {}))
            self.insertions.setdefault(index, []).append(edit)
            return
        removing_changed = isinstance(edit, Remove) and index in self.changes.rows
        replacing_twice = isinstance(edit, Replace) and index in self.replacements
        if removing_changed or replacing_twice or (index in self.changes.removed and not isinstance(edit, Remove)):
            raise GraphError("two of the edits disagree about it. Keep one of them.")
        if isinstance(edit, Remove):
            self.changes.removed.add(index)
        elif isinstance(edit, Rewire):
            self.changes.rows[index] = _rewired(row, edit.sources, index)
        else:
            self.replacements[index] = edit
            if edit.inside:
                self.changes.rows[index] = replace(row, unit=self._new_row(edit, Row(IMAGE, 1, ""), {}))
            else:
                self.changes.rows[index] = self._replacement(edit, row, index)

    def _replacement(self, edit: Replace, row: Row, index: int) -> Row:
        old, new = self._entry(row.block), self._entry(edit.block)
        bound = self.arguments_of(index)
        if old.name == new.name:
            return self._new_row(edit, row, bound)
        inherited: dict[str, Any] = {name: bound[name] for name in bound.keys() & {"expansion"}}
        if "stride" in old.parameters and "stride" in new.parameters:  # one convolution for another
            inherited |= {name: bound[name] for name in ("kernel_size", "groups", "activation") if name in bound}
        stride = self.strides[index] or 1
        if stride > 1:
            inherited = {"kernel_size": 3, **inherited, "stride": round(stride)}
        if new.scales_width and not self.keeps_width(index):
            inherited["out_channels"] = self.written_width(index)
        usable = {
            name: value
            for name, value in inherited.items()
            if name in new.parameters and not arguments.objection(new, name, value)
        }
        repeats = row.repeats if old.takes_repeats == new.takes_repeats else 1
        return self._new_row(edit, replace(row, repeats=repeats, adapt=False, unit=None), usable)

    def _new_row(self, edit: Replace | Insert, base: Row, inherited: dict[str, Any]) -> Row:
        entry = self._entry(edit.block)
        if edit.repeats is not None and not (is_count(edit.repeats) and edit.repeats <= MAX_REPEATS):
            raise GraphError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, and not {edit.repeats!r}.")
        if edit.gate not in (None, True, False):
            raise GraphError(f"gate must be True or False, and not {edit.gate!r}.")
        given = {**inherited, **{arguments.spelled_out(entry, name): value for name, value in edit.args.items()}}
        if entry.is_head:
            given |= self._move_to_settings(entry, given)
        args = {name: given[name] for name in [*entry.parameters, *given] if name in given}
        gate = base.gate if edit.gate is None else bool(edit.gate)
        row = replace(base, block=entry.name, args=args or (), repeats=edit.repeats or base.repeats, gate=gate)
        return graphs.canonical_row(row, self.graph.attention, is_new=True)

    def _move_to_settings(self, head: Entry, given: dict[str, Any]) -> dict[str, str]:
        """Ultralytics reads the classes and keypoints from the graph's settings, and not from the head's row."""
        moved = {"out_channels": "nc"} if head.name == "Classify" else {}
        for name in arguments.GRAPH_VARIABLES:
            if name in head.parameters:
                value = given.get(name, name)
                known = self.graph.settings.get(name, head.parameters[name].default)
                self.changes.settings[name], moved[name] = thawed(known if value == name else value), name
        return moved

    def _drop_unread_rows(self) -> None:
        graph, origins = renumber(self.graph, self.changes)
        unread = {origins[index] for index in graph.dead_rows()} - set(self.graph.dead_rows())
        for index in sorted(unread):
            if index in self.changes.rows or index in self.insertions:
                raise self.graph.error(index, "it is edited, but after the other edits nothing would read it.")
            self.notes.append(
                f"Old row {index} ({self.graph.rows[index].block}) is removed: nothing reads it any more."
            )
        self.changes.removed |= unread


def block_name(block: str | type) -> str:
    if isinstance(block, type):
        return next((spec.name for spec in registry.registered() if spec.module is block), block.__name__)
    if not isinstance(block, str):
        raise BlockError("a block is given by its name or class. Put @yolograft.block on a class of your own.")
    return block


def _rewired(row: Row, sources: int | Sequence[int], index: int) -> Row:
    listed = list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
    if not listed or any(type(source) is not int for source in listed):
        raise GraphError(f"its new input must be a row number or a list of them, and not {sources!r}.")
    absolute = tuple(source + index if source < 0 else source for source in listed)
    if not all(0 <= source < index for source in absolute):
        raise GraphError(f"it can only read the rows before it, and not {', '.join(map(str, listed))}.")
    if not isinstance(row.source, tuple) and len(absolute) > 1:
        raise GraphError("it reads one row, and cannot be given several.")
    return replace(row, source=absolute if isinstance(row.source, tuple) else absolute[0])
