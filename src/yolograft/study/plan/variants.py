"""The graphs of a study: the baseline, each variant, and a control for each that changes wiring as well as a block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from yolograft.data.inventory import Inventory
from yolograft.errors import GraphError, YolograftError
from yolograft.graft import grafting, parts, settings
from yolograft.graft.loading import SET_BY_THE_DATA
from yolograft.graph.alignment import Shapes, align, stands_for
from yolograft.graph.edits import Edit, Rewire
from yolograft.graph.lineage import Lineage
from yolograft.graph.value import Graph
from yolograft.inspect.diff import graph_changes
from yolograft.network import graphs, networks
from yolograft.network.builder import Builder
from yolograft.study.plan import starts
from yolograft.study.plan.file import Study
from yolograft.study.plan.recipes import Recipe, control_name
from yolograft.study.plan.starts import Start
from yolograft.study.run.jobs import BASELINE


@dataclass(frozen=True)
class Variant:
    name: str
    origin: str  # the variant in the study file that it comes from
    start: Start  # what its edits are made to
    graph: Graph
    shapes: Shapes
    pairs: dict[int, int]  # the baseline's row for each row that has one
    changes: dict[str, Any]
    edits: tuple[Edit, ...] = ()
    added: dict[int, int | None] = field(default_factory=dict)  # as in Lineage
    control: str | None = None
    train: Mapping[str, Any] = field(default_factory=dict)  # as it is written
    is_loaded: bool = False  # whether the start's graph is not its checkpoint's, and takes the weights that fit
    is_combination: bool = False
    starts_apart: bool = False  # whether it cannot start with the output of the baseline's checkpoint

    @property
    def new_rows(self) -> dict[int, bool]:
        """The rows with a block that the baseline does not have there, and whether each is inserted.

        A new part counts by its gates, if it has any.
        """
        rows = {each["row"]: each["change"] == "inserted" for each in self.changes["blocks"] if each["row"] is not None}
        return {row: rows[row] for row in rows if row not in self.added or self.graph.rows[row].block == "GatedAdd"}

    @property
    def new_levels(self) -> list[int]:
        """The rows that the head reads at a level which was added."""
        return [row for row in self.graph.rows[-1].sources if self.added.get(row, row) is None]

    @property
    def row_keys(self) -> tuple[str, ...]:
        """A name for each row that other variants' edits leave as it is."""
        keys, anchor, inserted = [], -1, Counter[str]()
        for index, row in enumerate(self.graph.rows):
            anchor = self.pairs.get(index, anchor)
            key = f"row {anchor}" if index in self.pairs else f"{row.block} after row {anchor}"
            inserted[key] += 1
            keys.append(f"{key}, {inserted[key]}")
        return tuple(keys)


def variants_of(
    study: Study, recipes: Sequence[Recipe], start: Start, data: Inventory
) -> tuple[list[Variant], list[str]]:
    """Return the variants with the baseline first, and what the user should be told about them."""
    graph = start.graph
    same = {index: index for index in range(len(graph.rows))}
    baseline = Variant(BASELINE, "", start, graph, _shapes(graph), same, graph_changes(graph, Lineage(graph, same)))
    variants, notes = [baseline], []
    for recipe in recipes:
        try:
            variants.append(_made(study, recipe, baseline, data))
        except (YolograftError, OSError) as error:
            if len(recipe.origins) == 1:
                raise study.error(f"in the variant {recipe.name!r}, {error}", "variants", recipe.origins[0]) from None
            notes.append(f"The combination {recipe.name} is left out. {error}")
    for index, variant in enumerate(list(variants)):
        if _scale(variant.graph) != _scale(graph):
            notes.append(
                f"{variant.name} is built at {_scale(variant.graph)}, and the baseline at {_scale(graph)}. "
                "Its difference may come from that alone."
            )
        if variant.start.checkpoint != start.checkpoint:
            notes.append(
                f"{variant.name} starts from another checkpoint, {variant.start.name}. Its interval covers the noise "
                "of this study's runs, and not the luck of the runs that made the two checkpoints."
            )
        elif variant.changes["wiring"] and variant.changes["blocks"] and "levels" not in parts.asked_by(variant.edits):
            try:
                control = _control(variant, baseline, variants)
            except GraphError as error:
                notes.append(f"{variant.name} changes wiring as well as blocks, and can have no control. {error}")
                continue
            if control.graph not in (graph, variant.graph):  # rewiring alone can bring an adapter, or drop a row
                variants[index] = replace(variant, control=control.name)
                variants += [] if any(control.name == each.name for each in variants) else [control]
    return variants, notes


