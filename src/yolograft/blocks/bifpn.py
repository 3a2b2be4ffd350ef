"""The fast normalised fusion of BiFPN, from EfficientDet (Tan et al., CVPR 2020, arXiv 1911.09070)."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Literal

import torch
from torch import Tensor, nn

from yolograft.blocks.activation import make_activation
from yolograft.blocks.registry import block

PAPER = "EfficientDet, arXiv 1911.09070"
_EPS = 1e-4


@block(aliases=["BiFPNFusion"], paper=PAPER, inputs=2, more_inputs=True)
class BiFPN(nn.Module):
    """The mean of its inputs, by learned weights that cannot be negative. The inputs have one shape.

    Example:
        replace=Concat:BiFPN
    """

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.ones(len(in_channels)))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return reduce(add, self._weighted(maps))

    def _weighted(self, maps: Sequence[Tensor]) -> list[Tensor]:
        weights = self.w.relu()
        weights = weights / (weights.sum() + _EPS)
        return [weights[index] * each for index, each in enumerate(maps)]


@block(name="BiFPN_Add", aliases=["BiFPN_Add2", "BiFPN_Add3"], paper=PAPER, inputs=2, more_inputs=True)
class BiFPNAdd(BiFPN):
    """`BiFPN`, the graph's activation and a 1×1 convolution, as YOLO graphs in circulation use it.

    They restate the inputs' width twice. That is accepted, and the width is measured.

    Example:
        replace=Concat:BiFPN_Add
    """

    def __init__(self, in_channels: Sequence[int], width: int | None = None, width_again: int | None = None) -> None:
        super().__init__(in_channels)
        if width_again not in (None, width):
            raise ValueError(f"it keeps its inputs' width, so it cannot go from {width} to {width_again} channels.")
        self.act = make_activation(True)
        self.conv = nn.Conv2d(in_channels[0], in_channels[0], 1)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return self.conv(self.act(super().forward(maps)))


@block(name="BiFPN_Concat", aliases=["BiFPN_Concat2", "BiFPN_Concat3"], paper=PAPER, inputs=2, more_inputs=True)
class BiFPNConcat(BiFPN):
    """Concat of inputs that are weighted as in `BiFPN`, so that their widths may differ. It is not in the paper.

    Example:
        replace=Concat:BiFPN_Concat
    """

    def __init__(self, in_channels: Sequence[int], dimension: Literal[1] = 1) -> None:
        super().__init__(in_channels)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat(self._weighted(maps), dim=1)
