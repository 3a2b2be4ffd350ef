"""Backbones, levels, necks and heads as variants."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from yolograft import YOLO, plan_study
from yolograft.blocks import timm_backbone
from yolograft.errors import StudyError
from yolograft.inspect.contribution import level_shares
from yolograft.study.report import verdicts
from yolograft.study.run.starting import starting_model
from yolograft.study.run.training import perform

from support import CLEAN, as_if_trained, images
from support.studies import TRAINING

RESNET = {"swap": "backbone", "to": "timm/test_resnet"}
P2 = {"levels": ["P2", "P3", "P4", "P5"]}


@pytest.fixture
def best():
    as_if_trained(YOLO(CLEAN)).save("best.pt")
    torch.save(timm_backbone.create("test_resnet", 3).state_dict(), "resnet.pth")
    return "best.pt"


def test_parts_need_no_control_and_those_that_lose_the_output_are_pooled_apart(study, best):
    plan = plan_study(
        study(
            {"p2": P2, "neck": {"swap": "neck", "to": "BiFPN"}, "head": {"swap": "head", "to": ["LSCD", "ASFF"]}},
            model=best,
        )
    )
    assert {each.name: each.starts_apart for each in plan.variants} == {
        "baseline": False,
        "p2": False,
        "neck": True,
        "head LSCD": True,
        "head ASFF": False,
    }
    assert not [note for note in plan.notes if "control" in note]
    assert any(note.startswith("In p2, the new level has had far less training") for note in plan.notes)
    _, p2, neck, _, asff = plan.variants
    assert (neck.changes["parts"], neck.changes["wiring"]) == (["neck BiFPN"], [])
    for variant, rows in ((p2, p2.new_levels), (asff, asff.new_rows)):
        for share in (0.0, 0.2):
            assert verdicts._is_unused(variant, [{"contributions": dict.fromkeys(rows, share)}]) == (share == 0)


def test_a_silent_level_has_no_share_of_the_confidence(best):
    model = YOLO(best).levels(*P2["levels"])
    for branch in model.model.model[-1].cv3[1:]:
        branch[-1].bias.data.zero_()
    shares = level_shares(model.model, model.graph.rows[-1].sources, images())
    assert shares[model.graph.rows[-1].sources[0]] == 0
    assert sum(shares.values()) == pytest.approx(1)


def test_a_backbones_weights_travel_with_the_run_and_decide_its_folder(study, best):
    def job():
        return plan_study(study({"resnet": {**RESNET, "pretrained": "resnet.pth"}}, model=best)).jobs[1]

    first, weights = job(), torch.load("resnet.pth")
    torch.save({key: each + 1 for key, each in weights.items()}, "resnet.pth")
    assert job().folder != first.folder
    Path("resnet.pth").unlink()
    assert all(
        each.equal(weights[key]) for key, each in starting_model(first).model.model[0].features.named_parameters()
    )


def test_a_backbone_must_be_trained_if_the_baseline_is(study, best):
    with pytest.raises(StudyError, match=r"unfair: its backbone is untrained, and best\.pt is trained"):
        plan_study(study({"resnet": {**RESNET, "pretrained": False}}, model=best))
    with pytest.raises(StudyError, match=r"unfair: its backbone is pretrained.*Add pretrained: false"):
        plan_study(study({"resnet": RESNET}, model=str(CLEAN)))
    with pytest.raises(StudyError, match="row 3 is replaced, and freeze keeps it from learning"):
        plan_study(
            study({"resnet": {**RESNET, "pretrained": "resnet.pth"}}, model=best, train={**TRAINING, "freeze": 6})
        )


def test_the_estimate_of_a_run_counts_its_fitting(study, best, monkeypatch):
    monkeypatch.setattr("yolograft.graft.fitting.STEPS", 10**12)
    monkeypatch.setenv("YOLOGRAFT_FAST", "1")  # a run sets it
    job = plan_study(study({"head": {"swap": "head", "to": "LSCD"}}, model=best)).jobs[1]
    assert perform(replace(job, is_trial=True), Path.cwd(), "cpu", print)["seconds"] > 10**6


def test_a_combination_that_is_refused_is_left_out(study, best):
    variants = {"neck": {"swap": "neck", "to": "BiFPN"}, "last": {"replace": [2, 4, 5], "block": "GSConv"}}
    plan = plan_study(study(variants, model=best, combine=True))
    assert [each.name for each in plan.variants] == ["baseline", "neck", "last"]
    assert any(
        note.startswith("The combination neck + last is left out: the comparison would be unfair")
        for note in plan.notes
    )
