import numpy as np
import pytest
from scipy import stats

from yolograft.study.report.statistics import compare, least_effect

BASE = {0: 0.50, 1: 0.56, 2: 0.53, 3: 0.47}


def shifted(*differences):
    return {seed: BASE[seed] + difference for seed, difference in enumerate(differences)}


def test_the_interval_is_the_paired_t_tests_at_the_corrected_level():
    scores = shifted(0.011, 0.008, 0.013, 0.010)
    expected = stats.ttest_rel([*scores.values()], [*BASE.values()]).confidence_interval(1 - 0.05 / 3)
    assert compare(scores, BASE, 3).interval == pytest.approx(expected)


@pytest.mark.parametrize(
    ("differences", "comparisons", "verdict"),
    [
        ((0.010, 0.012, 0.011), 3, "better"),  # though the seeds differ from each other by far more
        ((-0.010, -0.012, -0.011), 3, "worse"),
        ((0.010, -0.004, 0.011), 1, "can't tell"),
        ((0.010, 0.016, 0.020), 1, "better"),
        ((0.010, 0.016, 0.020), 3, "can't tell"),
        ((0.000030, 0.000031, 0.000032), 1, "can't tell"),
        ((0.01, 0.01, 0.01), 1, "can't tell"),
        ((0, 0, 0), 1, "can't tell"),
        ((0.3,), 1, None),
        ((), 1, None),
    ],
)
def test_verdicts(differences, comparisons, verdict):
    assert compare(shifted(*differences), BASE, comparisons).verdict == verdict


@pytest.mark.parametrize("comparisons", [1, 4])
@pytest.mark.parametrize(("share", "verdict"), [(0.98, "can't tell"), (1.02, "better")])
def test_the_least_effect_is_where_verdicts_begin(comparisons, share, verdict):
    mean = share * least_effect(3, comparisons)
    scores = dict(enumerate([mean - 1, mean, mean + 1]))  # a standard deviation of 1
    assert compare(scores, dict.fromkeys(scores, 0), comparisons).verdict == verdict


def test_only_seeds_that_both_sides_have_are_paired():
    result = compare({3: 0.48, 1: 0.59, 9: 1.0}, BASE, 1)
    assert (result.seeds, result.mean) == (2, pytest.approx(0.02))


def test_the_seeds_advised_are_those_of_the_power_tables():
    # For 80% power at 5%, a paired t test needs 10 pairs at an effect of one standard deviation, and 34 at a half.
    assert compare(shifted(0, 0.01, 0.02), BASE, 1).seeds_needed == 10
    assert compare(shifted(-0.005, 0.005, 0.015), BASE, 1).seeds_needed == 34
    assert compare(shifted(-0.01, 0.0001, 0.01), BASE, 1).seeds_needed is None


def share_with_a_verdict(variants, seeds, studies, effect=0.0):
    """Each seed moves all variants together, and each run has noise of its own, the baseline's too."""
    random = np.random.default_rng([variants, seeds])
    scores = 0.5 + random.normal(0, 0.01, (studies, 1, seeds)) + random.normal(0, 0.005, (studies, variants + 1, seeds))
    scores[:, 1:] += effect
    verdicts = [
        {compare(dict(enumerate(own)), dict(enumerate(base)), variants).verdict for own in others}
        for base, *others in scores
    ]
    return np.mean([bool(found & {"better", "worse"}) for found in verdicts])


@pytest.mark.parametrize("variants", [1, 3])
def test_with_no_true_effect_at_most_one_study_in_twenty_names_a_winner_or_loser(monkeypatch, variants):
    monkeypatch.setattr("yolograft.study.report.statistics._seeds_needed", lambda *_: None)  # it takes most of the time
    assert 0.03 < share_with_a_verdict(variants, seeds=3, studies=10_000) <= 0.05


def test_a_true_effect_is_found():
    assert share_with_a_verdict(variants=1, seeds=5, studies=200, effect=0.02) > 0.95
