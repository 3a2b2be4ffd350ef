"""YOLOv13's area attention. Stock Ultralytics has a different block under the name A2C2f."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.blocks.conv import ConvNorm
from yolograft.blocks.registry import block
from yolograft.blocks.yolov13 import LARGE_SCALES, PAPER
from yolograft.blocks.yolov13.layouts import Bottleneck, CrossStage, chain

HEAD_WIDTH = 32
_MAX_UNFUSED_TOKENS = 512


class AreaAttention(nn.Module):
    """Self-attention within each of `area` equal runs of the pixels, taken in row-major order."""

    def __init__(self, channels: int, area: int) -> None:
        super().__init__()
        self.heads, self.area = channels // HEAD_WIDTH, area
        self.qk = ConvNorm(channels, 2 * channels, activation=False)
        self.v = ConvNorm(channels, channels, activation=False)
        self.proj = ConvNorm(channels, channels, activation=False)
        self.pe = ConvNorm(channels, channels, 5, groups=channels, activation=False)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        value = self.v(x)
        query, key = self._runs(self.qk(x), 2 * self.heads).split(self.heads, dim=1)
        attended = _attend(query, key, self._runs(value, self.heads))
        attended = attended.transpose(1, 2).reshape(batch, height, width, channels).permute(0, 3, 1, 2)
        return self.proj(self.pe(value) + attended)

    def _runs(self, x: Tensor, heads: int) -> Tensor:
        """Return [batch × area, heads, tokens, 32]. The fused kernels need the last axis to be dense."""
        return x.permute(0, 2, 3, 1).contiguous().view(x.shape[0] * self.area, -1, heads, HEAD_WIDTH).transpose(1, 2)


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    # The fused form needs ONNX opset 14, where many devices stop at 12. In bfloat16 on the CPU it is the slower one,
    # and only worth having once the matrix of scores would be large.
    is_slower = query.is_cpu and query.dtype == torch.bfloat16 and query.shape[2] <= _MAX_UNFUSED_TOKENS
    if is_slower or torch.onnx.is_in_onnx_export():
        return ((query * HEAD_WIDTH**-0.5) @ key.transpose(-2, -1)).softmax(dim=-1) @ value
    return functional.scaled_dot_product_attention(query, key, value)


class AttentionBlock(nn.Module):
    def __init__(self, channels: int, area: int, mlp_ratio: float) -> None:
        super().__init__()
        hidden = int(channels * mlp_ratio)
        self.attn = AreaAttention(channels, area)
        self.mlp = nn.Sequential(ConvNorm(channels, hidden), ConvNorm(hidden, channels, activation=False))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.trunc_normal_(module.weight, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(x)
        return x + self.mlp(x)


@block(name="A2C2fV13", paper=PAPER, reserved=True)
class A2C2f(nn.Module):
    """A chain of area-attention pairs. Rows named A2C2f get this block in a graph with `attention: yolov13`.

    `residual` and `mlp_ratio` default to True and 1.5 in scales l and x, and otherwise to False and 2.

    Example:
        replace=8:A2C2fV13
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        repeats: int = 1,
        a2: bool = True,
        area: int = 1,
        residual: bool | None = None,
        mlp_ratio: float | None = None,
        expansion: float = 0.5,
        groups: int = 1,
        shortcut: bool = True,
        *,
        model_scale: str = "",
    ) -> None:
        super().__init__()
        large = model_scale in LARGE_SCALES
        residual = a2 and (large if residual is None else residual)
        ratio = mlp_ratio or (1.5 if large else 2.0)
        hidden = int(out_channels * expansion)
        if a2 and (hidden % HEAD_WIDTH or not hidden):
            raise ValueError(f"its heads are {HEAD_WIDTH} wide, which does not divide its hidden width of {hidden}.")
        if residual and in_channels != out_channels:
            raise ValueError(f"it adds its input of {in_channels} channels to an output of {out_channels}.")

        def attention_pair() -> nn.Module:
            return nn.Sequential(AttentionBlock(hidden, area, ratio), AttentionBlock(hidden, area, ratio))

        self.cv1 = ConvNorm(in_channels, hidden)
        self.cv2 = ConvNorm((1 + repeats) * hidden, out_channels)
        self.gamma = nn.Parameter(torch.full([out_channels], 0.01)) if residual else None
        self.m = nn.ModuleList(attention_pair() if a2 else _c3k(hidden, groups, shortcut) for _ in range(repeats))

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(torch.cat(chain(self.cv1(x), self.m), dim=1))
        return y if self.gamma is None else x + self.gamma.view(-1, 1, 1) * y


def _c3k(channels: int, groups: int, shortcut: bool) -> CrossStage:
    width = channels // 2
    units = (
        Bottleneck(ConvNorm(width, width, 3), ConvNorm(width, width, 3, groups=groups), shortcut) for _ in range(2)
    )
    return CrossStage(channels, width, nn.Sequential(*units))
