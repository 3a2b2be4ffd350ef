"""`yolograft diff`: the blocks, wiring, settings and cost that differ between two models."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from yolograft.blocks import Timm
from yolograft.graph.alignment import align
from yolograft.graph.choices import in_words
from yolograft.graph.edits import TIMM, level_names
from yolograft.graph.lineage import Lineage
from yolograft.graph.reading import DEFAULT_LOSSES
from yolograft.graph.value import Graph, Row
from yolograft.graph.writing import describe
from yolograft.inspect import cost
from yolograft.model import YOLO
from yolograft.network import arguments, catalogue, folding, networks

_DEFAULT_SETTINGS = {
    "end2end": False,
    "reg_max": 16,
    "activation": "nn.SiLU()",
    "kpt_shape": None,
    "nc": None,
    "class_width": None,
    "head_width": None,
    "mask_levels": None,
    "batch_norm": None,
    "inplace": True,
    "text_model": None,
    **DEFAULT_LOSSES,
}


def diff(a: YOLO, b: YOLO, imgsz: int = 640) -> dict[str, Any]:
    """Return how `b` differs from `a`, as plain data. Rows that only moved are not changes.

    Example:
        diff(YOLO("yolov13n.yaml"), YOLO("yolov13n-GnConv.yaml"))["wiring"]
    """
    old, new = a.graph, b.graph
    old_costs, new_costs = (cost.measure(folding.unfolded(model.model), imgsz) for model in (a, b))
    before, after = _parts(a), _parts(b)
    return {
        "a": str(a.model_name),
        "b": str(b.model_name),
        "imgsz": imgsz,
        **graph_changes(old, Lineage(new, align(old, old_costs.shapes, new, new_costs.shapes))),
        "parts": [f"{part} {before[part]} -> {after[part]}" for part in before if before[part] != after[part]],
        "cost": {
            key: {"before": was, "after": now, "change": now - was}
            for (key, was), now in zip(asdict(old_costs.total).items(), asdict(new_costs.total).values(), strict=True)
        },
    }


def graph_changes(old: Graph, lineage: Lineage) -> dict[str, Any]:
    """Return the settings, blocks and wiring that differ."""
    new, pairs = lineage.graph, lineage.pairs
    blocks = [
        _block_change(old, new, pairs.get(index), index)
        for index, row in enumerate(new.rows)
        if index not in pairs or _meaning(row, new) != _meaning(old.rows[pairs[index]], old)
    ]
    blocks += [_block_change(old, new, index, None) for index in range(len(old.rows)) if index not in pairs.values()]
    wiring = [
        {"row": index, "old_row": was, "before": list(old.rows[was].sources), "after": list(new.rows[index].sources)}
        for index, was in pairs.items()
        if lineage.is_rewired(old, index)
    ]
    before, after = _settings(old), _settings(new)
    settings = {key: {"before": before[key], "after": after[key]} for key in before if before[key] != after[key]}
    return {"settings": settings, "blocks": blocks, "wiring": wiring}


def change_lines(changes: dict[str, Any]) -> dict[str, list[str]]:
    """Return `changes` in words, under the same keys."""
    return {
        **({"parts": changes["parts"]} if changes.get("parts") else {}),
        "settings": [f"{key}: {each['before']} -> {each['after']}" for key, each in changes["settings"].items()],
        "blocks": [_block_line(change) for change in changes["blocks"]],
        "wiring": [_wiring_line(change) for change in changes["wiring"]],
    }


def _parts(model: YOLO) -> dict[str, str]:
    first = model.model.model[0]
    backbone = TIMM + first.name if isinstance(first, Timm) else "of the graph's own rows"
    return {"backbone": backbone, "levels": level_names(networks.level_strides(model.model)) or "none"}


def _block_change(old: Graph, new: Graph, old_index: int | None, index: int | None) -> dict[str, Any]:
    return {
        "change": "inserted" if old_index is None else "removed" if index is None else "replaced",
        "row": index,
        "old_row": old_index,
        "before": None if old_index is None else describe(old.rows[old_index]),
        "after": None if index is None else describe(new.rows[index]),
    }


def _meaning(row: Row, graph: Graph) -> Row:
    """Return a row without its wiring and with every default written out, so that two spellings compare equal."""
    entry = catalogue.lookup(row.block, graph.attention)
    args = {name: parameter.default for name, parameter in entry.parameters.items()} | arguments.bind(entry, row.args)
    return replace(row, source=0, block=entry.name, args=args, unit=row.unit and _meaning(row.unit, graph))


def _settings(graph: Graph) -> dict[str, Any]:
    written = {key: in_words(graph.settings.get(key, default)) for key, default in _DEFAULT_SETTINGS.items()}
    chosen = {name: getattr(graph, name) for name in ("channels", "scale", "attention", "class_branch")}
    return {**written, **chosen, "depth": graph.scaling.depth, "width": graph.scaling.width}


def _row(change: dict[str, Any]) -> str:
    return f"row {change['row']}" + (f" (was {change['old_row']})" if change["row"] != change["old_row"] else "")


def _block_line(change: dict[str, Any]) -> str:
    if change["change"] == "inserted":
        return f"row {change['row']}: inserted {change['after']}"
    if change["change"] == "removed":
        return f"old row {change['old_row']}: removed {change['before']}"
    return f"{_row(change)}: {change['before']} -> {change['after']}"


def _wiring_line(change: dict[str, Any]) -> str:
    before, after = (", ".join(map(str, change[key])) for key in ("before", "after"))
    return f"{_row(change)}: its input moved from {before} to {after}"
