"""The three parts of ASF-YOLO's neck (Kang et al., Image and Vision Computing 2024, arXiv 2312.06458)."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.conv import ConvNorm
from yolograft.blocks.eca import ECA
from yolograft.blocks.levels import enlarged, require_finest_first, times_finer
from yolograft.blocks.registry import block
from yolograft.blocks.rules import reduced

PAPER = "ASF-YOLO, arXiv 2312.06458"


@block(name="Zoom_cat", aliases=["TFE"], paper=PAPER, inputs=3)
class ZoomCat(nn.Module):
    """Concat of a finer, a middle and a coarser map, in that order, at the size of the middle one.

    The finer map is pooled, as its maximum plus its mean, and the coarser one is upsampled. Their widths may differ, so
    a `width` in the row is accepted and not used.
    """

    def __init__(self, in_channels: Sequence[int], width: int | None = None) -> None:
        super().__init__()

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        require_finest_first(maps)
        finer, middle, coarser = maps
        window = times_finer(finer, middle)
        pooled = functional.max_pool2d(finer, window) + functional.avg_pool2d(finer, window)
        return torch.cat([pooled, middle, enlarged(coarser, middle)], dim=1)


@block(aliases=["SSFF"], paper=PAPER, inputs=3, more_inputs=True)
class ScalSeq(nn.Module):
    """The maximum over several levels, finest first, at the size of the finest.

    A 1×1 Conv brings each level to `out_channels`, and all then share one 1×1 convolution and BatchNorm. The authors
    write those in 3-D, which gives the same numbers more slowly. Their finest map must have that width already, and
    here it gets a Conv if it does not. As in their code, the last activation is LeakyReLU.
    """

    def __init__(self, in_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(
            nn.Identity() if level == 0 and width == out_channels else ConvNorm(width, out_channels)
            for level, width in enumerate(in_channels)
        )
        self.shared = ConvNorm(out_channels, out_channels, activation=False)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        require_finest_first(maps)
        levels = [project(each) for project, each in zip(self.inputs, maps, strict=True)]
        norm = self.shared.bn
        if norm is not None and norm.training:  # its statistics are of all levels, and each counts the same
            joined = torch.cat([enlarged(self.shared.conv(each), maps[0]) for each in levels])
            levels = norm(joined).chunk(len(levels))
        else:
            levels = [enlarged(self.shared(each), maps[0]) for each in levels]
        return functional.leaky_relu(reduce(torch.maximum, levels), 0.1)  # it keeps the order, so once is enough


@block(aliases=["attention_model"], paper=PAPER, inputs=2)
class CPAM(nn.Module):
    """Weigh the first map's channels, add the second map, and weigh the sum's rows and columns. Both have one shape.

    The first step is `ECA`. A `width` in the row is accepted and not used.
    """

    def __init__(self, in_channels: Sequence[int], width: int | None = None, *, reduction: int = 16) -> None:
        super().__init__()
        channels = in_channels[0]
        hidden = reduced(channels, reduction)
        self.channels = ECA(channels, channels)
        self.squeeze = ConvNorm(channels, hidden, activation="ReLU")
        self.rows = nn.Conv2d(hidden, channels, 1, bias=False)
        self.columns = nn.Conv2d(hidden, channels, 1, bias=False)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        x = self.channels(maps[0]) + maps[1]
        height = x.shape[2]
        means = self.squeeze(torch.cat([x.mean(3), x.mean(2)], dim=2)[..., None])
        rows, columns = self.rows(means[:, :, :height]), self.columns(means[:, :, height:])
        return x * rows.sigmoid() * columns.sigmoid().transpose(2, 3)
