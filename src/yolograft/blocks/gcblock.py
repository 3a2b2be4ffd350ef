"""GCBlock, from the Golden Cudgel Network (Yang et al., CVPR 2025, arXiv 2503.03325)."""

from __future__ import annotations

from collections import OrderedDict
from functools import reduce
from operator import add
from typing import Literal

import torch
from torch import Tensor, nn

from yolograft.blocks.activation import make_activation
from yolograft.blocks.algebra import Affine
from yolograft.blocks.conv import ConvNorm, PaddingMode
from yolograft.blocks.paths import Path, fits, merge_paths, silence, single_path, subsampled
from yolograft.blocks.registry import block

PAPER = "Golden Cudgel Network, arXiv 2503.03325"
MAX_POINTWISE_DEPTH = 4


@block(aliases=["GCConv"], paper=PAPER, reserved=True)
class GCBlock(nn.Module):
    """Train as a sum of linear paths, and fold into one 3×3 convolution.

    There are `paths` paths of 3×3 then 1×1, one of `pointwise_depth` 1×1 convolutions, and a BatchNorm of the input
    where the shape is kept. It is not the global context block of 2019.

    Example:
        replace=0,1,3:GCBlock:paths=4
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Literal[3] = 3,
        stride: int = 1,
        padding: Literal[1] | None = 1,
        padding_mode: PaddingMode = "zeros",
        *,
        paths: int = 2,
        pointwise_depth: int = 2,
        groups: int = 1,
        activation: bool | str | nn.Module = True,
    ) -> None:
        super().__init__()
        if kernel_size != 3 or padding not in (1, None):
            raise ValueError("it folds into a 3×3 convolution, so kernel_size must be 3 and padding 1.")
        if paths < 1 or stride < 1:
            raise ValueError(f"paths and stride must be at least 1, and are {paths} and {stride}.")
        if not 0 <= pointwise_depth <= MAX_POINTWISE_DEPTH:
            raise ValueError(f"pointwise_depth must be 0 to {MAX_POINTWISE_DEPTH}, and not {pointwise_depth}.")
        self.in_channels, self.out_channels, self.stride, self.groups = in_channels, out_channels, stride, groups
        self.padding_mode = padding_mode
        keeps_shape = in_channels == out_channels and stride == 1
        self.path_residual = nn.BatchNorm2d(in_channels) if keeps_shape else None
        for number in range(1, paths + 1):
            self.add_module(f"path_3x3_{number}", self._make_path(3, stride, depth=2))
        self.path_1x1 = self._make_path(1, 1, pointwise_depth) if pointwise_depth else None
        self.reparam_3x3: nn.Conv2d | None = None
        self.act = make_activation(activation)

    def _make_path(self, kernel_size: int, stride: int, depth: int) -> Path:
        first = ConvNorm(
            self.in_channels,
            self.out_channels,
            kernel_size,
            stride,
            groups=self.groups,
            padding_mode=self.padding_mode,
            activation=False,
        )
        width = self.out_channels
        later = (ConvNorm(width, width, groups=self.groups, activation=False) for _ in range(depth - 1))
        return Path(OrderedDict((f"conv{number}", conv) for number, conv in enumerate([first, *later], 1)))

    def paths(self) -> dict[str, nn.Module]:
        return {name: child for name, child in self.named_children() if name.startswith("path_")}

    def forward(self, x: Tensor) -> Tensor:
        if self.reparam_3x3 is not None:
            return self.act(self.reparam_3x3(x))
        return self.act(reduce(add, (self._run(path, x) for path in self.paths().values())))

    def _run(self, path: nn.Module, x: Tensor) -> Tensor:
        return path(subsampled(x, self.stride) if path is self.path_1x1 else x)

    def _affine(self, path: nn.Module) -> Affine:
        if isinstance(path, Path):
            return path.affine()
        assert isinstance(path, nn.BatchNorm2d)
        return Affine.identity(self.in_channels, self.groups).normalised(path)

    def reparameterize(self) -> None:
        """Replace the paths by the one convolution that they add up to."""
        if self.reparam_3x3 is not None:
            return
        paths = self.paths()
        conv = self.get_submodule("path_3x3_1.conv1.conv")
        assert isinstance(conv, nn.Conv2d)
        self.reparam_3x3 = Affine.total(map(self._affine, paths.values()), size=3).write_to(conv)
        for name in paths:
            delattr(self, name)
        self.path_residual = self.path_1x1 = None

    @torch.no_grad()
    def start_from(self, old: nn.Module, sample: Tensor) -> bool:
        """Take over the function of a Conv, DSConv or GCBlock. `sample` is some of its input."""
        paths, first = self.paths(), self.get_submodule("path_3x3_1")
        assert isinstance(first, Path)
        if isinstance(old, GCBlock):
            return self._start_from_paths(old, first, sample)
        source = single_path(old)
        if source is None or not fits(source, first.layers[0].conv):
            return False
        for path in paths.values():
            silence(path)
        first.take(source)
        return True

    def _start_from_paths(self, old: GCBlock, first: Path, sample: Tensor) -> bool:
        if (old.in_channels, old.out_channels, old.groups) != (self.in_channels, self.out_channels, self.groups):
            return False
        left = old.paths()
        for name, path in self.paths().items():
            if name in left and left[name].state_dict().keys() == path.state_dict().keys():
                path.load_state_dict(left.pop(name).state_dict())
            else:
                silence(path)
        if left:  # paths with no place of their own join the first
            joined = [old.get_submodule("path_3x3_1"), *left.values()]
            outputs = [old._run(path, sample) for path in joined]
            first.take(merge_paths(joined, Affine.total(map(old._affine, joined), size=3), outputs, self.groups))
        return True
