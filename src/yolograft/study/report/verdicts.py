"""From the records of a study's runs to its comparisons, and to the runs that it still needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from yolograft.study.plan.planning import Plan
from yolograft.study.plan.starts import UNTRAINED
from yolograft.study.plan.variants import Variant
from yolograft.study.report.statistics import ERROR_RATE, Design, Difference, Pair, judge
from yolograft.study.run.jobs import Job, read_record

_NOTHING = 0.005  # of a row's output
_TOO_LITTLE = 0.05  # a score so low that any two models look the same

Runs = Sequence[Mapping[str, Any]]  # that have finished, each with its variant and seed


def jobs_due(plan: Plan, out: Path) -> list[Job]:
    """Return the first stage's runs, and each later stage's for the comparisons that were undecided before it."""
    due, pairs = list[Job](), plan.comparisons
    for before, seeds in pairwise([[], *plan.study.contents.stages]):
        if before:
            found = _judged(plan, _finished(due, out))
            pairs = [pair for pair in pairs if found[pair].wants_more_than(before)]
        names, added = {name for pair in pairs for name in pair}, set(seeds) - set(before)
        due += [job for job in plan.jobs if job.variant in names and job.seed in added]
    return due


def _finished(jobs: Sequence[Job], out: Path) -> Runs:
    records = ((job, read_record(out / job.folder)) for job in jobs)
    return [{**record, "variant": job.variant, "seed": job.seed} for job, record in records if record]


def comparisons(plan: Plan, runs: Runs) -> list[dict[str, Any]]:
    resampled = {(run["variant"], run["seed"]): run["resampled"] for run in runs}
    listed = []
    for (name, other), found in _judged(plan, runs).items():
        seeds = [seed for each, seed in resampled if each == name and (other, seed) in resampled][: found.seeds]
        gaps = np.array([np.subtract(resampled[name, seed], resampled[other, seed]) for seed in seeds])
        reach = float(stats.norm.isf(ERROR_RATE / 2) * gaps.mean(0).std(ddof=1)) if gaps.size else None
        listed.append({"variant": name, "against": other, **asdict(found), "image_reach": reach})
    return listed


def contributions(runs: Runs) -> dict[str, float | None]:
    """Return how much of each new row's output comes from its new part, as the mean over one variant's runs."""
    shares = {row: [run["contributions"][row] for run in runs] for run in runs[:1] for row in run["contributions"]}
    return {row: None if None in each else float(np.mean(each)) for row, each in shares.items()}


def is_nothing(share: float | None) -> bool:
    return share is not None and share < _NOTHING


def _judged(plan: Plan, runs: Runs) -> dict[Pair, Difference]:
    contents = plan.study.contents
    own = {each.name: [run for run in runs if run["variant"] == each.name] for each in plan.variants}
    scores = {name: {run["seed"]: run["score"] for run in own[name]} for name in own}
    first = {name: [run for run in own[name] if run["seed"] in contents.seeds] for name in own}
    unused = [each.name for each in plan.variants if _is_unused(each, first[each.name])]
    design = Design(
        plan.variants[0].start.state != UNTRAINED, [each.name for each in plan.variants if each.starts_apart]
    )
    found = judge(scores, plan.comparisons, contents.stages, contents.margin / 100, unused, design)
    with_own_settings = {each.name for each in plan.variants if each.changes["training"]}
    for pair, difference in found.items():
        if difference.interval == (0, 0):
            found[pair] = replace(difference, verdict="not used") if pair[0] in with_own_settings else difference
        elif (
            difference.verdict in ("same", "can't tell")
            and max(max(scores[name].values()) for name in pair) < _TOO_LITTLE
        ):
            found[pair] = replace(difference, verdict=None, seeds_needed=None)
    return found


def _is_unused(variant: Variant, runs: Runs) -> bool:
    """Whether all that a variant changes is to add blocks or levels, which did nothing."""
    shares, changes = contributions(runs), variant.changes
    # New levels rewire the head, and may make the graph name the widths that the head had.
    rewires = any(each["row"] != len(variant.graph.rows) - 1 or not variant.new_levels for each in changes["wiring"])
    changes_more = rewires or changes["training"] or changes["settings"].keys() - {"head_width", "mask_levels"}
    only_inserts = all(each["change"] == "inserted" for each in changes["blocks"])
    return bool(shares) and only_inserts and not changes_more and all(map(is_nothing, shares.values()))
