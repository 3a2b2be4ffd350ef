"""What `Swap` and `Levels` do to a graph."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from ultralytics.nn.modules import Detect, Segment, WorldDetect, YOLOEDetect

from yolograft import zoo
from yolograft.errors import BlockError, GraphError, RowError, did_you_mean
from yolograft.graft import head_swap
from yolograft.graft.drafting import Draft
from yolograft.graft.planning import block_name
from yolograft.graph.edits import TIMM, Edit, Levels, Swap, level_names
from yolograft.graph.lineage import Lineage
from yolograft.graph.rows import is_count
from yolograft.graph.value import IMAGE, Graph
from yolograft.network import catalogue, graphs
from yolograft.zoo import recipes
from yolograft.zoo.recipes.draft import joined, upsampled

_FRONT = "layers in front of the head"
# A neck is made for the levels, and a backbone for what the neck reads.
_ORDER = ("levels", "neck", "backbone", _FRONT, "head")
_MAX_WIDTH, _MAX_COUNT = 4096, 16


def asked_by(edits: Sequence[Edit]) -> dict[str, Swap | Levels]:
    """Return the edit of each part, in the order in which they are made."""
    asked: dict[str, Swap | Levels] = {}
    for edit in (each for each in edits if isinstance(each, Swap | Levels)):
        part = _FRONT if _goes_in_front(edit) else edit.part
        if vars(asked.setdefault(part, edit)) != vars(edit):
            raise GraphError(f"Two of the edits disagree about the {part}. Keep one of them.")
    return {part: asked[part] for part in _ORDER if part in asked}


def applied(graph: Graph, edit: Swap | Levels, with_gates: bool) -> Lineage:
    try:
        if edit.part != "backbone":
            _require_levels(graph)
        if isinstance(edit, Levels):
            return _with_levels(Draft(graph), edit.strides)
        if edit.part == "backbone":
            return _with_backbone(Draft(graph), edit)
        if edit.part == "neck":
            draft = Draft(graph)
            if len(draft.strides) < 2:
                raise GraphError("a neck joins several strides, and this model has one.")
            return _ending_in(draft, _run(_named(str(edit.to), recipes.NECKS, "neck"), draft, edit.options))
        return _with_head(graph, edit, with_gates)
    except RowError:  # it names the graph and the head already
        raise
    except (GraphError, BlockError) as error:
        raise GraphError(f"{graph.name} cannot get the {edit}: {error}") from error.__cause__


def _require_levels(graph: Graph) -> None:
    head = catalogue.lookup(graph.rows[-1].block)
    if not issubclass(head.module, Detect) or issubclass(head.module, WorldDetect | YOLOEDetect):
        raise GraphError(f"that is for YOLO's detect, segment, pose and obb heads, and this model ends in {head.name}.")


def _with_levels(draft: Draft, strides: Sequence[int]) -> Lineage:
    """A new level is a branch off the one beside it, so the old levels compute what they did."""
    maps, first = dict(draft.levels), round(draft.head.levels[0].shape.stride)
    if issubclass(catalogue.lookup(draft.graph.rows[-1].block).module, Segment) and first not in strides:
        raise GraphError(f"its masks are made from {level_names([first])}, so that level has to stay.")

    def level(stride: int) -> int:
        if stride not in maps:
            if stride < min(maps):
                source = joined(draft, upsampled(draft, level(2 * stride)), draft.backbone(stride))
            else:
                source = draft.add(level(stride // 2), "Conv", (draft.width(stride // 2), 3, 2))
                if stride in draft.strides:
                    source = joined(draft, source, draft.backbone(stride))
            maps[stride] = draft.add_stage(source, draft.width(stride))
        return maps[stride]

    return draft.finish([*map(level, strides)], {})


def _with_backbone(draft: Draft, edit: Swap) -> Lineage:
    """The pooling at the end, and what follows it, stay. Each output goes through a 1×1 Conv to the old width."""
    rows, length = draft.graph.rows, min(draft.graph.backbone_length, draft.given)
    end = next((index for index in range(length) if rows[index].block.startswith("SPP")), length)
    links = [(source, index) for index in range(end, len(rows)) for source in rows[index].sources if source < end]
    read = sorted(
        {index if draft.maps_in(source) else source for source, index in links}
    )  # an Index stands for its map
    strides = {row: round(draft.shape(row).stride) for row in read}
    if edit.options:
        raise GraphError(f"a backbone has the option pretrained, and not {', '.join(edit.options)}.")
    if edit.timm_name:
        draft.backbone_rows = _timm_rows(draft, edit.timm_name, max(strides.values()))
    elif str(edit.to).lower() == "hornet":
        draft.backbone_rows = _hornet_rows(draft)
    else:
        name = str(edit.to).removeprefix(TIMM) or "NAME"
        raise GraphError(f"a backbone is HorNet or a model of timm's, which is written like {TIMM}{name}.")
    joins = {row: draft.add(draft.backbone(strides[row]), "Conv", (draft.written_width(row), 1)) for row in read}
    return draft.finish([joins.get(row, row) for row in rows[-1].sources], joins, is_backbone=True)


def _timm_rows(draft: Draft, name: str, deepest: int) -> list[int]:
    row = draft.add(IMAGE, "Timm", {"name": name})
    shapes = draft.maps_in(row)
    needed = sum(shape is not None and shape.stride <= deepest for shape in shapes)
    return [draft.add(IMAGE, "Timm", {"name": name, "maps": needed}) if 0 < needed < len(shapes) else row]


def _hornet_rows(draft: Draft) -> list[int]:
    """Its stages have the published depths at every scale."""
    graph, rows = graphs.load_graph(zoo.GRAPHS / "yolo26n-HorNet.yaml"), [IMAGE]
    for index, row in enumerate(graph.rows[: graph.backbone_length]):
        if row.source == index - 1 and row.block.startswith("Hor"):
            rows.append(draft.add(rows[-1], row.block, row.args, draft.exactly(row.repeats)))
    return rows[1:]


def _with_head(graph: Graph, edit: Swap, with_gates: bool) -> Lineage:
    name = block_name(edit.to)
    if not _goes_in_front(edit):
        same = {index: index for index in range(len(graph.rows))}
        return Lineage(head_swap.swapped(graph, name, edit.options), same)
    draft, options = Draft(graph), dict(edit.options)
    if (gate := options.pop("gate", with_gates)) not in (True, False):
        raise GraphError(f"gate must be True or False, and not {gate!r}.")
    if len(draft.levels) < 2:
        raise GraphError("it joins several levels, and this model has one.")
    maps = _run(_named(name, recipes.HEADS, "head"), draft, options)
    if gate:
        maps = {stride: draft.add([row, maps[stride]], "GatedAdd") for stride, row in draft.levels.items()}
    return _ending_in(draft, maps)


def _goes_in_front(edit: Swap | Levels) -> bool:
    return (
        isinstance(edit, Swap) and edit.part == "head" and any(_is_named(str(edit.to), name) for name in recipes.HEADS)
    )


def _ending_in(draft: Draft, maps: Mapping[int, int]) -> Lineage:
    stand_ins = {level.row: maps[round(level.shape.stride)] for level in draft.head.levels}
    return draft.finish([stand_ins[level.row] for level in draft.head.levels], stand_ins)


def _is_named(written: str, name: str) -> bool:
    return "".join(filter(str.isalnum, written)).lower() == name.replace("-", "").lower()


def _named(written: str, choices: Mapping[str, recipes.Recipe], part: str) -> recipes.Recipe:
    for name in (each for each in choices if _is_named(written, each)):
        return choices[name]
    raise GraphError(f"there is no such {part}.{did_you_mean(written, choices)} There are {', '.join(choices)}.")


def _run(recipe: recipes.Recipe, draft: Draft, options: Mapping[str, Any]) -> dict[int, int]:
    _, *parameters = inspect.signature(recipe).parameters.values()
    defaults = {each.name: each.default for each in parameters}
    options = {key: block_name(value) if isinstance(value, type) else value for key, value in options.items()}
    for key, value in options.items():
        if key not in defaults:
            known = f"Its options are {', '.join(defaults)}." if defaults else "It has none."
            raise GraphError(f"it has no option '{key}'.{did_you_mean(key, defaults)} {known}")
        if isinstance(defaults[key], str) and not isinstance(value, str):
            raise GraphError(f"{key} must be a block's name, and not {value!r}.")
        most = _MAX_WIDTH if key == "width" else _MAX_COUNT
        if isinstance(defaults[key], int) and not (is_count(value) and value <= most):
            raise GraphError(f"{key} must be a whole number from 1 to {most}, and not {value!r}.")
    return recipe(draft, **options)
