"""BatchNorm that keeps its settings, and BatchNorm in front of a convolution."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.activation import make_activation
from yolograft.blocks.algebra import Affine


class PinnedBatchNorm2d(nn.BatchNorm2d):
    """Ultralytics resets the eps and momentum of every BatchNorm2d that it builds, but not those of a subclass."""


def pin_batch_norms(module: nn.Module, eps: float, momentum: float) -> None:
    for part in module.modules():
        if type(part) is nn.BatchNorm2d:
            part.__class__, part.eps, part.momentum = PinnedBatchNorm2d, eps, momentum


class ChannelAffine(nn.Module):
    """A gain and a shift for each channel: what is left of a BatchNorm that has no convolution to fold into."""

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        gain, shift = Affine.identity(norm.num_features, groups=norm.num_features).normalised(norm)
        self.weight = nn.Parameter(gain.flatten().to(norm.weight), norm.weight.requires_grad)
        self.bias = nn.Parameter(shift.to(norm.weight), norm.weight.requires_grad)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.bias.to(x.dtype).view(-1, 1, 1), x, self.weight.to(x.dtype).view(-1, 1, 1))


def normalise(norm: nn.Module, x: Tensor) -> Tensor:
    """Apply `norm`. One pooled image, as in an epoch's last batch, has no spread, and gets the running statistics."""
    if isinstance(norm, nn.BatchNorm2d) and norm.training and x.numel() == x.shape[1]:
        return functional.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)
    return norm(x)


class PreActivated(nn.Module):
    """BatchNorm and the graph's activation, and then `conv`."""

    def __init__(self, channels: int, conv: nn.Module) -> None:
        super().__init__()
        self.bn: nn.Module = nn.BatchNorm2d(channels)
        self.act = make_activation(True)
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.act(normalise(self.bn, x)))

    def reparameterize(self) -> None:
        if isinstance(self.bn, nn.BatchNorm2d):
            self.bn = ChannelAffine(self.bn)
