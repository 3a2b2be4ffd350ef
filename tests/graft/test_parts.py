"""Whole parts as edits: backbones, levels, necks and heads."""

import re
from functools import cache
from pathlib import Path

import pytest
import torch
from ultralytics.utils import ASSETS

from yolograft import YOLO, Insert, Levels, Replace, Rewire, Set, Swap, YolograftError
from yolograft.blocks import timm_backbone
from yolograft.cli.main import main
from yolograft.graft import fitting, freshness, head_targets
from yolograft.graft.grafting import edit_graph
from yolograft.graph.edits import from_mapping, parse_edit
from yolograft.inspect.check import check
from yolograft.inspect.diff import change_lines, diff
from yolograft.network.builder import Builder
from yolograft.network.graphs import load_graph
from yolograft.network.samples import row_outputs
from yolograft.zoo import recipes

from support import CLEAN, QUICK, YOLO26_BCCD, as_if_trained, error, images, interrupted, scores, write
from support.gcnet import narrow_gcnet
from support.shapes import draw_data_set

P2 = Levels("P2", "P3", "P4", "P5")
FRESH_RESNET = Swap("backbone", "timm/test_resnet", pretrained=False)
HEADS = {
    "detect": "Detect, [nc]",
    "segment": "Segment26, [nc, 8, 32]",
    "pose": "Pose26, [nc, kpt_shape]",
    "obb": "OBB, [nc, 1]",
}


@cache
def trained(task="detect"):
    text = CLEAN.read_text(encoding="utf-8").replace("Detect, [nc]", HEADS[task]).replace("nc: 3", "nc: 2")
    model = as_if_trained(YOLO(write("small.yaml", "kpt_shape: [1, 3]\n" * (task == "pose") + text)))
    model.model.args = {**model.model.args, "imgsz": 64}
    return model


def head_reads(graph):
    built = Builder(graph).build()
    return sorted((built[row].shape.stride, built[row].shape.channels) for row in graph.rows[-1].sources)


def starts(model):
    return {row.start for row in model.report.rows}


@pytest.fixture(autouse=True)
def _short_fits(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 25)


@pytest.mark.parametrize(
    ("command", "study", "python"),
    [
        (
            "swap=backbone:timm/a.b:pretrained=False",
            {"swap": "backbone", "to": "timm/a.b", "pretrained": False},
            Swap("Backbone", "timm/a.b", pretrained=False),
        ),
        (
            r"swap=backbone:HorNet:pretrained=C:\my w.pth",
            {"swap": "backbone", "to": "HorNet", "pretrained": r"C:\my w.pth"},
            Swap("backbone", "HorNet", pretrained=Path(r"C:\my w.pth")),
        ),
        ("swap=neck:BiFPN(layers=2)", {"Swap": "neck", "To": "BiFPN", "layers": 2}, Swap("neck", "BiFPN", layers=2)),
        ("levels=p3\uff0cP2", {"levels": ["P2", "P3"]}, Levels(["P3", "P2"])),
    ],
)
def test_an_edit_is_one_value_however_it_is_written(command, study, python):
    assert vars(parse_edit(*command.split("=", 1))) == vars(from_mapping(study).edit()) == vars(python)


def test_a_block_may_have_an_argument_named_levels():
    assert from_mapping({"insert": 3, "block": "Mine", "levels": 2}).edit().args == {"levels": 2}


@pytest.mark.parametrize(
    ("name", "neck", "head"),
    [
        ("yolov8n-pose.yaml", "BiFPN", "LSCD"),
        ("yolo11n-seg.yaml", "ASF", "DyHead"),
        ("yolo12n.yaml", "BiFPN", "ASFF"),
        ("yolov13n.yaml", "Slim-neck", "LSCD"),
        ("yolo26n-obb.yaml", "ASF", "ASFF"),
    ],
)
def test_all_parts_at_once_leave_the_head_its_widths_in_every_family(name, neck, head):
    graph = load_graph(name)
    edited = edit_graph(graph, [Swap("head", head), FRESH_RESNET, Swap("neck", neck), P2]).graph
    assert head_reads(edited) == [(4, 32), (8, 64), (16, 128), (32, 256)]
    kept = [row.block for row in graph.rows[: graph.backbone_length] if row.block in ("SPPF", "C2PSA")]
    backbone = [row.block for row in edited.rows[: edited.backbone_length]]
    assert [block for block in backbone if block not in ("Index", "Conv")] == ["Timm", *kept]
    assert not edited.dead_rows()


