"""What results.json holds, gathered from the plan and the runs' records. docs/formats.md describes it."""

from __future__ import annotations

import platform
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from yolograft.graph.writing import describe
from yolograft.inspect import scoring
from yolograft.study.plan.planning import Plan
from yolograft.study.plan.variants import Variant
from yolograft.study.report import verdicts, wording
from yolograft.study.report.statistics import ERROR_RATE
from yolograft.study.run.jobs import BASELINE, read_record
from yolograft.study.run.training import package_versions

FORMAT = 2
_UNSTEADY = 1.3  # the upper quartile of latency over the lower
# The folders of a whole path, on any system. Their names may have spaces inside, and apostrophes.
_FOLDERS = re.compile(
    r"""(?<![A-Za-z0-9_./\\<])(?:file:/*)?(?:[A-Za-z]:[\\/]+|\\{2,}(?:\?\\+[A-Za-z]:\\+)?|~?/)"""
    r"""(?:(?!\s)(?:[^\\/\n"'<>|:]|'(?=\w))+(?<![\s=(\[])[\\/]+)+"""
)

Run = dict[str, Any]


def runs_of(plan: Plan, out: Path, errors: Mapping[Path, str]) -> list[Run]:
    runs = []
    for job in verdicts.jobs_due(plan, out):
        failure = {"score": None, "error": without_folders(errors.get(job.folder, "Its files are gone."))}
        name = {"variant": job.variant, "seed": job.seed, "folder": job.folder.as_posix()}
        runs.append(name | (read_record(out / job.folder) or failure))
    return runs


def gather(
    plan: Plan, runs: list[Run], costs: Mapping[str, dict[str, Any]], timing: dict[str, Any] | None, notes: list[str]
) -> dict[str, Any]:
    """`costs` has the size and latency of each variant that could be measured, and `timing` says how it was timed."""
    finished = [run for run in runs if run["score"] is not None]
    own = {each.name: [run for run in finished if run["variant"] == each.name] for each in plan.variants}
    return {
        "format": FORMAT,
        "model": _shareable(plan.study.contents.model),
        "task": plan.task,
        "metric": scoring.metric_name(plan.task),
        "split": plan.splits[-1],
        "splits": plan.splits,
        "margin": plan.study.contents.margin / 100,
        "data": {
            "source": _shareable(plan.study.contents.data),
            "digest": plan.data.digest,
            "classes": plan.data.names,
            "images": {split: len(files) for split, files in plan.data.images.items()},
        },
        "seeds": list(dict.fromkeys(run["seed"] for run in runs)),
        "stages": [*map(len, plan.study.contents.stages)],
        "settings": without_folders(plan.settings | (own[BASELINE][0]["optimizer"] if own[BASELINE] else {})),
        "versions": {**package_versions(), "python": platform.python_version()},
        "hardware": sorted({run["hardware"] for run in finished}),
        "timing": timing,
        "variants": [_summary(each, own[each.name]) | costs.get(each.name, {}) for each in plan.variants],
        "comparisons": verdicts.comparisons(plan, finished),
        "runs": [{key: value for key, value in run.items() if key != "resampled"} for run in runs],
        "notes": without_folders([*_caveats(plan, runs, finished), *_timing_caveat(costs), *plan.notes, *notes]),
    }


def without_folders(value: Any) -> Any:
    """A report is passed on, so each whole path in its messages is cut down to the file's name."""
    if isinstance(value, dict):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(without_folders, value)]
    if not isinstance(value, str):
        return value
    home = rf"(?<!\w){re.escape(str(Path.home()))}(?![\w\\/])"  # its last name is the user's
    return _FOLDERS.sub(".../", re.sub(home, "~", value))


def _shareable(name: str) -> str:
    """Keep one folder, since most data sets are called data.yaml."""
    path = Path(name)
    if not path.is_absolute():
        return name
    return path.name if path.parent == Path.home() else f"{path.parent.name}/{path.name}"


