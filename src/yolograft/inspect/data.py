"""`yolograft check data=`: what each split holds, and what is wrong with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ultralytics.cfg import TASKS

from yolograft.compat import patches
from yolograft.data import folders, locating, paths
from yolograft.data.audit import Audit
from yolograft.data.problems import Problem, advice
from yolograft.data.survey import Survey
from yolograft.errors import DataError
from yolograft.inspect.levels import boxes_by_level

_TELLING_KEYS = {"kpt_shape": "pose", "masks_dir": "semantic", "max_depth": "depth", "depth_scale": "depth"}


def check_data(
    dataset: str | Path, task: str | None = None, strides: Sequence[float] = (), imgsz: int = 640
) -> dict[str, Any]:
    """Return the splits, classes, faults and warnings of a data set as plain data.

    With the `strides` of a head, also count the training boxes that fall to each of its levels.

    Example:
        assert not check_data("data.yaml")["faults"]
    """
    patches.guard()
    data, task = _open(dataset, task)
    splits = [split for split in ("train", "val", "test") if data.get(split)]
    problems = []
    if "test" in splits and not paths.list_images(data["test"])[0]:
        splits.remove("test")  # many data files name one that was never made
        problems.append(Problem(str(dataset), None, "its test split has no images.", is_fault=False))
    audit = Audit(dataset, data, task, splits, {})
    problems += audit.problems(needing_labels=("train", "val"))
    return {
        "file": str(dataset),
        "task": task,
        "names": list(data["names"].values()),
        "unit": _unit(task, data),
        "splits": {split: _summary(result, data["nc"]) for split, result in audit.surveys.items()},
        "levels": boxes_by_level(audit.surveys["train"].samples, strides, imgsz) if "train" in audit.surveys else [],
        "faults": [_plain(problem) for problem in problems if problem.is_fault],
        "advice": advice(problems),
        "warnings": [_plain(problem) for problem in problems if not problem.is_fault],
    }


def _open(dataset: str | Path, task: str | None) -> tuple[dict[str, Any], str]:
    """Return a data set and its task. Without one, that is what its files suggest."""
    if task not in (None, *TASKS):
        raise DataError(f"task must be one of {', '.join(sorted(TASKS))}, and not {task}.")
    if task is None:
        folder = locating.unpacked(locating.local_path(dataset))
        task = "classify" if folder.is_dir() and not any(folder.glob("*.y*ml")) else None
    if task == "classify":
        return folders.open_class_folders(dataset), task
    data = locating.open_data_file(dataset, autodownload=False)
    return data, task or next((kind for key, kind in _TELLING_KEYS.items() if data.get(key)), "detect")


def _unit(task: str, data: dict[str, Any]) -> str:
    """Return what a class is counted in."""
    if task == "classify":
        return "images"
    return "pixels" if task == "semantic" and data.get("masks_dir") else "objects"


def _summary(result: Survey, classes: int) -> dict[str, Any]:
    counts = Counter[int]()
    for sample in result.samples:
        counts.update(sample.classes)
    return {
        "images": len(result.samples),
        "background": sum(not sample.classes for sample in result.samples),
        "classes": [counts[number] for number in range(classes)],
    }


def _plain(problem: Problem) -> dict[str, Any]:
    return {"file": problem.file, "line": problem.line, "message": problem.message}
