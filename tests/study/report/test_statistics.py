from collections import Counter

import numpy as np
import pytest
from scipy import stats

from yolograft.study.report import wording
from yolograft.study.report.statistics import Design, judge

BASE = {0: 0.50, 1: 0.56, 2: 0.53, 3: 0.47}
MARGIN = 0.01
PAIRED, UNPAIRED = Design(), Design(is_paired=False)


def shifted(*differences):
    return {seed: BASE[seed] + difference for seed, difference in enumerate(differences)}


def judged(stages=(BASE,), margin=MARGIN, unused=(), design=PAIRED, **variants):
    pairs = [(name, "base") for name in variants]
    found = judge({"base": BASE, **variants}, pairs, [*map(list, stages)], margin, unused, design)
    return {name: difference for (name, _), difference in found.items()}


def test_one_comparison_is_the_paired_t_test():
    scores = shifted(0.011, 0.008, 0.013, 0.010)
    expected = stats.ttest_rel([*scores.values()], [*BASE.values()]).confidence_interval()
    assert judged(a=scores)["a"].interval == pytest.approx(expected)


def test_from_scratch_one_comparison_is_students_t_test():
    scores = shifted(0.011, -0.03, 0.013, 0.05)
    expected = stats.ttest_ind([*scores.values()], [*BASE.values()]).confidence_interval()
    assert judged(a=scores, design=UNPAIRED)["a"].interval == pytest.approx(expected)


def test_a_variant_that_starts_apart_does_not_widen_the_others():
    close = {"a": shifted(0.002, 0.001, 0.003, 0), "b": shifted(0.001, -0.002, 0.002, 0)}
    apart = Design(noisier=["c"])
    wild = shifted(-0.05, -0.058, -0.045, -0.05)
    pooled, alone = (np.ptp(judged(**close, c=wild, design=design)["a"].interval) for design in (PAIRED, apart))
    assert alone < 0.7 * pooled


def test_several_are_no_wider_than_dunnetts_with_the_same_noise():
    # Each pair's own variance is the pooled one here. Dunnett's table has 2.86, for 6 degrees of freedom.
    a, b = shifted(0.01, -0.01, 0.01, -0.01), shifted(0.005 + 0.00866, -0.005 + 0.00866, 0.005 - 0.00866, -0.01366)
    low, high = judged(a=a, b=b)["a"].interval
    assert 2.4 < (high - low) / 2 / stats.sem([0.01, -0.01, 0.01, -0.01]) < 2.86


@pytest.mark.parametrize(
    ("differences", "verdict", "reason"),
    [
        ((0.020, 0.022, 0.021), "better", "the gain is at least 1.85 points"),  # though the seeds differ by far more
        ((-0.020, -0.022, -0.021), "worse", "the loss is at least 1.85 points"),
        ((0.001, -0.001, 0.003), "same", "any gain is under 0.60 points, and any loss is under 0.40 points"),
        ((0.004, 0.005, 0.006), "same", "there is a gain, but it is under 0.75 points"),
        (
            (0.010, -0.004, 0.011),
            "can't tell",
            "any gain is under 2.65 points, and any loss is under 1.52 points; about",
        ),
        ((0.01, 0.01, 0.01), "can't tell", "the same difference with every seed"),
        ((0, 0, 0, 0), "same", "the very same score"),
        ((0.3,), None, "one seed"),
        ((), None, "no finished pair"),
    ],
)
def test_verdicts_and_what_they_rule_out(differences, verdict, reason):
    found = judged(a=shifted(*differences))["a"]
    assert found.verdict == verdict
    assert wording.reason(vars(found), MARGIN).startswith(reason)


def test_only_seeds_that_both_sides_have_are_paired():
    found = judged([[1, 3, 9]], a={3: 0.48, 1: 0.59, 9: 1.0})["a"]
    assert (found.seeds, found.mean) == (2, pytest.approx(0.02))


@pytest.mark.parametrize("mean", [0.0001, 0.012])
def test_the_seeds_advised_follow_from_the_margin_and_not_from_the_difference(mean):
    # With a standard deviation of 1, t(17) = 2.11 makes 18 the first count whose interval is within ±0.5.
    assert judged(a=shifted(mean - 0.01, mean, mean + 0.01))["a"].seeds_needed == 18


def test_twins_unused_blocks_and_diverged_runs_leave_the_noise_of_the_others_alone():
    real = {"a": shifted(0.020, 0.022, 0.021, 0.018), "b": shifted(0.001, -0.002, 0.002, 0)}
    alone = judged(**real)
    found = judged(**real, twin=BASE, idle=shifted(1e-6, 0, 0, 0), unused=["idle"])
    assert found == {**alone, "twin": found["twin"], "idle": found["idle"]}
    assert (found["idle"].verdict, found["idle"].interval) == ("not used", None)
    found = judged(**real, diverged=shifted(0, -0.5, 0, 0))
    assert [each.verdict for each in found.values()] == ["better", "same", "can't tell"]


def test_a_comparison_keeps_the_verdict_of_the_first_stage_that_gave_one():
    variants = {"early": shifted(0.2, 0.201, -0.2, -0.2), "late": shifted(0.025, 0.015, 0.02, 0.02)}
    found = judged([[0, 1], BASE], **variants)
    assert (found["early"].seeds, found["early"].verdict, found["late"].seeds) == (2, "better", 4)


def shares(variants=3, studies=2000, effect=0.0, noise=1.0, stages=(3,), shared=0.0, design=PAIRED):
    """Return how often any variant is called better or worse, and the first, which has `effect` and `noise`."""
    generator, counts, names = np.random.default_rng(0), Counter(), range(1, variants + 1)
    for _ in range(studies):
        table = generator.normal(size=(variants + 1, stages[-1]))
        table[1] = noise * table[1] + effect
        table += shared * generator.normal(size=stages[-1])
        scores = {name: dict(enumerate(row)) for name, row in enumerate(table)}
        found = judge(scores, [(name, 0) for name in names], [*map(range, stages)], MARGIN, design=design)
        called = [found[name, 0].verdict in ("better", "worse") for name in names]
        counts.update(any=any(called), first=called[0])
    return counts["any"] / studies, counts["first"] / studies


@pytest.mark.parametrize(
    ("options", "limit"),
    [({}, 0.055), ({"noise": 3}, 0.08), ({"stages": (3, 6)}, 0.055), ({"design": UNPAIRED}, 0.055)],
)
def test_false_verdicts_are_rare(options, limit):
    assert 0.025 < shares(**options)[0] <= limit


def test_an_effect_is_found_however_much_the_runs_of_a_seed_share():
    assert shares(effect=3, shared=10)[1] >= 0.65
