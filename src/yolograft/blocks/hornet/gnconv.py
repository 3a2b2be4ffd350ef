"""GnConv, the recursive gated convolution."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.algebra import Affine, precise
from yolograft.blocks.hornet import PAPER
from yolograft.blocks.hornet.global_filter import GlobalFilter
from yolograft.blocks.registry import block

_KERNEL_SIZE = 7


@block(paper=PAPER, reserved=True, keeps_width=True)
class GnConv(nn.Module):
    """Multiply a running value by `order` depthwise gates of doubling width. Keeps the shape.

    The width must divide by 2^(order-1). `s` is a constant on the gates. With `global_filter`, half of each gate comes
    from a learned spectrum of `h` by `w`, which is resized to any map.

    Example:
        insert=4:GnConv:order=3
    """

    def __init__(
        self, channels: int, order: int = 5, *, s: float = 1.0, global_filter: bool = False, h: int = 14, w: int = 8
    ) -> None:
        super().__init__()
        highest_order = (channels & -channels).bit_length()
        if not 1 <= order <= highest_order:
            raise ValueError(
                f"order {order} needs a width that divides by 2^(order-1), so {channels} channels take order 1 to "
                f"{highest_order}. GnConv gets its width from its input, and its first argument is the order."
            )
        self.widths = [channels >> halvings for halvings in reversed(range(order))]
        self.s = s
        gates = sum(self.widths)
        if global_filter and (gates % 2 or min(h, w) < 1):
            raise ValueError("the global filter needs a width that divides by 2^order, and h and w of at least 1.")
        self.proj_in = nn.Conv2d(channels, 2 * channels, 1)
        self.dwconv = (
            GlobalFilter(gates, h, w)
            if global_filter
            else nn.Conv2d(gates, gates, _KERNEL_SIZE, padding=_KERNEL_SIZE // 2, groups=gates)
        )
        self.proj_out = nn.Conv2d(channels, channels, 1)
        self.pws = nn.ModuleList(nn.Conv2d(narrow, wide, 1) for narrow, wide in pairwise(self.widths))

    def forward(self, x: Tensor) -> Tensor:
        value, gates = self.proj_in(x).split([self.widths[0], sum(self.widths)], dim=1)
        gates = self.dwconv(gates)
        if value.dtype != torch.float16:
            return self._multiply(value, gates)
        # A polynomial of degree order + 1 soon outgrows float16. bfloat16 has the range of float32.
        with torch.autocast(x.device.type, enabled=False):
            y = self._multiply(value.float(), gates.float())
        if self.proj_out.weight.dtype != torch.float16:
            return y
        limit = torch.finfo(torch.float16).max
        return y.clamp(-limit, limit).half()

    def _multiply(self, value: Tensor, gates: Tensor) -> Tensor:
        first, *later = (gates if self.s == 1 else gates * self.s).split(self.widths, dim=1)
        value = value * first
        for widen, gate in zip(self.pws, later, strict=True):
            value = _pointwise(widen, value) * gate
        return _pointwise(self.proj_out, value)

    def reparameterize(self) -> None:
        """Move the constant into the last layer of the gates."""
        last = self.dwconv.post_norm if isinstance(self.dwconv, GlobalFilter) else self.dwconv
        for parameter in last.parameters():
            parameter.data = (precise(parameter) * self.s).to(parameter)
        self.s = 1.0

    def scale_output(self, gain: Tensor) -> None:
        """Multiply each output channel by `gain`, at no cost in inference."""
        Affine.of(self.proj_out).scaled(precise(gain)).write_to(self.proj_out)

    @torch.no_grad()
    def start_as_identity(self) -> None:
        """Send the input through the last gate, and hold the value that it multiplies at 1."""
        if isinstance(self.dwconv, GlobalFilter):  # it normalises, so nothing passes through it unchanged
            return
        channels = self.widths[-1]
        for conv in (self.proj_in, self.dwconv, self.proj_out):
            conv.weight[-channels:] = 0
            _bias(conv)[-channels:] = 0
        nn.init.dirac_(self.proj_in.weight[-channels:])
        nn.init.dirac_(self.proj_out.weight)
        self.dwconv.weight[-channels:, 0, _KERNEL_SIZE // 2, _KERNEL_SIZE // 2] = 1 / self.s
        value = self.pws[-1] if self.pws else self.proj_in
        value.get_parameter("weight")[:channels] = 0
        _bias(value)[:channels] = 1


def _bias(conv: nn.Module) -> Tensor:
    return conv.get_parameter("bias")


def _pointwise(conv: nn.Module, x: Tensor) -> Tensor:
    """Apply a 1×1 convolution, in float32 where `x` is float32 and the weights are float16."""
    weight = conv.get_parameter("weight")
    if weight.dtype == torch.float16 and x.dtype == torch.float32:
        return functional.conv2d(x, weight.float(), _bias(conv).float())
    return conv(x)
