"""Paired differences over seeds, with intervals that hold together for all of a study's comparisons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

ERROR_RATE = 0.05  # of naming any winner or loser in a study that has none
POWER = 0.8
MAX_SEEDS_ADVISED = 100
_MARGIN = 1e-4  # the last digit that is shown; no verdict should stand beside an interval that ends at 0.00
_ROUNDING = 1e-12

Verdict = Literal["better", "worse", "can't tell"]


@dataclass(frozen=True)
class Difference:
    seeds: int  # that both sides have
    mean: float | None = None
    interval: tuple[float, float] | None = None
    verdict: Verdict | None = None
    seeds_needed: int | None = None


def compare(scores: Mapping[int, float], reference: Mapping[int, float], comparisons: int) -> Difference:
    """Return how `scores` differ from `reference`, seed for seed: a paired t interval with Bonferroni's correction.

    Example:
        compare({0: 0.57, 1: 0.55, 2: 0.58}, {0: 0.56, 1: 0.55, 2: 0.56}, comparisons=3).verdict
    """
    differences = np.array([scores[seed] - reference[seed] for seed in sorted(scores.keys() & reference.keys())])
    count = len(differences)
    if count < 2:
        return Difference(count, float(differences[0]) if count else None)
    mean, spread, error_rate = float(differences.mean()), float(differences.std(ddof=1)), ERROR_RATE / comparisons
    if spread < _ROUNDING:  # an accuracy moves in whole images, so equal differences do not show an absence of noise
        return Difference(count, mean, verdict="can't tell")
    low, high = map(float, stats.t.interval(1 - error_rate, count - 1, mean, spread / np.sqrt(count)))
    if low > _MARGIN or high < -_MARGIN:
        return Difference(count, mean, (low, high), "better" if low > 0 else "worse")
    needed = _seeds_needed(abs(mean) / spread, count, error_rate) if abs(mean) > _MARGIN else None
    return Difference(count, mean, (low, high), "can't tell", needed)


def least_effect(seeds: int, comparisons: int) -> float:
    """Return the smallest mean difference that gets a verdict, in standard deviations of the differences."""
    return float(stats.t.isf(ERROR_RATE / comparisons / 2, seeds - 1) / np.sqrt(seeds))


def _seeds_needed(effect: float, have: int, error_rate: float) -> int | None:
    """Return how many seeds in all would probably give a verdict, if the true effect is the one seen."""
    seeds = np.arange(have + 1, MAX_SEEDS_ADVISED + 1)
    power = stats.nct.sf(stats.t.isf(error_rate / 2, seeds - 1), seeds - 1, effect * np.sqrt(seeds))
    return next(map(int, seeds[power >= POWER]), None)
