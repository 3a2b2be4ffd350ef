"""Verdicts from scores, with intervals that hold together for all of a study's comparisons and stages.

Where runs are paired, seeds are blocks, as in a two-way analysis of variance, so whatever the runs of one seed share
drops out. The noise that is left is pooled over variants that start alike, unless a comparison's own is larger. That
rule has no table of critical values, so they come from simulating the study without any effect, as Dunnett's do.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
from scipy import stats

ERROR_RATE = 0.05  # of any false verdict in a study
MAX_SEEDS_ADVISED = 100
_SEEDS = np.arange(2, MAX_SEEDS_ADVISED + 1)
_LAST_DIGIT = 1e-4  # that is shown; no verdict should stand beside an interval that ends at 0.00
_ROUNDING = 1e-12
_WILD_BY_CHANCE = 0.002  # in a study whose variants are equally noisy
_SIMULATED_SCORES, _MIN_STUDIES = 1_200_000, 2000

Verdict = Literal["better", "worse", "same", "can't tell", "not used"]
Scores = Mapping[str, Mapping[int, float]]  # of each variant, by seed
Pair = tuple[str, str]  # a variant, and what it is compared with


@dataclass(frozen=True)
class Design:
    """What is known of a study's noise before it runs. Three seeds are too few to learn it from the scores."""

    is_paired: bool = True  # from scratch, the runs of one seed end as far apart as any others
    noisier: Collection[str] = ()  # variants that start away from the baseline, and are pooled only with each other


_PAIRED = Design()


@dataclass(frozen=True)
class Difference:
    seeds: int  # that both sides have
    mean: float | None = None
    interval: tuple[float, float] | None = None
    verdict: Verdict | None = None
    seeds_needed: int | None = None

    def wants_more_than(self, seeds: Sequence[int]) -> bool:
        """Whether it is undecided with all of `seeds`. Failed runs are tried again before any seed is added."""
        return self.verdict == "can't tell" and self.seeds == len(seeds)


def judge(
    scores: Scores,
    pairs: Sequence[Pair],
    stages: Sequence[Sequence[int]],
    margin: float,
    unused: Collection[str] = (),
    design: Design = _PAIRED,
) -> dict[Pair, Difference]:
    """Return each pair's difference, at the first stage that decides it. `stages` has the seeds so far at each.

    Every stage gets an equal share of the error rate. A variant in `unused` is only the baseline under another name.

    Example:
        scores = {"baseline": {0: 0.560, 1: 0.551, 2: 0.558}, "cbam": {0: 0.571, 1: 0.566, 2: 0.570}}
        judge(scores, [("cbam", "baseline")], [[0, 1, 2]], margin=0.01)
    """
    found: dict[Pair, Difference] = {}
    for number, seeds in enumerate(stages):
        own = {name: {seed: scores[name][seed] for seed in seeds if seed in scores[name]} for name in scores}
        if not number:
            tested = [pair for pair in pairs if pair[0] not in unused and not _are_twins(own, pair)]
        judged = [pair for pair in pairs if not number or _goes_on(found[pair], stages[number - 1], own, pair)]
        family, error_rate = [pair for pair in judged if pair in tested], ERROR_RATE / len(stages) / max(len(tested), 1)
        for pair in judged:
            found[pair] = _difference(own, pair, family, error_rate, margin, design)
            if pair[0] in unused:
                found[pair] = replace(found[pair], interval=None, verdict="not used")
    return found


def _goes_on(before: Difference, seeds_before: Sequence[int], scores: Scores, pair: Pair) -> bool:
    return before.wants_more_than(seeds_before) and len(scores[pair[0]].keys() & scores[pair[1]].keys()) > before.seeds


def _are_twins(scores: Scores, pair: Pair) -> bool:
    """Equal scores for seeds that themselves differ are no chance, and they would hide the others' noise."""
    return scores[pair[0]] == scores[pair[1]] and len(set(scores[pair[0]].values())) > 1


