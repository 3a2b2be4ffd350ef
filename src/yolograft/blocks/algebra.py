"""Convolutions and BatchNorms as affine maps, which can be chained and added exactly.

All of it is in float64 on the CPU: half precision would lose the result, and Apple GPUs have no float64.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


def precise(tensor: Tensor | None) -> Tensor:
    assert tensor is not None
    return tensor.detach().cpu().double()


class Affine(NamedTuple):
    """A convolution's kernel and bias."""

    kernel: Tensor
    bias: Tensor

    @classmethod
    def of(cls, conv: nn.Conv2d) -> Affine:
        kernel = precise(conv.weight)
        return cls(kernel, kernel.new_zeros(len(kernel)) if conv.bias is None else precise(conv.bias))

    @classmethod
    def identity(cls, channels: int, groups: int = 1) -> Affine:
        kernel = torch.eye(channels // groups, dtype=torch.float64).repeat(groups, 1)
        return cls(kernel[..., None, None], kernel.new_zeros(channels))

    @classmethod
    def total(cls, terms: Iterable[Affine], size: int) -> Affine:
        """Return the sum of parallel branches, each centred in a kernel of `size`."""
        kernels, biases = zip(*(term.padded(size) for term in terms), strict=True)
        return cls(torch.stack(kernels).sum(0), torch.stack(biases).sum(0))

    def padded(self, size: int) -> Affine:
        return Affine(functional.pad(self.kernel, [(size - self.kernel.shape[-1]) // 2] * 4), self.bias)

    def scaled(self, gain: Tensor) -> Affine:
        return Affine(self.kernel * gain.view(-1, 1, 1, 1), self.bias * gain)

    def normalised(self, norm: nn.BatchNorm2d) -> Affine:
        """Return this followed by `norm`, with its running statistics."""
        gain, shift = (precise(norm.weight), precise(norm.bias)) if norm.affine else (1.0, 0.0)
        centred = Affine(self.kernel, self.bias - precise(norm.running_mean))
        kernel, bias = centred.scaled(gain * (precise(norm.running_var) + norm.eps).rsqrt())
        return Affine(kernel, bias + shift)

    def then(self, pointwise: Affine, groups: int = 1) -> Affine:
        """Return this followed by a 1×1 convolution with as many groups."""
        mixing = pointwise.kernel.reshape(groups, len(pointwise.kernel) // groups, -1)
        kernel = mixing @ self.kernel.reshape(groups, mixing.shape[-1], -1)
        bias = mixing @ self.bias.view(groups, -1, 1)
        return Affine(kernel.view(-1, *self.kernel.shape[1:]), bias.flatten() + pointwise.bias)

    def after(self, pointwise: Affine, groups: int = 1) -> Affine:
        """Return a 1×1 convolution with as many groups followed by this, if what is padded is the 1×1's input."""
        grouped = self.kernel.unflatten(0, (groups, -1))
        kernel = torch.einsum("gomhw,gmi->goihw", grouped, pointwise.kernel.flatten(1).unflatten(0, (groups, -1)))
        bias = torch.einsum("gomhw,gm->go", grouped, pointwise.bias.view(groups, -1))
        return Affine(kernel.flatten(0, 1), bias.flatten() + self.bias)

    def averaged(self, size: int) -> Affine:
        """Return this 1×1 convolution followed by an average over `size`×`size` pixels."""
        return Affine(self.kernel.expand(-1, -1, size, size) / size**2, self.bias)

    def regrouped(self, groups: int, new_groups: int) -> Affine:
        """Return the same map with fewer groups, by writing out the zeros between them."""
        merged = groups // new_groups
        outputs, inputs, *size = self.kernel.shape
        blocks = self.kernel.reshape(new_groups, merged, outputs // groups, 1, inputs, *size)
        diagonal = torch.eye(merged, dtype=torch.float64).view(1, merged, 1, merged, 1, 1, 1)
        return Affine((blocks * diagonal).reshape(outputs, merged * inputs, *size), self.bias)

    def write_to(self, conv: nn.Conv2d) -> nn.Conv2d:
        """Give `conv` these values, in its own precision and on its own device."""
        like = conv.weight
        conv.weight = nn.Parameter(self.kernel.to(like).contiguous(), like.requires_grad)
        conv.bias = nn.Parameter(self.bias.to(like), like.requires_grad)
        return conv
