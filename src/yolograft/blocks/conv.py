"""Convolution, BatchNorm and activation, under the keys of Ultralytics' Conv."""

from typing import Literal

from torch import Tensor, nn

from yolograft.blocks.activation import make_activation
from yolograft.blocks.algebra import Affine

PaddingMode = Literal["zeros", "reflect", "replicate", "circular"]


class ConvNorm(nn.Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        padding_mode: PaddingMode = "zeros",
        activation: bool | str | nn.Module = True,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding=kernel_size // 2,
            groups=groups,
            bias=False,
            padding_mode=padding_mode,
        )
        self.bn: nn.BatchNorm2d | None = nn.BatchNorm2d(out_channels)
        self.act = make_activation(activation)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        return self.act(x if self.bn is None else self.bn(x))

    def affine(self) -> Affine:
        """Return what comes before the activation, as one convolution."""
        return Affine.of(self.conv) if self.bn is None else Affine.of(self.conv).normalised(self.bn)

    def reparameterize(self) -> None:
        self.affine().write_to(self.conv)
        self.bn = None
