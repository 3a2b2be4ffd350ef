"""A head's weights go by level, and not by position."""

from functools import cache

import pytest
import torch

from yolograft import YOLO

from support import CLEAN, YOLO26_BCCD, as_if_trained, images, interrupted, write

TEXT = "kpt_shape: [2, 3]\n" + CLEAN.read_text(encoding="utf-8").replace("0.25, 1024", "0.375, 1024")
HEADS = {
    "Detect": "[nc]",
    "v10Detect": "[nc]",
    "Segment": "[nc, 8, 32]",
    "Segment26": "[nc, 8, 32]",
    "Pose26": "[nc, kpt_shape]",
    "OBB": "[nc, 1]",
}
STRIDES = {1: 4, 3: 8, 8: 16, 5: 32}


def graph(head, rows):
    return write("head.yaml", TEXT.replace("[3, 8, 5], 1, Detect, [nc]", f"{rows}, 1, {head}, {HEADS[head]}"))


@cache
def trained(head):
    return as_if_trained(YOLO(graph(head, [3, 8, 5])))


@torch.no_grad()
def by_stride(network):
    """Return every raw output of both branches, for each stride, and the mask prototypes."""
    found = {}
    strides = network.stride.tolist()
    for branch, outputs in network.eval()(images())[1].items():
        for name, each in outputs.items():
            if name == "proto":
                found[branch, name, 0] = each
            elif name != "feats":
                parts = each.split([int(128 / stride) ** 2 for stride in strides], -1)
                found |= {(branch, name, stride): part for stride, part in zip(strides, parts, strict=True)}
    return found


def assert_levels_kept(new, base, rows):
    before, after = by_stride(base), by_stride(new)
    assert sorted(new.stride.tolist()) == sorted(STRIDES[row] for row in rows)
    for key, each in after.items():
        if key in before:
            torch.testing.assert_close(each, before[key], rtol=1e-4, atol=1e-4)
        else:
            assert key[1] != "scores" or each.sigmoid().max() < 0.001
    assert {key[:2] for key in after} == {key[:2] for key in before}


@pytest.mark.parametrize("head", HEADS)
def test_each_level_keeps_its_weights_in_a_graft_and_its_file(head):
    rows = [1, 5, 3, 8]  # one is new, and the others have moved
    new = trained(head).rewire(9, rows)
    new.save("new.pt")
    assert_levels_kept(YOLO("new.pt").model, trained(head).model, rows)
    assert (new.report.rows[-1].start, new.report.change < 1e-4) == ("exact", True)


def test_the_other_levels_outlive_the_first():
    assert_levels_kept(trained("OBB").rewire(9, [8, 5]).model, trained("OBB").model, [8, 5])


@pytest.mark.parametrize("head", ["Detect", "Segment", "Segment26", "Pose26"])
def test_each_level_keeps_its_weights_in_a_load(head):
    base = trained(head)
    new = YOLO(graph(head, [1, 3, 8, 5])).load(base)
    new.save("new.pt")
    new.save("new.yaml")
    assert_levels_kept(YOLO("new.pt").model, base.model, [1, 3, 8, 5])
    YOLO("new.yaml").model.load_state_dict(new.model.state_dict())


def test_a_state_dicts_levels_go_by_their_widths():
    base = trained("Detect")
    new = YOLO(graph("Detect", [3, 1, 5, 8])).load(base.model.state_dict())
    assert_levels_kept(new.model, base.model, [3, 1, 5, 8])


@pytest.mark.parametrize("way", ["graft", "pretrained"])
def test_the_levels_reach_training(way, shapes):
    base = as_if_trained(YOLO(write("two.yaml", TEXT.replace("nc: 3", "nc: 2"))))
    base.save("base.pt")
    model = base.rewire(9, [1, 3, 8, 5]) if way == "graft" else YOLO(graph("Detect", [1, 3, 8, 5]))
    options = {"pretrained": "base.pt"} if way == "pretrained" else {}
    trainer = interrupted(model, "on_train_start", data=shapes, seed=3, val=False, **options)
    assert_levels_kept(trainer.model, base.model, [1, 3, 8, 5])


def test_a_decoder_keeps_the_order_of_its_levels():
    base = as_if_trained(YOLO(CLEAN)).replace("Detect", "RTDETRDecoder", hd=32, ndl=1, d_ffn=32)
    new = base.rewire(9, [5, 3, 8])
    assert (new.graph.rows[9].sources, new.report.change) == ((3, 8, 5), 0)


@pytest.mark.shared
def test_a_p2_graph_keeps_the_branches_of_real_weights():
    old, new = YOLO(YOLO26_BCCD).model.model[-1], YOLO("yolo26n-p2.yaml").load(YOLO26_BCCD).model.model[-1]
    for name in ("cv2", "cv3", "one2one_cv2", "one2one_cv3"):
        torch.testing.assert_close(getattr(new, name)[1:].state_dict(), getattr(old, name).state_dict(), rtol=0, atol=0)