def _summary(variant: Variant, runs: Sequence[Run]) -> dict[str, Any]:
    scores = [run["score"] for run in runs]
    return {
        "name": variant.name,
        "control": variant.control,
        "seeds": len(runs),
        "mean": _mean(scores),
        "sd": statistics.stdev(scores) if len(scores) > 1 else None,
        "classes": [_mean(column) for column in zip(*(run["classes"] for run in runs), strict=True)],
        "contributions": verdicts.contributions(runs),
        "new_levels": variant.new_levels,
        "rows": [{"from": list(row.sources), "layer": without_folders(describe(row))} for row in variant.graph.rows],
        "changes": without_folders(variant.changes),
        **dict.fromkeys(("parameters", "flops", "latency_ms", "quartiles_ms")),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return statistics.fmean(present) if present else None


def _caveats(plan: Plan, runs: Sequence[Run], finished: Sequence[Run]) -> list[str]:
    """Return what a reader has to know before trusting the verdicts."""
    count, stages, notes = len(plan.comparisons), len(plan.study.contents.stages), []
    if failed := len(runs) - len(finished):
        notes.append(
            f"{failed} of {len(runs)} runs failed. Their seeds are left out, which may flatter their variants."
        )
    if len(plan.study.contents.seeds) == 1:
        notes.append("One seed gives no verdict, because it shows nothing of the noise. Use three or more.")
    else:
        notes.append(
            f"Intervals cover the noise of training, with {1 - ERROR_RATE:.0%} confidence"
            + (f" for all {count} comparisons together" if count > 1 else "")
            + (f", and over the {stages} planned stages" if stages > 1 else "")
            + (". That assumes the variants are about equally noisy." if count > 1 else ".")
        )
    if len({sum(run["variant"] == each.name for run in runs) for each in plan.variants}) > 1:
        notes.append("A difference uses the seeds that decided it, and the baseline's score uses all of its own.")
    schedules = {run["variant"]: _schedule(run) for run in finished}
    for name, schedule in schedules.items():
        if schedule != schedules.get(BASELINE, schedule):
            notes.append(f"{name} learned with {schedule}, and the baseline with {schedules[BASELINE]}.")
    for variant in plan.variants:
        if differences := wording.differences(variant.changes):
            notes.append(f"{variant.name} differs in its training: {differences}.")
        shares = verdicts.contributions([run for run in finished if run["variant"] == variant.name])
        for row in (row for row, share in shares.items() if verdicts.is_nothing(share)):
            block = variant.graph.rows[int(row)].block
            notes.append(
                f"In {variant.name}, the level that reads row {row} was not used: it gives {shares[row]:.2%} of the "
                "model's confidence. Train for more epochs, or compare from scratch."
                if int(row) in variant.new_levels
                else f"In {variant.name}, the {block} in row {row} was not used: it changes that row's output by "
                f"{shares[row]:.2%}. Train for more epochs, or put it somewhere else."
            )
    alike = {each.name for each in plan.variants if not each.changes["training"].keys() - {"model"}}
    for seed in plan.study.contents.stages[-1]:
        pair = [run for run in finished if run["seed"] == seed]
        batches = [run["batches"] for run in pair if run["variant"] in alike]
        if len({(run["hardware"], run["threads"]) for run in pair}) > 1:
            notes.append(f"The runs of seed {seed} differ in hardware or threads, which adds noise of its own.")
        if any(len(set(epoch)) > 1 for epoch in zip(*batches, strict=False)):
            notes.append(f"The runs of seed {seed} did not all see the same batches, which adds noise of its own.")
    return notes


def _schedule(run: Run) -> str:
    """With optimizer=auto, both follow from the number of steps and epochs."""
    return f"{run['optimizer']['optimizer']} at a rate of {run['optimizer']['lr0'] * run['rate_share']:.3g}"


def _timing_caveat(costs: Mapping[str, dict[str, Any]]) -> list[str]:
    if any(high > _UNSTEADY * low for low, high in (each["quartiles_ms"] for each in costs.values())):
        return [
            "The latencies were unsteady. On an idle machine, the same command times them again and trains nothing."
        ]
    return []
