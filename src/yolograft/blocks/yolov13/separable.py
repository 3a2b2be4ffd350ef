"""YOLOv13's depthwise-separable convolution, and the blocks made of it."""

import torch
from torch import Tensor, nn

from yolograft.blocks.algebra import Affine
from yolograft.blocks.conv import ConvNorm
from yolograft.blocks.registry import block
from yolograft.blocks.yolov13 import LARGE_SCALES, PAPER
from yolograft.blocks.yolov13.layouts import Bottleneck, CrossStage, chain


@block(paper=PAPER, reserved=True)
class DSConv(nn.Module):
    """A depthwise convolution, a 1×1, BatchNorm and SiLU.

    Example:
        replace=3:DSConv
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        padding: int | None = None,
        dilation: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel_size - 1) // 2 if padding is None else padding
        self.dw = nn.Conv2d(in_channels, in_channels, kernel_size, stride, padding, dilation, in_channels, bias)
        self.pw = nn.Conv2d(in_channels, out_channels, 1, bias=bias)
        self.bn: nn.BatchNorm2d | None = nn.BatchNorm2d(out_channels)
        self.act = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        x = self.pw(self.dw(x))
        return self.act(x if self.bn is None else self.bn(x))

    def reparameterize(self) -> None:
        if self.bn is not None:
            Affine.of(self.pw).normalised(self.bn).write_to(self.pw)
            self.bn = None


def separable_bottleneck(
    channels: int, hidden: int, shortcut: bool, k1: int = 3, k2: int = 7, d2: int = 1
) -> Bottleneck:
    return Bottleneck(DSConv(channels, hidden, k1), DSConv(hidden, channels, k2, dilation=d2), shortcut)


def separable_c3k(channels: int, hidden: int, shortcut: bool, k1: int = 3, k2: int = 7, d2: int = 1) -> CrossStage:
    """Return the paper's DSC3k: two full-width bottlenecks in the C3 layout."""
    units = (separable_bottleneck(hidden, hidden, shortcut, k1, k2, d2) for _ in range(2))
    return CrossStage(channels, hidden, nn.Sequential(*units))


@block(paper=PAPER, reserved=True)
class DSC3k2(nn.Module):
    """Ultralytics' C2f layout around separable bottlenecks or, with `dsc3k` and in scales l and x, DSC3k units.

    Example:
        replace=6:DSC3k2
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        repeats: int = 1,
        dsc3k: bool = False,
        expansion: float = 0.5,
        groups: int = 1,
        shortcut: bool = True,
        k1: int = 3,
        k2: int = 7,
        d2: int = 1,
        *,
        model_scale: str = "",
    ) -> None:
        super().__init__()
        del groups  # it has a place in the published order, and no effect in the authors' code
        hidden = int(out_channels * expansion)
        make_unit = separable_c3k if dsc3k or model_scale in LARGE_SCALES else separable_bottleneck
        self.cv1 = ConvNorm(in_channels, 2 * hidden)
        self.cv2 = ConvNorm((2 + repeats) * hidden, out_channels)
        self.m = nn.ModuleList(make_unit(hidden, hidden, shortcut, k1, k2, d2) for _ in range(repeats))

    def forward(self, x: Tensor) -> Tensor:
        bypass, x = self.cv1(x).chunk(2, dim=1)
        return self.cv2(torch.cat([bypass, *chain(x, self.m)], dim=1))
