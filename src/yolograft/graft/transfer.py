"""Starting one network from another, row by row, and measuring how well that went."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from yolograft.blocks.gated_add import GatedAdd
from yolograft.graft import freshness, heads
from yolograft.graft.carry import carry, load_tensors, start_as_identity
from yolograft.graft.report import Report, RowStart
from yolograft.graph.alignment import align
from yolograft.graph.lineage import Lineage
from yolograft.graph.value import IMAGE
from yolograft.network import networks
from yolograft.network.builder import inputs_of, shape_of
from yolograft.network.head_kinds import stock_kind
from yolograft.network.layers import probe
from yolograft.network.networks import Network
from yolograft.network.samples import row_outputs, with_channels
from yolograft.network.tensors import relative_change, shapes_of, tensors_in

EXACT = 1e-4  # the relative change that float32 rounding can explain


class Transfer:
    """Both networks are float32, on the CPU and in eval mode. Without `lineage`, rows are matched by likeness.

    The head takes the old one's widths, but for those that the user has asked for in `settings`.
    """

    def __init__(
        self,
        old: Network,
        new: Network,
        images: Tensor,
        lineage: Lineage | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.old, self.new, self.images, self.settings = old, new, images, settings or {}
        self.old_graph, self.new_graph = networks.graph_of(old), networks.graph_of(new)
        self.old_outputs = self._outputs(old)
        old_shapes, shapes = (
            [shape_of(each, images.shape[2]) for each in outputs] for outputs in (self.old_outputs, self._outputs(new))
        )
        self.lineage = lineage or Lineage(self.new_graph, align(self.old_graph, old_shapes, self.new_graph, shapes))
        self.pairs = self.lineage.pairs
        sources, old_sources = self.new_graph.rows[-1].sources, self.old_graph.rows[-1].sources
        wanted = self.old_graph.with_settings(**self.settings)
        self.old_head = heads.Head.of(wanted, old_sources, [old_shapes[row] for row in old_sources])
        behind = [IMAGE if (row := self.lineage.behind(source)) is None else row for source in sources]
        head = heads.Head.of(self.new_graph, behind, [shapes[row] for row in sources])
        self.head = heads.in_old_order(head, self.old_head)
        self.notes = [] if self.head.levels == head.levels else [heads.order_note(self.head.graph)]
        self.origins = heads.origins(self.head, self.old_head) if self.old_head.levels else []
        self.new_graph = heads.with_old_widths(self.head, self.old_head)
        widths = [level.shape.channels for level in self.head.levels]
        heads.refit(new, self.new_graph, widths, new if "class_width" in self.settings else old)

    def run(self, measured_on: str) -> Report:
        with freshness.recording(self.new, self.old):
            rows = [self._matched(i) if i in self.pairs else self._new(i) for i in range(len(self.new.model))]
        self._note_closed_branches(rows)
        used = {row.old_row for row in rows if not row.untouched}
        unused = {
            index: row.block
            for index, row in enumerate(self.old_graph.rows)
            if index not in used and self.old.model[index].state_dict()
        }
        report = Report(rows, unused, self.notes, measured_on, self.settings, self.lineage.added, self._can_fit_head())
        self.measure(report)
        return report

    def measure(self, report: Report) -> None:
        *outputs, last = self._outputs(self.new)
        for row, output in zip(report.rows, [*outputs, self._at_old_levels(last)], strict=True):
            row.change = relative_change(self._old_output(row.row), output)

    def _can_fit_head(self) -> bool:
        old, new = self.old.model[-1], self.new.model[-1]
        return all(stock_kind(type(head)) for head in (old, new)) and (old.nc, old.no) == (new.nc, new.no)

    def _outputs(self, network: Network) -> list[Any]:
        with torch.no_grad():
            return row_outputs(network, with_channels(self.images, networks.input_channels(network)))

    def _old_output(self, index: int) -> Any:
        source = self.lineage.behind(index)
        return None if source is None else self.images if source == IMAGE else self.old_outputs[source]

    def _matched(self, index: int) -> RowStart:
        old_index = self.pairs[index]
        old, new = self.old.model[old_index], self.new.model[index]
        x = inputs_of(self.old_graph.rows[old_index], self.old_outputs, self.images)
        if index == len(self.new.model) - 1:
            return self._head(index, x)
        kept = carry(old, new, lambda part: _input_of(part, old, x))
        copied = shapes_of(old.state_dict()) == shapes_of(new.state_dict())
        return self._start(index, kept, copied, _computes(partial(probe, new), x, self.old_outputs[old_index]))

    def _start(self, index: int, kept: bool, copied: bool, is_exact: bool) -> RowStart:
        old_index = self.pairs[index]
        row = RowStart(index, self.new_graph.rows[index].block, old_index, "fresh", untouched=not kept)
        if is_exact:
            row.start = "exact"
            row.note = "" if copied else f"starts as the old {self.old_graph.rows[old_index].block}"
        elif kept:
            row.note = "keeps its weights, in another function" if copied else "keeps the parts that fit"
        row.is_rewired = self.lineage.is_rewired(self.old_graph, index)
        if row.is_rewired:
            row.note = "; ".join(filter(None, [row.note, "reads another input"]))
        return row

    def _new(self, index: int) -> RowStart:
        if index not in self.lineage.added:
            return self._inserted(index)
        block, layer, was = self.new_graph.rows[index].block, self.new.model[index], self.lineage.added[index]
        if isinstance(layer, GatedAdd):
            return RowStart(index, block, None, "exact", "a closed gate")
        if next(layer.parameters(), None) is not None and not freshness.fresh_in(layer):
            return RowStart(index, block, None, "pretrained")
        return RowStart(
            index, block, None, "fresh", "" if was is None else f"takes over from old row {was}", untouched=True
        )

    def _note_closed_branches(self, rows: list[RowStart]) -> None:
        """A new part that only reaches the head through closed gates changes nothing."""
        reaching = {len(rows) - 1}
        for index in reversed(range(len(rows))):
            sources = self.new_graph.rows[index].sources
            if index in reaching:
                is_closed = index in self.lineage.added and isinstance(self.new.model[index], GatedAdd)
                reaching.update(sources[:1] if is_closed else sources)
            elif index in self.lineage.added:
                rows[index].start, rows[index].note = "exact", "behind a closed gate"

    def _inserted(self, index: int) -> RowStart:
        row, layer = self.new_graph.rows[index], self.new.model[index]
        x = self._old_output(index)
        if start_as_identity(layer) and _computes(partial(probe, layer), x, x):
            return RowStart(
                index, row.block, None, "exact", "behind a closed gate" if row.gate else "passes its input on"
            )
        return RowStart(index, row.block, None, "fresh", untouched=True)

    def _head(self, index: int, x: Any) -> RowStart:
        head, state = self.new.model[-1], heads.carried(self.old.model[-1], self.new.model[-1], self.origins)
        if self.old_graph.class_branch != self.new_graph.class_branch:
            state = {key: each for key, each in state.items() if not key.partition(".")[0].endswith("cv3")}
        load_tensors(self.new, {f"model.{index}.{key}": each for key, each in state.items()}, self.old)
        silenced = heads.silence_new_levels(head, state)
        if self.origins:
            x = [
                torch.zeros(len(x[0]), level.shape.channels, *self._grid(level)) if origin is None else x[origin]
                for level, origin in zip(self.head.levels, self.origins, strict=True)
            ]
        # A head keeps the anchors of what it has seen, so this runs a copy.
        is_exact = _computes(
            lambda x: self._at_old_levels(probe(copy(head), x)), x, self._at_kept_levels(self.old_outputs[-1])
        )
        given, own = shapes_of(state), shapes_of(head.state_dict())
        is_same_block = self.old_graph.rows[-1].block == self.new_graph.rows[-1].block
        row = self._start(
            index, bool(given.items() & own.items()), given == own or (is_exact and is_same_block), is_exact
        )
        new_levels = [f"stride {self.head.levels[level].shape.stride:g} detects nothing yet" for level in silenced]
        dropped = [
            f"stride {level.shape.stride:g} is dropped"
            for number, level in enumerate(self.old_head.levels)
            if number not in self.origins
        ]
        row.note = "; ".join(filter(None, [row.note, *new_levels, *dropped]))
        return row

    def _grid(self, level: heads.Level) -> list[int]:
        return [round(side / level.shape.stride) for side in self.images.shape[2:]]

    def _at_old_levels(self, output: Any) -> Any:
        """Return the new head's output for the old head's anchors, in their order."""
        order = [self.origins.index(old) for old in range(len(self.old_head.levels)) if old in self.origins]
        return self._at_levels(output, self.head, order)

    def _at_kept_levels(self, old_output: Any) -> Any:
        return self._at_levels(old_output, self.old_head, sorted(old for old in self.origins if old is not None))

    def _at_levels(self, output: Any, head: heads.Head, order: list[int]) -> Any:
        if not order:
            return output
        sizes = [math.prod(self._grid(level)) for level in head.levels]
        anchors = torch.arange(sum(sizes)).split(sizes)
        chosen = torch.cat([anchors[level] for level in order])
        return [each[..., chosen] if each.shape[2:] == (sum(sizes),) else each for each in tensors_in(output)]


def _computes(layer: Callable[[Any], Any], x: Any, expected: Any) -> bool:
    try:
        change = relative_change(expected, layer(x))
    except (RuntimeError, ValueError, IndexError, TypeError):  # the old row's input does not fit the new row
        return False
    return change is not None and change < EXACT


def _input_of(part: nn.Module, layer: nn.Module, x: Any) -> Tensor | None:
    seen = []
    with part.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        probe(layer, x)
    return seen[0] if seen and isinstance(seen[0], Tensor) else None
