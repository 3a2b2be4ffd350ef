"""A gate for a branch of several rows, where a row's own `gate` holds back one block."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from yolograft.blocks.registry import block


@block(paper="After LayerScale, arXiv 2103.17239", inputs=2, reserved=True)
class GatedAdd(nn.Module):
    """The first input plus the second times a gate for each channel, which starts at 0.

    Example:
        replace=Concat:GatedAdd
    """

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(in_channels[0]))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return maps[0] + self.gate.view(-1, 1, 1) * maps[1]
