"""The cross-stage and residual layouts that several YOLOv13 blocks share."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from yolograft.blocks.conv import ConvNorm


class Bottleneck(nn.Module):
    """Two width-keeping layers, with the input added where `shortcut` is set."""

    def __init__(self, first: nn.Module, second: nn.Module, shortcut: bool) -> None:
        super().__init__()
        self.cv1, self.cv2, self.shortcut = first, second, shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(self.cv1(x))
        return x + y if self.shortcut else y


class CrossStage(nn.Module):
    """Ultralytics' C3 layout: `inner` on one projection of the input, joined with another."""

    def __init__(self, channels: int, hidden: int, inner: nn.Module) -> None:
        super().__init__()
        self.cv1 = ConvNorm(channels, hidden)
        self.cv2 = ConvNorm(channels, hidden)
        self.cv3 = ConvNorm(2 * hidden, channels)
        self.m = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], dim=1))


def chain(x: Tensor, units: Iterable[nn.Module]) -> list[Tensor]:
    """Return `x` and the output of each unit, where each reads the one before."""
    outputs = [x]
    for unit in units:
        outputs.append(unit(outputs[-1]))
    return outputs
