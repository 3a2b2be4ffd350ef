"""Numbers and verdicts in words, the same in the terminal, the tables and the page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from yolograft.study.plan.recipes import control_name
from yolograft.study.report.statistics import MAX_SEEDS_ADVISED
from yolograft.study.run.jobs import BASELINE

Entry = Mapping[str, Any]


def points(score: float | None, sign: str = "") -> str:
    return "" if score is None else f"{100 * score:{sign}.2f}"


def score(variant: Entry) -> str:
    return " ± ".join(filter(None, [points(variant["mean"]), points(variant["sd"])])) or "failed"


def interval(comparison: Entry) -> str:
    return " to ".join(points(end, "+") for end in comparison["interval"] or ())


def label(comparison: Entry) -> str:
    name, other = str(comparison["variant"]), comparison["against"]
    if other == BASELINE:
        return name
    return f"{name}, against {'its control' if other == control_name(name) else other}"


def verdict(comparison: Entry) -> str:
    return str(comparison["verdict"] or "no verdict")


def reason(comparison: Entry) -> str:
    """Return why a comparison has no winner, and what would give it one."""
    if comparison["verdict"] is None:
        return "one seed" if comparison["seeds"] else "no finished pair"
    if comparison["verdict"] != "can't tell":
        return ""
    if comparison["interval"] is None:
        return f"the same {'difference' if comparison['mean'] else 'score'} with every seed"
    needed = comparison["seeds_needed"]
    return f"about {needed} seeds would tell" if needed else f"it would take over {MAX_SEEDS_ADVISED} seeds"


def caption(results: Entry) -> str:
    return (
        f"{results['metric']} on {results['split']}, in points: the mean ± standard deviation over seeds. "
        f"Size and latency are of the folded network, at imgsz={results['settings']['imgsz']}."
    )
