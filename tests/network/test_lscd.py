"""The light shared-convolution head."""

from copy import deepcopy

import pytest
import torch
from torch.nn import functional
from ultralytics.utils.torch_utils import unwrap_model

from yolograft import YOLO
from yolograft.accel import cpu
from yolograft.accel.compatibility import suits_fast_paths
from yolograft.accel.packed import packed_convolutions
from yolograft.accel.precision import in_bfloat16, overriding
from yolograft.export import exports
from yolograft.inspect.check import check
from yolograft.network.lscd_head import LSCD

from support import QUICK, as_if_trained, error, images, interrupted, scores
from support.heads import TWO_BRANCHES, assert_kept, ending_in, trained
from support.shapes import draw_data_set


@torch.no_grad()
def test_every_level_goes_through_the_same_tower_and_has_its_own_box_scale():
    head, maps = LSCD(3, 32, ch=[8, 16]), [torch.randn(2, 8, 4, 4), torch.randn(2, 16, 2, 2)]
    head.scales[1].box.fill_(3)
    boxes, classes = [], []
    for x, stem, scale in zip(maps, head.cv1, (1, 3), strict=True):
        for layer in (stem, *head.tower):
            x = functional.silu(functional.group_norm(functional.conv2d(x, layer.conv.weight, padding="same"), 16))
        boxes.append(scale * head.cv2(x).flatten(2))
        classes.append(head.cv3(x).flatten(2))
    output = head(maps)
    torch.testing.assert_close([output["boxes"], output["scores"]], [torch.cat(boxes, 2), torch.cat(classes, 2)])


@pytest.mark.parametrize(
    ("row", "settings", "width"),
    [("Detect_LSCD, [nc, 256]", "", 128), ("LSCD, [nc]", "", 64), ("LSCD, []", TWO_BRANCHES, 40)],
)
def test_a_written_width_is_scaled_and_the_default_follows_the_input(row, settings, width):
    model = YOLO(ending_in(row, settings))
    assert (model.task, model.model.model[-1].cv3.weight.shape[:2]) == ("detect", (2, width))


@pytest.mark.parametrize(
    ("row", "settings", "rows"),
    [
        ("LSCD, [nc]", TWO_BRANCHES, [1, 2, 3]),
        ("LSCD, [nc]", TWO_BRANCHES, [3]),
        ("Segment26_LSCD, [nc, 8, 32]", TWO_BRANCHES, [1, 2, 3]),
        ("Pose_LSCD, [nc, kpt_shape, 32]", "", [3, 1, 2]),
    ],
)
def test_levels_keep_their_outputs_in_a_graft_and_a_load(row, settings, rows):
    base = trained(row, settings)
    base.rewire(4, rows).save("new.pt")
    assert_kept(YOLO("new.pt").model, base.model)
    assert_kept(YOLO(ending_in(row, settings, rows)).load(base).model, base.model)


def test_a_state_dict_gives_its_classes_and_levels():
    base = trained("LSCD, [nc]")
    assert_kept(YOLO(ending_in("LSCD, [nc]", rows=[1, 2, 3], nc=80)).load(base.model.state_dict()).model, base.model)


@pytest.mark.parametrize("nms_free", [False, True])
def test_folding_keeps_one_branch_and_its_predictions(nms_free):
    model = trained("Pose26_LSCD, [nc, kpt_shape]", TWO_BRANCHES)
    model.model.end2end = nms_free
    expected = model.model(images())[0]
    model.fuse(verbose=False).save("folded.pt")
    network = YOLO("folded.pt").model
    towers = [name for name, _ in network.model[-1].named_children() if name.endswith("tower")]
    assert towers == ["one2one_tower" if nms_free else "tower"]
    assert error(network(images())[0][..., 4], expected[..., 4]) < 1e-4


def test_check_finds_no_fault():
    model = trained("OBB26_LSCD, [nc, 1]", TWO_BRANCHES)
    assert check(model, 64, list(filter(exports.can_export, ["onnx"])))["faults"] == []


@pytest.mark.skipif(not cpu.has_fast_layout(torch.device("cpu")), reason="needs an x86 CPU")
def test_the_fast_paths_give_its_scores():
    model = trained("LSCD, [nc]")
    expected, network = scores(model), model.model.to(memory_format=torch.channels_last)
    assert suits_fast_paths(network)
    with overriding(packed_convolutions(network, bfloat16=False)):
        assert error(scores(model), expected) < 1e-4
    with in_bfloat16(network, packed_convolutions(network, cpu.has_bfloat16(torch.device("cpu")))):
        assert error(scores(model), expected) < 0.02


def test_classes_are_matched_by_name(shapes):
    base = trained("LSCD, [nc]", nc=3)
    base.model.names = {0: "green", 1: "red", 2: "blue"}
    old = deepcopy(base.model.model[-1])
    head = interrupted(base, "on_train_start", data=shapes, val=False).model.model[-1]
    assert torch.equal(head.cv3.weight, old.cv3.weight[[2, 0]])
    assert torch.equal(head.tower[0].conv.weight, old.tower[0].conv.weight)


def test_it_trains_resumes_and_predicts_and_a_new_level_learns(tmp_path):
    base = as_if_trained(YOLO(ending_in("Segment26_LSCD, [nc, 8, 32]", TWO_BRANCHES, nc=5)))
    trainer = interrupted(base.rewire(4, [2, 3, 1]), data=draw_data_set(tmp_path / "data", "segment"))
    resumed = YOLO(trainer.last)
    resumed.train(resume=True)
    assert unwrap_model(resumed.trainer.model).model[-1].scales[2].score != 0
    (result,) = YOLO(trainer.best).predict(tmp_path / "data/images/val/0.png", conf=1e-6, imgsz=QUICK["imgsz"])
    assert (len(result.names), len(result.masks) > 0) == (2, True)