@pytest.mark.parametrize("task", HEADS)
def test_added_levels_change_no_detection(task):
    base = trained(task)
    new = base.levels("P2", "P3", "P4", "P5", "P6")
    assert sorted(new.model.stride.tolist()) == [4, 8, 16, 32, 64]
    assert (new.report.rows[-1].start, new.report.change < 1e-5) == ("exact", True)
    confidences = [each.model.eval()(images())[1]["one2many"]["scores"].sigmoid() for each in (base, new)]
    torch.testing.assert_close(*(each[each > 0.001].sort().values for each in confidences))


def test_a_dropped_level_takes_the_rows_that_served_only_it():
    graph = load_graph("yolo26n.yaml")
    assert set(range(24)) - set(edit_graph(graph, [Levels("P3", "P4")]).pairs.values()) == {20, 21, 22}
    head = trained().levels("P3", "P5").report.rows[-1]
    assert (head.start, head.note) == ("exact", "reads another input; stride 16 is dropped")


@pytest.mark.parametrize("neck", recipes.NECKS)
def test_a_neck_is_fitted_as_a_whole_between_the_kept_backbone_and_head(neck, shapes):
    base = trained()
    fresh, fitted = (base.swap("neck", neck, data=data) for data in (None, shapes))
    assert "Give data=" in str(fresh.report)
    assert [row.start for row in fitted.report.rows] == ["exact"] * 6 + ["fitted"] * len(fitted.report.added) + [
        "exact"
    ]
    ends = {row: old for row, old in fitted.report.added.items() if old is not None}
    seen = fitting.training_images(shapes, base.model).for_fitting
    with torch.no_grad():
        old, before, after = (row_outputs(each.model.eval(), seen) for each in (base, fresh, fitted))
    assert sorted(ends.values()) == [3, 5, 8]
    assert all(error(after[row], old[was]) < 0.9 * error(before[row], old[was]) for row, was in ends.items())


@pytest.mark.parametrize("head", recipes.HEADS)
def test_a_head_of_rows_starts_behind_closed_gates_only_in_a_trained_model(head):
    new = trained().swap("head", head)
    assert starts(new) == {"exact"}
    assert error(scores(new), scores(trained())) < 1e-6
    for bare in (YOLO(CLEAN).swap("head", head), trained().swap("head", head, gate=False)):
        assert {head, "GatedAdd"} & {row.block for row in bare.graph.rows} == {head}


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_a_fresh_head_is_fitted_and_its_other_branches_stay(task, shapes):
    base = trained(task)
    fresh, fitted = (base.swap("head", "LSCD", data=data) for data in (None, shapes))
    assert (fresh.report.rows[-1].start, fitted.report.rows[-1].start) == ("fresh", "fitted")
    old, new = (each.model.model[-1].state_dict() for each in (base, fitted))
    kept = [key for key in old if "cv4" in key or "proto" in key]
    assert bool(kept) == (task == "segment")
    assert all(new[key].equal(old[key]) for key in kept)


def test_a_level_that_takes_the_place_of_its_neighbour_is_fitted(shapes):
    assert "fresh" not in starts(trained().levels("P2", "P4", "P5", data=shapes))


def test_masks_keep_their_first_level_and_are_fitted_again_without_another():
    with pytest.raises(YolograftError, match="its masks are made from P3"):
        trained("segment").levels("P4", "P5")
    assert trained("segment").levels("P3", "P4", data=ASSETS).report.rows[-1].start == "fitted"


