"""Swapping a head for another of the same task."""

import pytest

from yolograft.errors import GraphError
from yolograft.graft import freshness
from yolograft.graft.head_swap import swapped
from yolograft.network.graphs import load_graph

from support.heads import TWO_BRANCHES, assert_kept, ending_in, trained

HEADS = {
    "Detect": "[nc]",
    "Segment": "[nc, 8, 32]",
    "Segment26": "[nc, 8, 32]",
    "Pose": "[nc, kpt_shape]",
    "Pose26": "[nc, kpt_shape]",
    "OBB": "[nc, 1]",
    "OBB26": "[nc, 1]",
}


@pytest.mark.parametrize("stock", HEADS)
def test_only_boxes_and_classes_are_fresh_and_the_stock_head_comes_back(stock):
    base = trained(f"{stock}, {HEADS[stock]}", TWO_BRANCHES * stock.endswith("26"))
    new = base.swap("head", "LSCD", hidden_channels=32).model
    assert_kept(new, base.model, but=("boxes", "scores"))
    fresh = {name.split(".")[2].removeprefix("one2one_") for name in freshness.fresh_names(new)}
    assert (fresh, new.task, new.model[-1].cv2.in_channels) == ({"cv1", "tower", "cv2", "cv3", "scales"}, base.task, 16)
    assert swapped(swapped(base.graph, "LSCD", {}), "Detect", {}) == base.graph


def test_yolov10_stays_end_to_end():
    assert swapped(load_graph(ending_in("v10Detect, [nc]")), "LSCD", {}).settings["end2end"]


@pytest.mark.parametrize(
    ("old", "name", "args", "message"),
    [
        ("Classify, [nc]", "LSCD", {}, "only a detect, segment, pose or obb head"),
        ("SemanticSegment, [nc]", "LSCD", {}, "only a detect"),
        ("RTDETRDecoder, [nc]", "LSCD", {}, "only a detect"),
        ("WorldDetect, [nc]", "LSCD", {}, "only a detect"),
        ("YOLOEDetect, [nc]", "Detect", {}, "only a detect"),
        ("Detect, [nc]", "RTDETRDecoder", {}, "another kind of model"),
        ("Detect, [nc]", "Pose_LSCD", {}, "change the task from detect to pose"),
        ("Detect, [nc]", "Conv", {}, "not a head"),
        ("Detect, [nc]", "LCSD", {}, "no block named LCSD"),
        ("Detect, [nc]", "LSCD", {"width": 64}, "no argument 'width'"),
        ("Detect, [nc]", "LSCD", {"nc": 5}, "a setting of the graph"),
        ("OBB, [nc, 1]", "Detect", {}, "has already"),
    ],
)
def test_a_swap_without_a_meaning_is_refused_by_name(old, name, args, message):
    with pytest.raises(GraphError, match=rf"row 4 \({old.split(',')[0]}\): it cannot be swapped for {name}.*{message}"):
        swapped(load_graph(ending_in(old)), name, args)
