"""Linear paths of convolutions and BatchNorms, and how one starts out as a layer that was already trained.

Folding only has to hold in inference. A start must also hold in training, where each BatchNorm divides by the batch's
own spread, so the statistics of the old layer travel with its kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.algebra import Affine, precise
from yolograft.blocks.conv import ConvNorm


class Trained(NamedTuple):
    """A convolution without bias, and the BatchNorm after it."""

    kernel: Tensor
    groups: int
    norm: nn.BatchNorm2d

    def dense_kernel(self, groups: int) -> Tensor:
        """Return the kernel for a convolution with fewer groups."""
        return Affine(self.kernel, torch.empty(0)).regrouped(self.groups, groups).kernel


class Path(nn.Sequential):
    """ConvNorms with no activation between them. All but the first are 1×1."""

    @property
    def layers(self) -> list[ConvNorm]:
        return [layer for layer in self if isinstance(layer, ConvNorm)]

    def affine(self) -> Affine:
        groups = self.layers[0].conv.groups
        return reduce(lambda total, layer: total.then(layer, groups), (layer.affine() for layer in self.layers))

    def take(self, source: Trained) -> None:
        """Compute what `source` does: the first layer standardises, and the second applies its gain and shift."""
        first, second = self.layers
        assert first.bn is not None
        assert second.bn is not None
        old, conv = source.norm, first.conv
        _write_kernel(conv, source)
        second.conv.weight.copy_(Affine.identity(conv.out_channels, conv.groups).kernel)
        variance = precise(old.running_var)
        standardised = variance / (variance + first.bn.eps)
        gain = _gain_for(first.bn.eps, old)
        _set(first.bn, precise(old.running_mean), variance, gain=1.0, shift=0.0)
        _set(second.bn, 0.0, standardised, gain * (standardised + second.bn.eps).sqrt(), precise(old.bias))


def subsampled(x: Tensor, stride: int) -> Tensor:
    """Return the pixels that a 1×1 convolution with `stride` would read.

    In channels-last, that convolution's backward pass corrupts the heap in torch 2.14. And the gradient of a slice
    leaves that layout, which slows every layer before it.
    """
    return functional.avg_pool2d(x, 1, stride) if stride > 1 else x


def fits(source: Trained, conv: nn.Conv2d) -> bool:
    """Whether `conv` can hold the kernel of `source`."""
    outputs, inputs, height, width = source.kernel.shape
    has_room = height == width and height % 2 == 1 and height <= conv.kernel_size[0]
    same_widths = (inputs * source.groups, outputs) == (conv.in_channels, conv.out_channels)
    return has_room and same_widths and source.groups % conv.groups == 0


def take_over(layer: ConvNorm, source: Trained) -> None:
    """Make `layer` compute what `source` does."""
    assert layer.bn is not None
    old = source.norm
    _write_kernel(layer.conv, source)
    _set(layer.bn, precise(old.running_mean), precise(old.running_var), _gain_for(layer.bn.eps, old), precise(old.bias))


def silence(path: nn.Module) -> None:
    """Make a path add nothing. Its kernels stay random, so that it learns something of its own."""
    nn.init.zeros_(_last_norm(path).weight)
    nn.init.zeros_(_last_norm(path).bias)


def single_path(layer: nn.Module) -> Trained | None:
    """Return `layer` as one convolution and BatchNorm, if that is all it does before its activation."""
    convs = [child for child in layer.children() if isinstance(child, nn.Conv2d)]
    norm = getattr(layer, "bn", None)
    if not isinstance(norm, nn.BatchNorm2d) or not convs or any(conv.bias is not None for conv in convs):
        return None
    first, *rest = convs
    if not rest:
        return Trained(precise(first.weight), first.groups, norm)
    second = rest[0]
    if len(rest) == 1 and second.kernel_size == (1, 1) and second.weight.shape[1] == first.out_channels:
        return Trained(Affine.of(first).regrouped(first.groups, 1).then(Affine.of(second)).kernel, 1, norm)
    return None


def merge_paths(paths: Sequence[nn.Module], total: Affine, outputs: Sequence[Tensor], groups: int) -> Trained:
    """Return the sum of `paths`, which is `total`, with the statistics that it has in training.

    Each path's mean and spread are in its last BatchNorm. Only their correlation is measured, from `outputs`.
    """
    norms = [_last_norm(path) for path in paths]
    spreads = [precise(norm.weight).abs() * (1 + norm.eps / precise(norm.running_var)).rsqrt() for norm in norms]
    values = [precise(output).transpose(0, 1).flatten(1) for output in outputs]
    standardised = [(value - value.mean(1, keepdim=True)) / value.std(1, keepdim=True).clamp(1e-12) for value in values]
    variance = torch.stack([z * spread[:, None] for z, spread in zip(standardised, spreads, strict=True)]).sum(0).var(1)
    mean = torch.stack([precise(norm.bias) for norm in norms]).sum(0)
    merged = nn.BatchNorm2d(len(mean), eps=norms[0].eps, dtype=torch.float64)
    _set(merged, mean - total.bias, variance, (variance + merged.eps).sqrt(), mean)
    return Trained(total.kernel, groups, merged)


def _write_kernel(conv: nn.Conv2d, source: Trained) -> None:
    kernel = Affine(source.dense_kernel(conv.groups), torch.empty(0)).padded(conv.kernel_size[0]).kernel
    conv.weight.detach().copy_(kernel)


def _gain_for(eps: float, norm: nn.BatchNorm2d) -> Tensor:
    """Return the gain with which a BatchNorm of another eps gives what `norm` does."""
    variance = precise(norm.running_var)
    return precise(norm.weight) * ((variance + eps) / (variance + norm.eps)).sqrt()


def _last_norm(path: nn.Module) -> nn.BatchNorm2d:
    return [module for module in path.modules() if isinstance(module, nn.BatchNorm2d)][-1]


def _set(
    norm: nn.BatchNorm2d, mean: Tensor | float, variance: Tensor, gain: Tensor | float, shift: Tensor | float
) -> None:
    tensors = (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    for tensor, value in zip(tensors, (mean, variance, gain, shift), strict=True):
        assert tensor is not None
        tensor.detach().copy_(torch.as_tensor(value))
