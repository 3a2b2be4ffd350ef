"""CBAM, the convolutional block attention module (Woo et al., ECCV 2018, arXiv 1807.06521), from timm."""

from torch import Tensor, nn

from yolograft.blocks.algebra import Affine
from yolograft.blocks.registry import block


@block(paper="CBAM, arXiv 1807.06521")
class CBAM(nn.Module):
    """Weigh the channels, and then the pixels. Keeps the shape."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 7, *, reduction: int = 16) -> None:
        from timm.layers.cbam import CbamModule  # importing timm takes seconds

        super().__init__()
        if out_channels != in_channels:
            raise ValueError(f"it keeps its input's {in_channels} channels, and cannot give {out_channels}.")
        hidden = max(in_channels // reduction, 1)
        self.attention = CbamModule(in_channels, rd_channels=hidden, spatial_kernel_size=kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(x)

    def reparameterize(self) -> None:
        spatial = self.attention.spatial.conv
        if isinstance(spatial.bn, nn.BatchNorm2d):
            Affine.of(spatial.conv).normalised(spatial.bn).write_to(spatial.conv)
            spatial.bn = nn.Identity()
