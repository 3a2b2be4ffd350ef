"""HyperACE: YOLOv13's fusion of three scales through hypergraphs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.conv import ConvNorm
from yolograft.blocks.registry import block
from yolograft.blocks.yolov13 import PAPER
from yolograft.blocks.yolov13.hypergraph import Context, Hypergraph
from yolograft.blocks.yolov13.layouts import CrossStage, chain
from yolograft.blocks.yolov13.separable import separable_bottleneck, separable_c3k

_EDGE_FACTORS = {"n": 0.5, "x": 1.5}


class ScaleFusion(nn.Module):
    """Bring P3 and P5 to the size of P4, and mix the three to P4's width."""

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.conv_out = ConvNorm(sum(in_channels), in_channels[1])

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        fine, middle, coarse = maps
        resized = [functional.avg_pool2d(fine, 2), middle, functional.interpolate(coarse, scale_factor=2.0)]
        return self.conv_out(torch.cat(resized, dim=1))


@block(paper=PAPER, inputs=3, reserved=True)
class HyperACE(nn.Module):
    """Fuse P3, P4 and P5, and join two hypergraph branches with a chain of separable units.

    `edges` is halved in scale n, and multiplied by 1.5 in scale x.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        repeats: int = 1,
        edges: int = 8,
        dsc3k: bool = True,
        shortcut: bool = False,
        e1: float = 0.5,
        e2: float = 1.0,
        context: Context = "both",
        *,
        model_scale: str = "",
    ) -> None:
        super().__init__()
        width = int(out_channels * e1)
        hidden = int(width * e2)
        edges = max(int(edges * _EDGE_FACTORS.get(model_scale, 1)), 1)
        self.cv1 = ConvNorm(in_channels[1], 3 * width)
        self.cv2 = ConvNorm((4 + repeats) * width, out_channels)
        make_unit, k2 = (separable_c3k, 7) if dsc3k else (separable_bottleneck, 5)
        self.m = nn.ModuleList(make_unit(width, width // 2, shortcut, k2=k2) for _ in range(repeats))
        self.fuse = ScaleFusion(in_channels)
        self.branch1 = CrossStage(width, hidden, Hypergraph(hidden, edges, context))
        self.branch2 = CrossStage(width, hidden, Hypergraph(hidden, edges, context))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        bypass, high_order, low_order = self.cv1(self.fuse(maps)).chunk(3, dim=1)
        parts = [bypass, self.branch1(high_order), *chain(low_order, self.m), self.branch2(high_order)]
        return self.cv2(torch.cat(parts, dim=1))
