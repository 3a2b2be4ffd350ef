"""CARAFE, upsampling by content-aware reassembly of features (Wang et al., ICCV 2019, arXiv 1905.02188)."""

from functools import reduce
from operator import add

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.registry import block


@block(aliases=["CARAFEPack"], paper="CARAFE, arXiv 1905.02188")
class CARAFE(nn.Module):
    """Upsample by `scale`. Each new pixel is a mean of the old ones around it, by weights that their content chooses.

    We add one learned number, `blend`, which is 1 for the paper's CARAFE and 0 for nearest upsampling. It starts at 1
    in a graph, and at 0 in place of an `nn.Upsample`, so that the graft changes nothing before training. Some
    copies put a BatchNorm after both convolutions. The authors' code has none, and nor has this.

    Example:
        replace=nn.Upsample:CARAFE
    """

    def __init__(
        self,
        in_channels: int,
        encoder_kernel: int = 3,
        up_kernel: int = 5,
        compressed_channels: int = 64,
        scale: int = 2,
    ) -> None:
        super().__init__()
        for name, size in (("encoder_kernel", encoder_kernel), ("up_kernel", up_kernel)):
            if size not in range(1, 12, 2):
                raise ValueError(f"{name} must be odd and from 1 to 11, and not {size}. Its list takes no width.")
        if not 1 <= scale <= 8 or compressed_channels < 1:
            raise ValueError("scale must be from 1 to 8, and compressed_channels at least 1.")
        self.up_kernel, self.scale = up_kernel, scale
        self.channel_compressor = nn.Conv2d(in_channels, compressed_channels, 1)
        self.content_encoder = nn.Conv2d(
            compressed_channels, (up_kernel * scale) ** 2, encoder_kernel, padding=encoder_kernel // 2
        )
        nn.init.xavier_uniform_(self.channel_compressor.weight)
        nn.init.normal_(self.content_encoder.weight, std=0.001)
        for conv in (self.channel_compressor, self.content_encoder):
            nn.init.zeros_(conv.get_parameter("bias"))
        # A softmax that is sharp enough to be nearest upsampling would have no gradient left.
        self.blend = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        (batch, _, height, width), taps = x.shape, self.up_kernel**2
        logits = self.content_encoder(self.channel_compressor(x)).reshape(batch, taps, self.scale**2, height, width)
        kernels = logits.permute(3, 0, 4, 2, 1).softmax(4)  # row, image, column, new pixel, tap
        nearest = (torch.arange(taps, device=x.device) == taps // 2).to(kernels.dtype)
        output = self._reassembled(x, (nearest + self.blend * (kernels - nearest)).to(logits.dtype))
        return output.contiguous() if x.is_contiguous() else output  # it is made in channels-last

    def _reassembled(self, x: Tensor, kernels: Tensor) -> Tensor:
        """Go through the kernel row by row. All rows then share 5 shifted copies of `x`, where unfolding makes 25."""
        (batch, channels, height, width), size, scale = x.shape, self.up_kernel, self.scale
        padded = functional.pad(x.to(kernels.dtype), [size // 2] * 4).permute(2, 0, 3, 1).contiguous()
        windows = torch.stack([padded[:, :, left : left + width] for left in range(size)], dim=3)
        pixels = reduce(add, (row @ windows[top : top + height] for top, row in enumerate(kernels.split(size, dim=4))))
        in_order = pixels.reshape(height, batch, width, scale, scale * channels).permute(1, 0, 3, 2, 4)
        return in_order.reshape(batch, height * scale, width * scale, channels).permute(0, 3, 1, 2)

    def start_from(self, old: nn.Module, sample: Tensor) -> bool:
        """Take over the function of nearest upsampling."""
        if not (isinstance(old, nn.Upsample) and old.mode == "nearest" and old.scale_factor == self.scale):
            return False
        nn.init.zeros_(self.blend)
        return True
