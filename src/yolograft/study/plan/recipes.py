"""From the variants as they are written to one recipe for each: sweeps and combinations are spelled out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any
from unicodedata import category

from yolograft.errors import StudyError, YolograftError, did_you_mean
from yolograft.graph.choices import in_words
from yolograft.graph.edits import KINDS, Edit, Written, from_mapping
from yolograft.graph.reading import DEFAULT_LOSSES
from yolograft.study.plan.file import MAX_VARIANTS, Study
from yolograft.study.run.jobs import BASELINE

MAX_EDITS = 100
MAX_NAME_LENGTH = 60

_PARTS = ("model", "edits", "train")
_TOO_MANY = f"that makes over {MAX_VARIANTS} variants, which is the limit. Split the study."


@dataclass(frozen=True)
class Recipe:
    name: str
    origins: tuple[str, ...]  # the variants, as they are written, that it comes from
    edits: tuple[Edit, ...] = ()
    model: str = ""  # in place of the study's
    train: Mapping[str, Any] = field(default_factory=dict)  # over the study's


def control_name(variant: str) -> str:
    return f"{variant} (wiring only)"


def recipes_of(study: Study) -> list[Recipe]:
    groups: dict[str, list[Recipe]] = {}
    for name, written in study.contents.variants.items():
        try:
            groups[name] = list(_sweep(name, written))
            if sum(map(len, groups.values())) > MAX_VARIANTS:
                raise StudyError(_TOO_MANY)
        except YolograftError as error:
            raise study.error(f"in the variant {name[:MAX_NAME_LENGTH]!r}, {error}", "variants", name) from None
    recipes = [recipe for group in groups.values() for recipe in group] + _combinations(study, groups)
    names = [BASELINE]
    for recipe in recipes:
        if recipe.name in names:
            problem = f"the name {recipe.name!r} is taken, by another variant or by the model itself. Choose another."
            raise study.error(problem, "variants", recipe.origins[0])
        names.append(recipe.name)
    return recipes


def _sweep(name: str, written: Any) -> Iterator[Recipe]:
    if len(name) > MAX_NAME_LENGTH or not all(each.isprintable() or category(each) == "Zs" for each in name):
        raise StudyError(f"the name must be one line of at most {MAX_NAME_LENGTH} characters.")
    model, edits, train = _parts(written)
    if not isinstance(edits, list | tuple) or len(edits) > MAX_EDITS:
        raise StudyError(
            f"give a list of up to {MAX_EDITS} edits like [{KINDS['insert'].in_a_study}], a model's .yaml or .pt file, "
            "or {model: ..., edits: [...], train: {...}}."
        )
    choices, count = [], 1
    for edit in edits:
        choices.append([("", edit)] if isinstance(edit, Edit) else list(_forms(from_mapping(edit))))
        if (count := count * len(choices[-1])) > MAX_VARIANTS:
            raise StudyError(_TOO_MANY)
    for chosen in product(*choices):
        labelled = name + "".join(label for label, _ in chosen)
        yield Recipe(labelled, (name,), tuple(edit for _, edit in chosen), model, train)


def _parts(written: Any) -> tuple[str, Any, Mapping[str, Any]]:
    """Return a variant's model, edits and settings. A file alone is its model, and a list or one edit its edits."""
    if isinstance(written, str | Path) and Path(written).suffix.lower() in (".yaml", ".yml", ".pt"):
        written = {"model": written}
    keys = {str(key).lower(): key for key in written} if isinstance(written, Mapping) else {}
    parts = {part: written[key] for part, key in keys.items()} if keys.keys() & _PARTS else {"edits": written}
    for key in parts.keys() - _PARTS:
        raise StudyError(
            f"'{key}' cannot stand beside {', '.join(_PARTS)}.{did_you_mean(key, _PARTS)} Edits go under edits, and "
            "training settings under train."
        )
    model, edits, train = parts.get("model") or "", parts.get("edits", []), parts.get("train") or {}
    if not isinstance(model, str | Path) or not isinstance(train, Mapping):
        raise StudyError("model takes one file, and train takes settings, like {model: a.pt, train: {imgsz: 512}}.")
    return str(model), [edits] if isinstance(edits, Mapping | Edit) else edits, train


def _forms(written: Written) -> Iterator[tuple[str, Edit]]:
    """Yield the edit once for each combination of its swept options, with what tells that one from the others."""
    options = written.values if written.kind.has_options else {}
    swept = {key: values for key, values in options.items() if isinstance(values, list | tuple | range)}
    if not 0 < (count := math.prod(map(len, swept.values()))) <= MAX_VARIANTS:
        raise StudyError(_TOO_MANY if count else "a list of values to sweep is empty. Give at least one.")
    for values in product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        label = "".join(_label(key, value) for key, value in chosen.items() if len(swept[key]) > 1)
        yield label, written.edit(**chosen)


def _label(key: str, value: Any) -> str:
    value = getattr(value, "__name__", in_words(value) if isinstance(value, Mapping) else value)
    return f" {value}" if key in ("block", "to", *DEFAULT_LOSSES) else f" {key}={value}"


def _combinations(study: Study, groups: Mapping[str, Sequence[Recipe]]) -> list[Recipe]:
    """Return every way to take two or more of the variants. Values of one sweep exclude each other."""
    editing = [name for name, group in groups.items() if group[0].edits and not (group[0].model or group[0].train)]
    asked = study.contents.combine
    if asked is False:
        return []
    names = editing if asked is True else list(dict.fromkeys(asked))
    if len(names) < 2 or set(names) - set(editing):
        problem = f"combine needs two or more of the variants that are only edits: {', '.join(editing) or 'none is'}."
        raise study.error(problem, "combine")
    others = sum(len(group) for name, group in groups.items() if name not in names)
    if others + math.prod(len(groups[name]) + 1 for name in names) - 1 > MAX_VARIANTS:
        raise study.error(_TOO_MANY, "combine")
    picks = ([each for each in pick if each] for pick in product(*([*groups[name], None] for name in names)))
    return [
        Recipe(
            " + ".join(each.name for each in pick),
            tuple(each.origins[0] for each in pick),
            tuple(edit for each in pick for edit in each.edits),
        )
        for pick in sorted(picks, key=len)
        if len(pick) > 1
    ]
