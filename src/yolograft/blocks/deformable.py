"""Modulated deformable convolution (Zhu et al., CVPR 2019, arXiv 1811.11168), in a form that exports."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.rules import widened


def deformed(conv: nn.Conv2d, x: Tensor, offsets: Tensor, masks: Tensor, stride: int) -> Tensor:
    """Return a square, centred `conv` of `x`, with each tap moved by its offset and weighed by its mask.

    `offsets` and `masks` are laid out as for torchvision's `deform_conv2d`, which is far slower on the CPU.
    """
    size, (height, width) = conv.kernel_size[0], x.shape[2:]
    # Half precision cannot tell neighbouring positions apart on a large map.
    source, offsets = widened(x).contiguous(), widened(offsets)
    rows, columns = (torch.arange(side, device=x.device).to(offsets.dtype) * stride for side in offsets.shape[2:])
    taps = torch.arange(size * size, device=x.device).view(-1, 1, 1)
    down, across = offsets.reshape(-1, size * size, 2, *offsets.shape[2:]).unbind(2)
    down = down + (taps // size - size // 2 + rows[:, None])
    across = across + (taps % size - size // 2 + columns)
    grids = torch.stack([(2 * across + 1) / width - 1, (2 * down + 1) / height - 1], dim=-1)
    output = conv.get_parameter("bias").to(masks.dtype).view(-1, 1, 1)
    # One tap at a time stays in the cache, which halves the time of the backward pass.
    for grid, mask, kernel in zip(grids.unbind(1), masks.split(1, 1), conv.weight.flatten(2).unbind(2), strict=True):
        sampled = functional.grid_sample(source, grid, align_corners=False).to(x.dtype)
        output = output + mask * functional.conv2d(sampled, kernel[..., None, None])
    return output
