"""The training settings that the runs of a study share, and those that a variant has of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from yolograft.data.inventory import Inventory
from yolograft.errors import StudyError, YolograftError
from yolograft.graph.rows import frozen, is_count, thawed
from yolograft.model import YOLO
from yolograft.network.graphs import GRAPH_SUFFIXES
from yolograft.study.plan.file import Study
from yolograft.study.plan.starts import THESE_CLASSES
from yolograft.study.plan.variants import Variant
from yolograft.train import finetuning, optimising
from yolograft.train import settings as stock

_REFUSED = {
    **dict.fromkeys(("model", "pretrained"), "model, beside train, gives the graph and the starting weights."),
    **dict.fromkeys(("project", "name", "exist_ok", "save_dir"), "out= says where the runs go."),
    **dict.fromkeys(("task", "mode"), "The model's head gives the task."),
    "save": "Each run keeps its checkpoints.",
    "cfg": "A change in that file would go unnoticed.",
    "data": "Put it beside model, and not under train.",
    "resume": "The same command carries on by itself.",
    "augment": "It means test-time augmentation, and would change the scoring and not the training. Remove it.",
    "time": "A slower variant would get fewer epochs. Use epochs.",
}
_REFUSED_FOR_ALL = {**_REFUSED, "seed": "Use seeds, beside model."}
_REFUSED_FOR_ONE = _REFUSED | dict.fromkeys(
    ("classes", "single_cls", "split", "conf", "iou", "max_det", "agnostic_nms", "patience", "device"),
    "It has to be the same for all. Put it in the study's train.",
)
_SCORED_WITH = ("imgsz", "nms")  # these go with the model. Any other, such as mask_ratio, would move the yardstick
_CLASSIFIER_SIZE = 224


def given_settings(study: Study, variant: str = "", written: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the study's `train`, checked, or what is `written` as that of a variant."""
    given: dict[str, Any] = {}
    is_graph = Path(study.contents.model).suffix.lower() in GRAPH_SUFFIXES
    anyway = {"save": True, "augment": False, "resume": False, "pretrained": not is_graph}
    for key, value in (study.contents.train if written is None else written).items():
        name = str(key).lower()
        if name in anyway and value is anyway[name]:  # it only says what a study does
            continue
        try:
            if name in given:
                raise StudyError(f"{key} is set twice. Keep one.")
            given[name] = _checked(name, thawed(frozen(value)), _REFUSED_FOR_ONE if variant else _REFUSED_FOR_ALL)
        except YolograftError as error:
            raise study.error(
                f"under train: {error}", *(("variants", variant) if variant else ()), "train", key
            ) from None
    return given


def shared_settings(study: Study, given: dict[str, Any], model: YOLO, data: Inventory) -> dict[str, Any]:
    """Check `given` against the model and the data. Spell out the size, so that it cannot depend on the variant."""
    counts = {"freeze": len(model.graph.rows), "classes": math.inf if given.get("single_cls") else len(data.names)}
    for key, value in given.items():
        try:
            _require_usable(key, value, model.task, counts)
        except YolograftError as error:
            raise study.error(f"under train: {error}", "train", key) from None
    size = model.overrides.get("imgsz") or (_CLASSIFIER_SIZE if model.task == "classify" else stock.default("imgsz"))
    settings = {"epochs": stock.default("epochs"), "batch": stock.default("batch"), "imgsz": size, **given}
    if not 0 < settings.get("patience", 0) < settings["epochs"]:
        settings.pop("patience", None)  # it never stops the baseline, and so must not stop a longer variant
    return settings


def splits_to_score(
    study: Study, asked: str | None, settings: Mapping[str, Any], task: str, data: Inventory
) -> list[str]:
    """More images give a steadier score, so those of val count too, unless they have decided when a run stops."""
    held_out: list[str] = [split for split in ("val", "test") if split in data.images]
    if asked and asked not in held_out:
        raise study.error(f"split can be {' or '.join(held_out)} with this data, and not {asked}.", "train", "split")
    return [asked] if asked else held_out[-1:] if "patience" in settings or task == "classify" else held_out


