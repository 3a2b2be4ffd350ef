"""Adaptively spatial feature fusion (Liu et al., arXiv 1911.09516)."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.conv import ConvNorm
from yolograft.blocks.levels import enlarged, times_finer
from yolograft.blocks.registry import block


@block(paper="ASFF, arXiv 1911.09516", inputs=2, more_inputs=True)
class ASFF(nn.Module):
    """Mix other levels into the first, by weights that each pixel chooses, and end with a 3×3 Conv.

    Each level of a head gets a row of its own, such as `[[19, 16, 22], 1, ASFF, {strides: [16, 8, 32]}]`. `strides`
    are those of the rows that it reads, and tell it which are finer. As in the paper, those come down by a 3×3 Conv of
    stride 2, after max pools if they need more. Without `strides`, they come down by max pools alone. Any other level
    gets a 1×1 Conv if its width differs.

    The output has the first input's shape, where the authors double the width of their two coarser levels. The
    activation is the graph's unless given, and theirs is `LeakyReLU(0.1)`.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        *,
        strides: Sequence[float] | None = None,
        weight_channels: int = 16,
        activation: bool | str | nn.Module = True,
    ) -> None:
        super().__init__()
        if weight_channels < 1:
            raise ValueError(f"weight_channels must be at least 1, and not {weight_channels}.")
        self.ratios = None if strides is None else _ratios(strides, len(in_channels))
        own = in_channels[0]
        self.inputs = nn.ModuleList()
        for level, width in enumerate(in_channels):
            if self._is_strided(level):
                self.inputs.append(ConvNorm(width, own, 3, 2, activation=activation))
            else:
                self.inputs.append(nn.Identity() if width == own else ConvNorm(width, own, activation=activation))
        self.summaries = nn.ModuleList(ConvNorm(own, weight_channels, activation=activation) for _ in in_channels)
        self.weights = nn.Conv2d(len(in_channels) * weight_channels, len(in_channels), 1)
        self.out = ConvNorm(own, own, 3, activation=activation)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        levels = [self._resized(level, each, maps[0]) for level, each in enumerate(maps)]
        summaries = [summary(each) for summary, each in zip(self.summaries, levels, strict=True)]
        weights = self.weights(torch.cat(summaries, dim=1)).softmax(1)
        return self.out(reduce(add, (each * weights[:, level : level + 1] for level, each in enumerate(levels))))

    def _is_strided(self, level: int) -> bool:
        return self.ratios is not None and self.ratios[level] > 1

    def _resized(self, level: int, x: Tensor, like: Tensor) -> Tensor:
        ratio = times_finer(x, like)
        if self.ratios is not None and ratio != self.ratios[level]:
            raise ValueError("strides must be those of the rows that it reads, in the order of its 'from'.")
        halvings = ratio.bit_length() - 1
        for _ in range(halvings - self._is_strided(level)):
            x = functional.max_pool2d(x, 3, 2, 1)
        return enlarged(self.inputs[level](x), like)


def _ratios(strides: Sequence[float], count: int) -> list[int]:
    """Return what `times_finer` will say of each input and the first."""
    is_listed = isinstance(strides, Sequence) and len(strides) == count
    if not is_listed or not all(isinstance(each, int | float) and each > 0 for each in strides):
        raise ValueError(f"strides must list a number above 0 for each of the {count} rows that it reads.")
    return [math.floor(strides[0] / each) for each in strides]
