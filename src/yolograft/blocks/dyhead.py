"""Dynamic head: attention over levels, places and channels (Dai et al., CVPR 2021, arXiv 2106.08322)."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.deformable import deformed
from yolograft.blocks.levels import require_finest_first, times_finer
from yolograft.blocks.registry import block
from yolograft.blocks.rules import reduced

_TAPS = 9
_GROUPS = 16


@block(paper="Dynamic Head, arXiv 2106.08322", inputs=2, more_inputs=True)
class DyHead(nn.Module):
    """Mix each level with its two neighbours, by deformable convolutions. The row's repeats stack the blocks.

    It reads maps of one width, finest first, and returns a list of maps of the same shapes. Stock `Index` rows pick
    them.

    A level predicts the offsets for its coarser neighbour too, and here they are averaged down to that neighbour's
    size. The authors' kernel reads them as if they had that size already, and so takes those of other pixels and taps.
    MMDetection takes their top left corner.

    The offsets start at zero, as in MMDetection. The bias of the levels' weight starts at 1, since from the authors' 0
    one step can leave it without a gradient. GroupNorm has their 16 groups, or fewer if the width does not allow that.
    """

    def __init__(self, in_channels: Sequence[int], repeats: int = 1) -> None:
        super().__init__()
        if len(set(in_channels)) > 1:
            raise ValueError("the rows that it reads must have one width.")
        self.blocks = nn.Sequential(*(DyHeadBlock(in_channels[0]) for _ in range(repeats)))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        require_finest_first(maps)
        return self.blocks(maps)


class DyHeadBlock(nn.Module):
    """All levels share its weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(channels, 3 * _TAPS, 3, padding=1)  # down and across for each tap, and then masks
        self.own, self.finer, self.coarser = (DeformableNorm(channels) for _ in range(3))
        self.level_weight = nn.Conv2d(channels, 1, 1)
        self.act = DynamicReLU(channels)
        nn.init.normal_(self.level_weight.weight, std=0.01)
        nn.init.ones_(self.level_weight.get_parameter("bias"))  # once it is below 0, the ReLU after it stays shut
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [self._level(maps, index) for index in range(len(maps))]

    def _level(self, maps: Sequence[Tensor], index: int) -> Tensor:
        x = maps[index]
        predicted = self.offsets(x)
        views = [self.own(x, predicted)]
        if index > 0:
            views.append(self.finer(maps[index - 1], predicted))
        if index < len(maps) - 1:
            coarser = maps[index + 1]
            view = self.coarser(coarser, functional.avg_pool2d(predicted, times_finer(x, coarser)))
            views.append(functional.interpolate(view, x.shape[2:], mode="bilinear", align_corners=True))
        weights = [functional.hardsigmoid(self.level_weight(view.mean((2, 3), keepdim=True)).relu()) for view in views]
        weighted = (view * (weight / len(views)) for view, weight in zip(views, weights, strict=True))
        return self.act(reduce(add, weighted))


class DeformableNorm(nn.Module):
    """A deformable 3×3 convolution and GroupNorm, at the size of the predicted offsets and masks."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.norm = nn.GroupNorm(math.gcd(channels, _GROUPS), channels)
        nn.init.zeros_(self.conv.get_parameter("bias"))

    def forward(self, x: Tensor, predicted: Tensor) -> Tensor:
        offsets, masks = predicted[:, : 2 * _TAPS], predicted[:, 2 * _TAPS :].sigmoid()
        return self.norm(deformed(self.conv, x, offsets, masks, times_finer(x, predicted)))


class DynamicReLU(nn.Module):
    """The larger of two lines, whose slopes and intercepts follow from the channels' means. It starts near ReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = reduced(channels, 4)
        self.fc = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, 4 * channels))

    def forward(self, x: Tensor) -> Tensor:
        changes = functional.hardsigmoid(self.fc(x.mean((2, 3)))) - 0.5
        slope, intercept, other_slope, other_intercept = changes[..., None, None].split(self.fc[0].in_features, dim=1)
        return torch.maximum(x * (1 + 2 * slope) + intercept, x * (2 * other_slope) + other_intercept)