def settings_for(variant: Variant, own: dict[str, Any], shared: dict[str, Any], task: str) -> dict[str, Any]:
    """Return the settings of one variant. `freeze` counts the baseline's rows, and rows inserted there still learn."""
    for key, value in own.items():
        _require_usable(key, value, task, {"freeze": len(variant.graph.rows)})
    settings = {**shared, **own}
    if "lr0" in own and _is_automatic(settings) and own["lr0"] != shared.get("lr0", stock.default("lr0")):
        raise StudyError(f"optimizer=auto would not use lr0={own['lr0']}. Name the optimiser, like optimizer: SGD.")
    if variant.start.state == THESE_CLASSES and _is_automatic(settings) != _is_automatic(shared):
        raise StudyError(
            "the comparison would be unfair: optimizer=auto fine-tunes gently, and a run that names its optimiser or "
            "rate starts Ultralytics' schedule over. Name them for both: under the study's train, and in the variant."
        )
    if "freeze" in own or not (freeze := shared.get("freeze")):
        return settings
    frozen_rows = range(freeze) if isinstance(freeze, int) else freeze
    replaced = {old_row for row, old_row in variant.pairs.items() if row in variant.new_rows}
    for old_row in frozen_rows:
        if old_row in replaced or (old_row in variant.added.values() and old_row not in variant.pairs.values()):
            raise StudyError(
                f"row {old_row} is replaced, and freeze keeps it from learning. Give freeze a list of rows without it."
            )
    return {**settings, "freeze": [row for row, old_row in variant.pairs.items() if old_row in frozen_rows]}


def scoring_settings(settings: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, Any]:
    scoring = {**shared, **{key: settings[key] for key in _SCORED_WITH if key in settings}}
    return {key: value for key, value in scoring.items() if key not in ("distill_model", "freeze")}


def differences(own: Mapping[str, Any], shared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return where a variant's settings differ from the baseline's, in the form that `yolograft diff` has."""
    automatic = {"scale": f"{stock.default('scale')} with mosaic and {finetuning.SETTLING_SCALE} after it"}
    automatic |= dict.fromkeys(["lr0", "momentum"] * _is_automatic(shared), "automatic")
    before = {key: shared.get(key, stock.default(key)) for key in own}
    shown = {key: automatic.get(key, each) if each == stock.default(key) else each for key, each in before.items()}
    return {key: {"before": shown[key], "after": value} for key, value in own.items() if value != before[key]}


def _is_automatic(settings: Mapping[str, Any]) -> bool:
    chosen = {key: settings.get(key, stock.default(key)) for key in ("optimizer", "lr0")}
    return optimising.is_automatic(SimpleNamespace(**chosen))


def _require_usable(key: str, value: Any, task: str, counts: Mapping[str, float]) -> None:
    stock.require_effect(key, value, task)
    if key in counts and not all(0 <= number < counts[key] for number in _listed(value)):
        raise StudyError(f"{key} takes numbers from 0 to {counts[key] - 1} here, and not {value}.")


def _checked(key: str, value: Any, refused: Mapping[str, str]) -> Any:
    if key in refused:
        raise StudyError(
            f"{'a variant' if refused is _REFUSED_FOR_ONE else 'a study'} cannot take {key}. {refused[key]}"
        )
    if key in ("epochs", "batch", "imgsz") and not is_count(value):
        raise StudyError(f"{key} must be one whole number above 0, and not {value!r}.")
    if key in ("freeze", "classes") and not all(type(number) is int for number in _listed(value)):
        raise StudyError(f"{key} must be a number or a list of numbers, and not {value!r}.")
    if key == "seed" and not (type(value) is int and 0 <= value < 2**31):
        raise StudyError(f"seed is added to each of the study's seeds. It must be a whole number, and not {value!r}.")
    return stock.checked(key, str(value) if isinstance(value, Path) else value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value or 0]
