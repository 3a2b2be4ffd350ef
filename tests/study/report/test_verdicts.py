"""Studies whose runs' records are made up."""

import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from yolograft import ablate, plan_study
from yolograft.study.report.verdicts import jobs_due
from yolograft.study.run.jobs import RECORD, WEIGHTS

from support import DATA, write

CBAM = {"insert": 2, "block": "CBAM"}


@pytest.fixture
def run_with(no_trials, monkeypatch):
    """Return a function that runs a study, in which each variant has the given scores by seed."""

    def run(study, scores, shares=None):
        def run_all(jobs, *_):
            batches.append([(job.variant, job.seed) for job in jobs])
            for job in jobs:
                score = scores[job.variant][job.seed]
                record = {
                    **{"score": score, "classes": [], "curve": [], "batches": [], "seconds": 1},
                    **{"hardware": "a CPU", "threads": 1, "contributions": (shares or {}).get(job.variant, {})},
                    **{"optimizer": {"optimizer": "SGD", "lr0": 0.01}, "rate_share": 1},
                    "resampled": [score, score + 0.01 * (job.variant != "baseline")],
                }
                write("out" / job.folder / RECORD, json.dumps(record))
                ZipFile(write("out" / job.folder / WEIGHTS, ""), "w").close()
            return {}

        batches = []
        monkeypatch.setattr("yolograft.study.ablation.run_all", run_all)
        pool = SimpleNamespace(size=1, description="nothing")
        monkeypatch.setattr("yolograft.study.ablation.local_pool", lambda _: nullcontext(pool))
        return ablate(study, "out", jobs=1), batches

    return run


def test_seeds_are_added_only_where_a_comparison_is_undecided(study, run_with):
    scores = {"baseline": [0.5] * 8, "clear": [0.9, 0.901], "close": [0.54, 0.58, 0.56, 0.56]}
    staged = study({"clear": CBAM, "close": {"remove": 3}}, seeds=2, max_seeds=8)
    results, batches = run_with(staged, scores)
    assert batches[1:] == [[("baseline", 2), ("close", 2), ("baseline", 3), ("close", 3)]]
    assert [(each["seeds"], each["verdict"]) for each in results["comparisons"]] == [(2, "better"), (4, "better")]
    assert (results["seeds"], results["stages"], len(results["runs"])) == ([0, 1, 2, 3], [2, 4, 8], 10)
    assert results["comparisons"][0]["image_reach"] == pytest.approx(1.96 * 0.01 / 2**0.5, rel=1e-3)
    assert run_with(staged, scores) == (results, [])
    Path("out", results["runs"][2]["folder"], RECORD).unlink()
    assert len(jobs_due(plan_study(staged), Path("out"))) == 6  # a missing run comes before any new seed


def test_a_block_that_was_not_used_gets_no_verdict(study, run_with):
    variants = {"idle": CBAM, "busy": CBAM, "shorter": [CBAM, {"remove": 3}]}
    scores = {name: [0.5, 0.5001 + len(name) / 1e4] for name in ["baseline", *variants]}
    shares = {"idle": {3: 0.0004}, "busy": {3: 0.2}, "shorter": {3: 0.0004}}
    results, _ = run_with(study(variants, seeds=2), scores, shares)
    assert [each["verdict"] for each in results["comparisons"]] == ["not used", "same", "same"]
    assert "This block was not used" in Path("out/report.html").read_text(encoding="utf-8")
    assert any(note.startswith("In shorter, the CBAM in row 3 was not used") for note in results["notes"])


def test_neither_a_setting_without_effect_nor_models_that_learned_nothing_come_out_the_same(study, run_with):
    scores = {"baseline": [0.0004, 0.0007], "idle": [0.0004, 0.0007], "cbam": [0.0005, 0.0006]}
    results, _ = run_with(study({"idle": {"train": {"cos_lr": True}}, "cbam": CBAM}, seeds=2), scores)
    assert [each["verdict"] for each in results["comparisons"]] == ["not used", None]
    table = Path("out/results.md").read_text(encoding="utf-8")
    assert "idle: its settings had no effect" in table
    assert "cbam: the models have learned too little" in table


def test_a_study_of_format_1_is_kept_whole(study, run_with, capsys):
    old = (DATA / "results-format-1.json").read_bytes()
    write("out/.yolograft-study", "")
    Path("out/results.json").write_bytes(old)
    weights = write(Path("out", json.loads(old)["runs"][0]["folder"], "weights/best.pt"), "old weights")
    run_with(study(), {"baseline": [0.5], "same": [0.5]})
    assert "after a change in the method of scoring" in capsys.readouterr().out
    assert [file.read_bytes() for file in Path("out").glob("earlier/*/results.json")] == [old]
    assert Path(weights).exists()