def _difference(
    scores: Scores, pair: Pair, tested: Sequence[Pair], error_rate: float, margin: float, design: Design
) -> Difference:
    """`error_rate` is each pair's share."""
    seeds = sorted(scores[pair[0]].keys() & scores[pair[1]].keys())
    mean = float(np.mean([scores[pair[0]][seed] - scores[pair[1]][seed] for seed in seeds])) if seeds else None
    if mean is None or len(seeds) < 2:
        return Difference(len(seeds), mean)
    if pair not in tested:
        return Difference(len(seeds), mean, (mean, mean), "same")
    alike = [each for each in tested if set(each).isdisjoint(design.noisier) == set(pair).isdisjoint(design.noisier)]
    family = _sharing_noise(pair, alike, scores, seeds)
    names = list(dict.fromkeys(name for each in family for name in each))
    numbered = tuple((names.index(first), names.index(second)) for first, second in family)
    table = np.array([[scores[name][seed] for seed in seeds] for name in names])
    error = float(_means_and_errors(table, numbered, design.is_paired)[1][family.index(pair)])
    if error < _ROUNDING:  # an accuracy moves in whole images, so equal differences do not show an absence of noise
        return Difference(len(seeds), mean, verdict="can't tell")
    reach = error * _critical_value(len(names), len(seeds), numbered, error_rate * len(family), design.is_paired)
    low, high = mean - reach, mean + reach
    if -margin <= low and high <= margin:
        return Difference(len(seeds), mean, (low, high), "same")
    if low > _LAST_DIGIT or high < -_LAST_DIGIT:
        return Difference(len(seeds), mean, (low, high), "better" if low > 0 else "worse")
    needed = _seeds_needed(error * np.sqrt(len(seeds)), len(seeds), len(names), error_rate, margin, design.is_paired)
    return Difference(len(seeds), mean, (low, high), "can't tell", needed)


def _sharing_noise(pair: Pair, tested: Sequence[Pair], scores: Scores, seeds: Sequence[int]) -> list[Pair]:
    """Return the pairs that `pair` pools its noise with. One run that diverged must not cost every other verdict."""
    whole = [each for each in tested if all(scores[name].keys() >= set(seeds) for name in each)]
    rows = {name: np.array([scores[name][seed] for seed in seeds]) for each in whole for name in each}
    wild = {name for name in rows if _is_wild(rows[name], np.array([rows[each] for each in rows if each != name]))}
    return [pair] if wild.intersection(pair) else [each for each in whole if not wild.intersection(each)]


def _is_wild(own: np.ndarray, others: np.ndarray) -> bool:
    variants, seeds = others.shape
    if variants < 2:
        return False
    variance = (own - others.mean(0)).var(ddof=1) / (1 + 1 / variants)
    return bool(variance > _variance(others, is_paired=True) * _wild_ratio(variants, seeds))


@cache
def _wild_ratio(others: int, seeds: int) -> float:
    return float(stats.f.isf(_WILD_BY_CHANCE / (others + 1), seeds - 1, (others - 1) * (seeds - 1)))


def _degrees_of_freedom(variants: int, seeds: Any, is_paired: bool) -> Any:
    return (variants - is_paired) * (seeds - 1)


def _variance(table: np.ndarray, is_paired: bool) -> np.ndarray:
    """Return the noise of one run, pooled over `table`, which is [..., variants, seeds]."""
    variants, seeds = table.shape[-2:]
    centred = table - table.mean(-1, keepdims=True)
    residuals = centred - centred.mean(-2, keepdims=True) if is_paired else centred
    return np.asarray((residuals**2).sum((-2, -1)) / _degrees_of_freedom(variants, seeds, is_paired))


def _means_and_errors(
    table: np.ndarray, pairs: Sequence[tuple[int, int]], is_paired: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's mean difference and its standard error."""
    own = table[..., np.array(pairs), :]
    variances = np.maximum(_variance(table, is_paired)[..., None], _variance(own, is_paired))
    return (own[..., 0, :] - own[..., 1, :]).mean(-1), np.sqrt(2 * variances / table.shape[-1])


@cache
def _critical_value(
    variants: int, seeds: int, pairs: tuple[tuple[int, int], ...], error_rate: float, is_paired: bool
) -> float:
    if variants == 2:
        return float(stats.t.isf(error_rate / 2, _degrees_of_freedom(variants, seeds, is_paired)))
    studies = max(_SIMULATED_SCORES // (variants * seeds), _MIN_STUDIES)
    table = np.random.default_rng(0).normal(size=(studies, variants, seeds))
    means, errors = _means_and_errors(table, pairs, is_paired)
    return float(np.quantile(np.abs(means / errors).max(-1), 1 - error_rate))


@cache
def _t_values(error_rate: float, variants: int, is_paired: bool) -> np.ndarray:
    return np.asarray(stats.t.isf(error_rate / 2, _degrees_of_freedom(variants, _SEEDS, is_paired)))


def _seeds_needed(
    spread: float, have: int, variants: int, error_rate: float, margin: float, is_paired: bool
) -> int | None:
    """Return how many seeds in all bring the interval within half the margin. Then any result has a verdict."""
    reach = _t_values(error_rate, variants, is_paired) * spread / np.sqrt(_SEEDS)
    return next(map(int, _SEEDS[(reach <= margin / 2) & (have < _SEEDS)]), None)