def _made(study: Study, recipe: Recipe, baseline: Variant, data: Inventory) -> Variant:
    """A graph takes the study's weights, if it has any, and a checkpoint brings its own."""
    variant = replace(
        baseline, name=recipe.name, origin=recipe.origins[0], train=recipe.train, is_combination=len(recipe.origins) > 1
    )
    if recipe.model:
        file, is_graph = study.locate(recipe.model), Path(recipe.model).suffix.lower() in graphs.GRAPH_SUFFIXES
        if is_graph:
            start = replace(baseline.start, graph=_graph_like(baseline.graph, file))
        else:
            start = starts.start_of(recipe.model, starts.trainable(file), data)
            starts.require_same_footing(start, baseline.start)
        shapes = _shapes(start.graph)
        pairs = align(baseline.graph, baseline.shapes, start.graph, shapes)
        variant = replace(variant, start=start, graph=start.graph, shapes=shapes, pairs=pairs, is_loaded=is_graph)
    return _edited(variant, recipe.edits, baseline)


def _graph_like(baseline: Graph, file: str) -> Graph:
    """Read a variant's graph. It takes from the baseline what the data decides, and the scale if it names none."""
    graph = graphs.load_graph(file, baseline.scale)
    shared = {key: value for key, value in baseline.settings.items() if key in SET_BY_THE_DATA}
    if "class_width" in graph.settings:  # it may be what the variant is about
        shared.pop("class_width", None)
    return graph.with_settings(**shared)


def _scale(graph: Graph) -> str:
    multipliers = f"depth {graph.scaling.depth:g}, width {graph.scaling.width:g}"
    return f"scale {graph.scale} ({multipliers})" if graph.scale else multipliers


def _edited(variant: Variant, edits: tuple[Edit, ...], baseline: Variant) -> Variant:
    for key in settings.asked_by(edits).keys() & settings.FROM_THE_DATA:
        raise GraphError(f"{key} cannot be set, because every run takes it from the data set.")
    lineage = Lineage(variant.graph, variant.pairs)
    if edits:
        lineage = lineage.then(grafting.edit_graph(variant.graph, edits, is_trained=bool(variant.start.checkpoint)))
        variant = replace(
            variant,
            graph=lineage.graph,
            shapes=_shapes(lineage.graph),
            pairs=lineage.pairs,
            added=lineage.added,
            edits=edits,
        )
    return replace(
        variant,
        changes={**graph_changes(baseline.graph, lineage), "parts": [*map(str, parts.asked_by(edits).values())]},
    )


def _shapes(graph: Graph) -> Shapes:
    with networks.seeded(0):
        return [built.shape for built in Builder(graph).build()]


def _control(variant: Variant, baseline: Variant, others: Sequence[Variant]) -> Variant:
    """Return the baseline with the variant's wiring. A variant that already is that graph serves as the control."""
    edits = []
    for change in variant.changes["wiring"]:
        sources = [stands_for(variant.graph, variant.pairs, source) for source in change["after"]]
        for new, old in zip(change["after"], sources, strict=True):
            if len({getattr(shape, "stride", None) for shape in (variant.shapes[new], baseline.shapes[old])}) > 1:
                raise GraphError(f"Row {change['row']} reads row {new}, which has no counterpart in the baseline.")
        edits.append(Rewire(change["old_row"], sources))
    name = control_name(variant.name)
    while any(name == each.name for each in others):
        name += "'"
    control = _edited(replace(baseline, name=name, origin=variant.origin, train=variant.train), tuple(edits), baseline)
    alike = (each for each in others if (each.graph, each.train) == (control.graph, control.train))
    return next((each for each in alike if each.start.checkpoint == control.start.checkpoint), control)
