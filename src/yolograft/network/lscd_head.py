"""LSCD, a light head whose levels share their convolutions, after FCOS (Tian et al., ICCV 2019, arXiv 1904.01355)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import OBB, OBB26, Conv, Detect, Pose, Pose26, Segment, Segment26

from yolograft.blocks.registry import block
from yolograft.errors import GraphError
from yolograft.network.head_parts import SILENT_LOGIT

PAPER = "After FCOS, arXiv 1904.01355"
_GROUPS = 16
_NARROWEST_DEFAULT = 32
_USUAL_ANCHORS = (640 // 16) ** 2  # the levels share one bias, so it starts as Ultralytics' does at stride 16


class ConvGroupNorm(nn.Module):
    """A BatchNorm that the levels shared would mix their statistics."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False)
        self.gn = nn.GroupNorm(math.gcd(_GROUPS, out_channels // 2), out_channels)  # no group of one, for a 1×1 map
        self.act = Conv.default_act

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.gn(self.conv(x)))


class LevelScales(nn.Module):
    """Scales one level's boxes and scores. FCOS has only the first. With the second at 0, the level detects nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.box, self.score = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))

    def forward(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        return boxes * self.box, scores * self.score + (1 - self.score) * SILENT_LOGIT


class SharedConvolutions(Detect):
    """Goes in front of a stock head, and replaces its box and class branches."""

    _PARTS = ("cv1", "tower", "cv2", "cv3", "scales")

    def share(self, ch: Sequence[int], width: int | None) -> None:
        if width is None:
            width = 8 * math.ceil(max(ch[0] // 2, 4 * self.reg_max, _NARROWEST_DEFAULT) / 8)
        if width < 1:
            raise GraphError("hidden_channels must be a whole number above 0.")
        self.cv1 = nn.ModuleList(ConvGroupNorm(each, width, 1) for each in ch)
        self.tower = nn.Sequential(ConvGroupNorm(width, width, 3), ConvGroupNorm(width, width, 3))
        self.cv2, self.cv3 = nn.Conv2d(width, 4 * self.reg_max, 1), nn.Conv2d(width, self.nc, 1)
        self.scales = nn.ModuleList(LevelScales() for _ in ch)
        if hasattr(self, "one2one_cv2"):  # by this prefix, Ultralytics' fuse() drops the branch that is not used
            for name in self._PARTS:
                setattr(self, f"one2one_{name}", deepcopy(getattr(self, name)))

    @property
    def one2many(self) -> dict[str, Any]:
        return {**super().one2many, "stems": self.cv1, "tower": self.tower, "scales": self.scales}

    @property
    def one2one(self) -> dict[str, Any]:
        own = {"stems": self.one2one_cv1, "tower": self.one2one_tower, "scales": self.one2one_scales}
        return {**super().one2one, **own}

    def forward_head(
        self, x: list[Tensor], box_head: Any, cls_head: Any, stems: Any, tower: Any, scales: Any, **others: Any
    ) -> dict[str, Any]:
        if tower is None:
            return {}
        features = (tower(stem(level)) for stem, level in zip(stems, x, strict=True))
        outputs = [scale(box_head(each), cls_head(each)) for scale, each in zip(scales, features, strict=True)]
        # The stock head calls a branch for each level, and Pose26 and OBB26 do so past any override.
        boxes, scores = ([lambda _, done=each: done for each in kind] for kind in zip(*outputs, strict=True))
        return super().forward_head(x, boxes, scores, **others)

    @torch.no_grad()
    def bias_init(self) -> None:
        for branch in self._branches():
            branch["box_head"].bias.fill_(2.0)
            branch["cls_head"].bias.fill_(math.log(5 / self.nc / _USUAL_ANCHORS))

    @torch.no_grad()
    def silence(self, level: int) -> None:
        for branch in self._branches():
            branch["scales"][level].score.zero_()

    def _branches(self) -> list[dict[str, Any]]:
        return [self.one2many, self.one2one] if hasattr(self, "one2one_cv2") else [self.one2many]


@block(aliases=["Detect_LSCD"], paper=PAPER, out_channels="hidden_channels")
class LSCD(SharedConvolutions):
    """A light head: a 1×1 convolution for each level, and then two 3×3 and the outputs, which all levels share.

    `hidden_channels` is written before scaling. Left out, the real width is half the first input's, and at least 32
    and 4 × `reg_max`.
    """

    def __init__(
        self,
        nc: int = 80,
        hidden_channels: int | None = None,
        reg_max: int = 16,
        end2end: bool = False,
        ch: Sequence[int] = (),
    ) -> None:
        super().__init__(nc, reg_max, end2end, ch)
        self.share(ch, hidden_channels)


@block(name="Segment_LSCD", paper=PAPER, out_channels="hidden_channels")
class SegmentLSCD(SharedConvolutions, Segment):
    """Segment, with the boxes and classes of LSCD."""

    def __init__(
        self, nc: int = 80, nm: int = 32, npr: int = 256, hidden_channels: int | None = None, **from_graph: Any
    ) -> None:
        super().__init__(nc, nm, npr, **from_graph)
        self.share(from_graph["ch"], hidden_channels)


@block(name="Pose_LSCD", paper=PAPER, out_channels="hidden_channels")
class PoseLSCD(SharedConvolutions, Pose):
    """Pose, with the boxes and classes of LSCD."""

    def __init__(
        self, nc: int = 80, kpt_shape: Sequence[int] = (17, 3), hidden_channels: int | None = None, **from_graph: Any
    ) -> None:
        super().__init__(nc, kpt_shape, **from_graph)
        self.share(from_graph["ch"], hidden_channels)


@block(name="OBB_LSCD", paper=PAPER, out_channels="hidden_channels")
class OBBLSCD(SharedConvolutions, OBB):
    """OBB, with the boxes and classes of LSCD."""

    def __init__(self, nc: int = 80, ne: int = 1, hidden_channels: int | None = None, **from_graph: Any) -> None:
        super().__init__(nc, ne, **from_graph)
        self.share(from_graph["ch"], hidden_channels)


@block(name="Segment26_LSCD", paper=PAPER, out_channels="hidden_channels")
class Segment26LSCD(SegmentLSCD, Segment26):
    """Segment26, with the boxes and classes of LSCD."""


@block(name="Pose26_LSCD", paper=PAPER, out_channels="hidden_channels")
class Pose26LSCD(PoseLSCD, Pose26):
    """Pose26, with the boxes and classes of LSCD."""


@block(name="OBB26_LSCD", paper=PAPER, out_channels="hidden_channels")
class OBB26LSCD(OBBLSCD, OBB26):
    """OBB26, with the boxes and classes of LSCD."""