def test_fitting_a_new_level_leaves_the_old_ones_exact(shapes):
    new = trained().graft(P2, data=shapes)
    assert [row.start for row in new.report.rows[9:]] == ["fitted"] * 4
    assert new.report.change < 1e-5


def test_a_new_level_aims_at_the_same_boxes_with_a_tenth_of_the_score():
    # One cell of stride 8, whose centre is at (4, 4), sees the box from (0, 2) to (12, 8).
    branch = {"boxes": torch.tensor([0.5, 0.25, 1, 0.5]).view(1, 4, 1), "scores": torch.zeros(1, 1, 1)}
    targets = head_targets.at_strides({"one2many": branch, "one2one": branch}, [8], [4, 8], (8, 8))
    assert targets["one2many"]["boxes"][0].T.tolist() == [
        *([0.5, 0, 2.5, 1.5], [1.5, 0, 1.5, 1.5], [0.5, 1, 2.5, 0.5], [1.5, 1, 1.5, 0.5]),
        [0.5, 0.25, 1, 0.5],
    ]
    assert targets["one2many"]["scores"].flatten().tolist() == pytest.approx([0.05] * 4 + [0.5])
    assert targets["one2one"]["scores"].flatten().tolist() == [0] * 4 + [0.5]


@pytest.fixture
def weights():
    state = timm_backbone.create("test_resnet", 3).state_dict()
    torch.save(state, "resnet.pth")
    return state


def test_pretrained_weights_stay_as_the_joins_are_fitted_and_are_not_needed_again(weights, shapes):
    new = trained().swap("backbone", "timm/test_resnet", pretrained="resnet.pth", data=shapes)
    assert [row.start for row in new.report.rows[:3]] == ["pretrained", "fitted", "fitted"]
    new_kernels = [name for name in new.model.graft_start["new_parameters"] if new.model.get_parameter(name).ndim == 4]
    assert new_kernels == [f"model.{row}.conv.weight" for row in (2, 4, 6)]
    new.save("new.pt")
    Path("resnet.pth").unlink()
    reopened = YOLO("new.pt")
    assert all(each.equal(weights[key]) for key, each in reopened.model.model[0].features.state_dict().items())
    assert sorted(
        reopened.graft(P2).swap("backbone", "timm/test_convnext", pretrained=False).model.stride.tolist()
    ) == [4, 8, 16, 32]


def test_an_untrained_model_keeps_a_pretrained_backbone_into_training_on_grey_images(weights):
    assert main(["graft", f"model={CLEAN}", "swap=backbone:timm/test_resnet:pretrained=resnet.pth"]) == 0
    assert Path("clean-grafted.pt").exists()
    model = YOLO(CLEAN).swap("backbone", "timm/test_resnet", pretrained="resnet.pth")
    assert not freshness.fresh_in(model.model.model[0])
    model = model.graft(Swap("head", "ASFF"), Swap("head", "LSCD"))
    assert "GatedAdd" not in {row.block for row in model.graph.rows}
    data = draw_data_set(Path.cwd(), "detect")
    write(data, Path(data).read_text(encoding="utf-8") + "channels: 1\n")
    trainer = interrupted(model, "on_train_start", data=data)
    weights["conv1.0.weight"] = weights["conv1.0.weight"].sum(1, keepdim=True)
    assert all(each.equal(weights[key]) for key, each in trainer.model.model[0].features.named_parameters())


def test_a_backbone_of_one_stride_is_resized_and_hornet_keeps_its_depths():
    lineage = edit_graph(load_graph(CLEAN), [Swap("backbone", "timm/test_vit", pretrained=False)])
    assert head_reads(lineage.graph) == [(8, 64), (16, 128), (32, 256)]
    assert "no map at stride 8" in lineage.notes[0]
    graph = edit_graph(load_graph(CLEAN), [Swap("backbone", "HorNet")]).graph
    assert [graph.scaling.repeats(row.repeats) for row in graph.rows if row.block == "HorBlock"] == [2, 3, 18, 2]


