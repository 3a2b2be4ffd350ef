"""GSConv, and the container made of it, from Slim-neck (Li et al., arXiv 2206.02424)."""

from typing import Literal

import torch
from torch import Tensor, nn

from yolograft.blocks.conv import ConvNorm
from yolograft.blocks.registry import block
from yolograft.blocks.rules import require_odd

PAPER = "Slim-neck by GSConv, arXiv 2206.02424"


@block(paper=PAPER)
class GSConv(nn.Module):
    """A Conv to half the width, a depthwise 5×5 of that for the other half, and a shuffle.

    The shuffle alternates the two halves, as in the authors' code for the paper and for YOLOv8. Their YOLOv5 code,
    which is often pasted, puts the even channels before the odd ones instead: that is `interleave: False`.

    Example:
        replace=5:GSConv
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        activation: bool | str | nn.Module = True,
        *,
        interleave: bool = True,
    ) -> None:
        super().__init__()
        require_odd(kernel_size)
        if out_channels % 2:
            raise ValueError(f"it makes two halves, so out_channels must be even, and not {out_channels}.")
        half = out_channels // 2
        self.interleave = interleave
        self.cv1 = ConvNorm(in_channels, half, kernel_size, stride, groups=groups, activation=activation)
        self.cv2 = ConvNorm(half, half, 5, groups=half, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        dense = self.cv1(x)
        halves = [dense, self.cv2(dense)]
        if self.interleave:
            return torch.stack(halves, dim=2).flatten(1, 2)
        joined = torch.cat(halves, dim=1)
        return torch.cat([joined[:, ::2], joined[:, 1::2]], dim=1)


class GSBottleneck(nn.Module):
    """A 1×1 and a 3×3 GSConv, added to a 1×1 Conv of the input."""

    def __init__(self, channels: int, hidden: int, interleave: bool) -> None:
        super().__init__()
        self.cv1 = GSConv(channels, hidden, interleave=interleave)
        self.cv2 = GSConv(hidden, channels, 3, activation=False, interleave=interleave)
        self.shortcut = ConvNorm(channels, channels, activation=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv2(self.cv1(x)) + self.shortcut(x)


@block(paper=PAPER)
class VoVGSCSP(nn.Module):
    """A container like C3, whose bottlenecks are made of GSConvs.

    It follows the authors' code for the paper, but takes the row's repeats and leaves out `res`, a Conv that they
    never call. Their YOLOv5 code, which is often pasted, is `{bottleneck_expansion: 1.0, interleave: False}`. Their
    YOLOv8 code has another block under this name. As in all three, `shortcut` has no effect.

    Example:
        replace=4:VoVGSCSP
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        repeats: int = 1,
        shortcut: bool = True,
        groups: Literal[1] = 1,
        expansion: float = 0.5,
        *,
        bottleneck_expansion: float = 0.5,
        interleave: bool = True,
    ) -> None:
        super().__init__()
        hidden = _even_width(out_channels, expansion, "expansion")
        narrowest = _even_width(hidden, bottleneck_expansion, "bottleneck_expansion")
        self.cv1 = ConvNorm(in_channels, hidden)
        self.cv2 = ConvNorm(in_channels, hidden)
        self.m = nn.Sequential(*(GSBottleneck(hidden, narrowest, interleave) for _ in range(repeats)))
        self.cv3 = ConvNorm(2 * hidden, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.cv2(x), self.m(self.cv1(x))], dim=1))


def _even_width(channels: int, share: float, name: str) -> int:
    """Round down, since a GSConv makes two halves."""
    if channels * share < 2:
        raise ValueError(f"{name} must leave at least 2 of {channels} channels, and {share} does not.")
    return int(channels * share) // 2 * 2
