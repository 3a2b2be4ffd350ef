"""Folded convolutions as single oneDNN calls: kernels rounded and laid out once, and SiLU done in the same pass."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, DWConv

from yolograft.blocks import DSConv, GCBlock
from yolograft.blocks.conv import ConvNorm
from yolograft.engine.fast.precision import Override, unchanged
from yolograft.engine.networks import Network

# Once folded, each of these ends in this convolution and then `act`.
_LAST_CONV = {Conv: "conv", DWConv: "conv", ConvNorm: "conv", DSConv: "pw", GCBlock: "reparam_3x3"}


def packed_convolutions(network: Network) -> list[Override]:
    overrides: list[Override] = []
    for path, owner in network.named_modules():
        ends_in_silu = type(getattr(owner, "act", None)) is nn.SiLU and getattr(owner, "bn", None) is None
        for name, conv in owner.named_children():
            if type(conv) is not nn.Conv2d or path.endswith(".dfl"):  # that one decodes boxes
                continue
            if conv.padding_mode == "zeros" and not isinstance(conv.padding, str):
                with_silu = ends_in_silu and _LAST_CONV.get(type(owner)) == name
                overrides.append((conv, "forward", _Packed(conv, with_silu)))
                overrides += [(owner, "act", unchanged)] if with_silu else []
    return overrides


class _Packed:
    def __init__(self, conv: nn.Conv2d, with_silu: bool) -> None:
        self.geometry = [list(conv.padding), list(conv.stride), list(conv.dilation), conv.groups]
        self.kernel = conv.weight.detach().bfloat16()
        self.bias = None if conv.bias is None else conv.bias.detach().bfloat16()
        self.activation = "swish" if with_silu else "none"

    def __call__(self, x: Tensor) -> Tensor:
        # These are the operators that torch.compile emits, without its minutes of compiling.
        if not self.kernel.is_mkldnn:
            self.kernel = torch.ops.mkldnn._reorder_convolution_weight(self.kernel, *self.geometry, list(x.shape))
        convolve = torch.ops.mkldnn._convolution_pointwise.default
        return convolve(x.bfloat16(), self.kernel, self.bias, *self.geometry, self.activation, [], "")
