"""A graft from start to end: plan the new graph, build it, and start it from the old network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yolograft.errors import GraphError
from yolograft.graft import fitting, freshness, parts, pretrained, settings
from yolograft.graft.adapting import adapt
from yolograft.graft.planning import Planner
from yolograft.graft.report import Report
from yolograft.graft.transfer import Transfer
from yolograft.graph.edits import KINDS, Edit, Insert
from yolograft.graph.lineage import Lineage
from yolograft.graph.reading import DEFAULT_LOSSES
from yolograft.graph.value import Graph
from yolograft.network import criteria, folding, networks, samples
from yolograft.network.networks import Network


def edit_graph(graph: Graph, edits: Sequence[Edit], is_trained: bool = True) -> Lineage:
    """Return the edited graph, with where its rows come from and what the user should be told.

    A gate protects what has been learned, so in an untrained model a block goes in without one, as it is published.
    """
    if not edits:
        raise GraphError(f"There is nothing to graft. Give at least one of {', '.join(KINDS)}.")
    asked = settings.asked_by(edits)
    with networks.seeded(0):
        planner = Planner(settings.applied(graph, asked))  # first, so that new rows fit the widths that it gives
        planned, steps = planner.plan(edits)
        pairs = {index: step.origin for index, step in enumerate(steps) if not isinstance(step.edit, Insert)}
        lineage = Lineage(adapt(planned, steps, planner, with_gates=is_trained), pairs, notes=planner.notes)
        edited_rows = {
            index: step.origin for index, step in enumerate(steps) if step.edit or step.origin in planner.changes.rows
        }
        for edit in parts.asked_by(edits).values():
            later = parts.applied(lineage.graph, edit, with_gates=is_trained)
            for index in edited_rows.keys() - set(later.pairs.values()):
                raise graph.error(
                    edited_rows[index],
                    f"it is edited, but the {edit} would take it away. Make that change first, and edit the new model.",
                )
            edited_rows = {index: edited_rows[was] for index, was in later.pairs.items() if was in edited_rows}
            lineage = lineage.then(later)
        edited = criteria.checked(lineage.graph, unchecked=frozenset(DEFAULT_LOSSES.keys() - asked.keys()))
    notes = settings.notes(graph, edited, asked) + lineage.notes
    return replace(lineage, graph=replace(edited, file=f"{grafted_stem(graph.file)}.yaml"), notes=notes)


def untrained_graft(network: Network, edits: Sequence[Edit]) -> tuple[Network, list[str]]:
    """Edit a network that has nothing to keep. Return the new one, and what the user should be told."""
    lineage = edit_graph(networks.graph_of(network), edits, is_trained=False)
    new = networks.build_network(lineage.graph)
    freshness.mark_untrained(new)
    loaded = pretrained.load(new, edits)
    kept = "only its new backbone has trained weights" if loaded else "only its graph is edited"
    return new, [*lineage.notes, f"{networks.graph_of(network).name} is untrained, so {kept}."]


def graft(network: Network, edits: Sequence[Edit], data: str | Path | None) -> tuple[Network, Report]:
    old = freshness.copy_of(folding.training_form(network))
    is_trained = not freshness.is_untrained(old, first_row=networks.graph_of(old).backbone_length)
    lineage = edit_graph(networks.graph_of(old), edits, is_trained)
    graph, pairs = lineage.graph, lineage.pairs
    images = fitting.training_images(data, old) if data else None
    with networks.seeded(len(graph.rows)):  # the same graft starts the same, and a second one draws other weights
        new = networks.build_network(graph).eval()
        if len(new.names) == len(old.names):
            networks.inherit_attributes(new, old)
        freshness.mark_untrained(new)
        pretrained.load(new, edits)
        probes = images.held_out if images else samples.photographs(graph.channels)
        transfer = Transfer(
            old, new, probes, lineage, {key: graph.settings.get(key) for key in settings.asked_by(edits)}
        )
        report = transfer.run(f"{len(images.held_out)} images of the data set" if images else "two photographs")
        freshness.note_start(new, old, pairs)
        if images:
            fitting.fit(transfer, report, images.for_fitting, fitting.SECONDS)
    report.notes += lineage.notes
    if report.settings and any(row.start == "fresh" for row in report.rows):
        report.notes.append(settings.drawn_note(new))
    if (
        is_trained
        and not images
        and any(row.start == "fresh" for rows in fitting.groups_to_fit(new, report) for row in rows)
    ):
        report.notes.append(
            "Give data= to fit the fresh rows to the old model's outputs. That needs no labels, takes about a minute "
            "at most, and gives training a much better start."
        )
    stem = grafted_stem(getattr(network, "pt_path", None) or graph.file)
    new.pt_path = f"{stem}.pt"  # exports are named after it
    return new, report


def grafted_stem(file: str) -> str:
    return f"{Path(file).stem.removesuffix('-grafted') or 'model'}-grafted"
