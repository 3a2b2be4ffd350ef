"""Users' subclasses of Ultralytics' heads."""

import pytest
import torch
import ultralytics
from torch import nn
from ultralytics.nn.modules import Conv, Detect, Pose, Segment, WorldDetect

import yolograft
from yolograft import YOLO, YolograftError
from yolograft.blocks import registry
from yolograft.export import exports
from yolograft.graft import heads
from yolograft.inspect.check import check

from support import QUICK, scores
from support.heads import TWO_BRANCHES, assert_kept, ending_in, trained


class Older(Detect):
    def __init__(self, nc=80, hidden=16, ch=()):
        super().__init__(nc, ch)
        self.cv2 = nn.ModuleList(
            nn.Sequential(Conv(each, hidden, 1), Conv(hidden, hidden, 3), nn.Conv2d(hidden, 4 * self.reg_max, 1))
            for each in ch
        )


class Shared(Detect):
    """Neither cv2 nor cv3 is a list."""

    def __init__(self, nc, reg_max=16, end2end=False, ch=()):
        super().__init__(nc, reg_max, False, ch)
        self.necks = nn.ModuleList(Conv(each, ch[0] // 2) for each in ch)
        self.cv2, self.cv3 = nn.Conv2d(ch[0] // 2, 4 * reg_max, 1), nn.Conv2d(ch[0] // 2, nc, 1)

    def forward_head(self, x, box_head, cls_head):
        x = [neck(each) for neck, each in zip(self.necks, x, strict=True)]
        return super().forward_head(x, [box_head] * self.nl, [cls_head] * self.nl)

    def bias_init(self):
        nn.init.constant_(self.cv3.bias, -6)


class DetectOutlines(Segment):
    def __init__(self, *args, gain=1, **kwargs):
        super().__init__(*args, **kwargs)
        self.gain = gain


class Joints(Pose):
    def __init__(self, nc=80, kpt_shape=(17, 3), ch=()):
        super().__init__(nc, kpt_shape, ch)


class Listing(Detect):
    def forward(self, x):
        return [torch.cat([self.cv2[i](each), self.cv3[i](each)], 1) for i, each in enumerate(x)]


class OneBranch(Detect):
    def forward(self, x):
        return self.forward_head(x, **self.one2many)


class FixedBins(Detect):
    def forward_head(self, x, box_head, cls_head):
        return {**super().forward_head(x, box_head, cls_head), "boxes": torch.zeros(1, 64, 1280)}


class NoBias(Shared):
    bias_init = Detect.bias_init


class Unfoldable(Detect):
    def forward_head(self, x, box_head, cls_head):
        return super().forward_head(x, list(box_head), cls_head)


class Prompted(WorldDetect):
    pass


class Pasted(nn.Module):
    pass


@pytest.fixture(autouse=True)
def _registered(_isolated):
    for head in (Older, Shared, DetectOutlines, Joints, Listing, OneBranch, FixedBins, NoBias, Unfoldable, Prompted):
        yolograft.block(head)
    yolograft.block(Pasted)


@pytest.mark.parametrize(("branch", "first"), [("full", Conv), ("depthwise", nn.Sequential)])
def test_an_older_constructor_gets_the_graphs_settings_and_its_own_layers_in_both_branches(branch, first):
    head = YOLO(ending_in("Older, [nc, 24]", f"{TWO_BRANCHES}class_branch: {branch}\n")).model.model[-1]
    assert (type(head), type(head.cv3[0][0])) == (Older, first)
    assert head.one2one_cv2[0][-1].weight.shape == head.cv2[0][-1].weight.shape == (4, 24, 1, 1)
    assert head.one2one_cv2[0] is not head.cv2[0]


@pytest.mark.parametrize("opener", [YOLO, ultralytics.YOLO])
def test_the_task_is_the_base_classes_whatever_the_name(opener):
    outlines = opener(ending_in("DetectOutlines, {nm: 8, npr: 32, gain: 2}"))
    head = outlines.model.model[-1]
    assert (outlines.task, head.nc, head.npr, head.gain) == ("segment", 2, 16, 2)
    joints = opener(ending_in("Joints, [nc, kpt_shape]"))
    assert (joints.task, joints.model.model[-1].nk) == ("pose", 3)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ("Listing", "returns a list.*override forward_head"),
        ("OneBranch", "must return 'one2many' and 'one2one'"),
        ("FixedBins", r"its boxes .* \[1, 4, 1280\] here"),
        ("NoBias", "Give it a bias_init"),
        ("Unfoldable", "fails once it is folded"),
        ("Prompted", "cannot take prompts"),
        ("Pasted", "derives from Detect"),
    ],
)
def test_a_head_that_cannot_work_is_refused_as_it_is_built(head, message):
    with pytest.raises(YolograftError, match=rf"row 4 \({head}\).*{message}"):
        YOLO(ending_in(f"{head}, {[] if head == 'Pasted' else '[nc]'}", TWO_BRANCHES))


def test_levels_keep_their_outputs():
    base = trained("Older, [nc]", TWO_BRANCHES)
    base.rewire(4, [1, 2, 3]).save("new.pt")
    assert_kept(YOLO("new.pt").model, base.model)


def test_lists_of_any_name_go_by_level():
    old, new = (YOLO(ending_in("Shared, [nc]", rows=rows)).model.model[-1] for rows in ([2, 3], [2, 1, 3]))
    state = heads.carried(old, new, [0, None, 1])
    assert torch.equal(state["necks.2.conv.weight"], old.necks[1].conv.weight)
    assert ("necks.1.conv.weight" in state, "cv3.weight" in state) == (False, True)


def test_a_part_that_only_shares_keys_and_shapes_takes_no_stock_weights():
    old, new = (YOLO(ending_in(row)).model.model[-1] for row in ("Detect, [nc]", "Older, [nc, 64]"))
    assert old.cv2[0][-1].weight.shape == new.cv2[0][-1].weight.shape
    assert {key.partition(".")[0] for key in heads.carried(old, new, [0, 1])} == {"cv3", "dfl"}


def test_other_insides_train_with_other_classes_and_pass_check(shapes):
    model = trained("Shared, [nc]", nc=3)
    model.model.names = {0: "green", 1: "red", 2: "blue"}
    model.train(data=shapes, **QUICK)
    reopened = YOLO(model.trainer.best)
    assert torch.equal(scores(YOLO(ending_in("Shared, [nc]")).load(reopened)), scores(reopened))
    assert check(reopened, 64, list(filter(exports.can_export, ["onnx"])))["faults"] == []


def test_a_bundled_head_leaves_a_name_that_a_user_took_first():
    ours = registry.find("LSCD")
    yolograft.block(name="Detect_LSCD")(Older)
    registry.add(ours)
    assert (registry.find("Detect_LSCD").module, registry.find("LSCD").module) == (Older, ours.module)