def test_a_model_with_every_part_new_resumes_folds_exports_and_shows_in_diff(tmp_path):
    base, data = trained("segment"), draw_data_set(tmp_path, "segment")
    new = base.graft(FRESH_RESNET, Swap("neck", "Slim-neck"), P2, Swap("head", "LSCD"), Set(box_loss="NWD"))
    lines = change_lines(diff(base, new, 64))
    assert lines["parts"] == [
        "backbone of the graph's own rows -> timm/test_resnet",
        "levels P3, P4, P5 -> P2, P3, P4, P5",
    ]
    assert all(block in " ".join(lines["blocks"]) for block in ("Timm", "VoVGSCSP", "Segment26_LSCD"))
    resumed = YOLO(interrupted(new, data=data).last)
    resumed.train(resume=True)
    assert (resumed.trainer.start_epoch, resumed.graph.rows) == (1, new.graph.rows)
    assert check(resumed, QUICK["imgsz"])["faults"] == []


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (lambda: [Swap("nek", "ASF")], "Did you mean neck?"),
        (lambda: [Swap("neck", "BiFNP")], "cannot get the neck BiFNP: there is no such neck. Did you mean BiFPN?"),
        (lambda: [Swap("neck", "BiFPN", layer=2)], "no option 'layer'. Did you mean layers?"),
        (lambda: [Swap("neck", "BiFPN", layers=10**6)], "layers must be a whole number from 1 to 16"),
        (lambda: [Swap("neck", "ASF", pretrained=True)], "only a backbone can be pretrained"),
        (lambda: [Swap("head", "DyHaed")], "Did you mean DyHead?"),
        (lambda: [Swap("backbone", "resnet18")], "written like timm/resnet18."),
        (lambda: [Swap("backbone", "timm/resnet_18")], "has no model resnet_18. Did you mean resnet18?"),
        (lambda: [Swap("neck", "ASF"), Swap("neck", "BiFPN")], "disagree about the neck"),
        (lambda: [FRESH_RESNET, Swap("backbone", "timm/test_resnet")], "disagree about the backbone"),
        (lambda: [Levels([["P2", "P3"], ["P3", "P4"]])], "make each a variant of its own"),
        (lambda: [Levels("P4", "P5"), Swap("neck", "ASF")], "it joins three levels or more"),
        (lambda: [Levels(4, 8)], "levels are names from P1 to P7"),
        (lambda: [Levels("P3"), Swap("head", "ASFF")], "it joins several levels, and this model has one"),
        (
            lambda: [Replace(8, "C2f"), Swap("neck", "ASF")],
            "row 8 (C3k2): it is edited, but the neck ASF would take it",
        ),
        (lambda: [Insert(3, "SE"), FRESH_RESNET], "row 3 (C3k2): it is edited, but the backbone"),
        (lambda: [Rewire(6, 5), Levels("P3", "P5")], "row 6 (nn.Upsample): it is edited"),
    ],
)
def test_refuses(edits, message):
    with pytest.raises(YolograftError, match=re.escape(message)):
        edit_graph(load_graph(CLEAN), edits())


@pytest.mark.parametrize("edit", [P2, Swap("neck", "ASF"), Swap("head", "LSCD")], ids=str)
def test_a_model_without_levels_is_refused_by_name(edit):
    with pytest.raises(YolograftError, match=f"cannot get the {edit}: .* this model ends in GCNetSemanticSegment"):
        edit_graph(load_graph(narrow_gcnet()), [edit])


@pytest.mark.shared
def test_added_levels_keep_the_score_on_bccd(bccd):
    base = YOLO(YOLO26_BCCD)
    score = base.levels("P2", "P3", "P4", "P5", "P6").val(data=bccd, imgsz=320, batch=8, plots=False).box.map
    assert score == pytest.approx(0.562, abs=0.005)
