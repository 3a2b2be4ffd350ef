"""What lies between HorNet's stages."""

from torch import Tensor, nn

from yolograft.blocks.hornet import PAPER
from yolograft.blocks.registry import block


@block(paper=PAPER)
class LayerNorm2d(nn.LayerNorm):
    """LayerNorm over the channels of each pixel.

    Example:
        insert=4:LayerNorm2d
    """

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


@block(paper=PAPER)
class HorNetStem(nn.Sequential):
    """A 4×4 convolution of stride 4, and LayerNorm. Its `width` is not scaled with the model.

    Example:
        remove=1 replace=0:HorNetStem:width=32
    """

    def __init__(self, in_channels: int, width: int = 64) -> None:
        super().__init__(nn.Conv2d(in_channels, width, 4, 4), LayerNorm2d(width))


@block(paper=PAPER)
class HorNetDownsample(nn.Sequential):
    """LayerNorm, and a 2×2 convolution of stride 2 that doubles the width.

    Example:
        replace=7:HorNetDownsample
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__(LayerNorm2d(in_channels), nn.Conv2d(in_channels, 2 * in_channels, 2, 2))
