"""The adapter that makes a block of one of timm's layers."""

from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

from torch import Tensor, nn

from yolograft.blocks.algebra import Affine


class TimmBlock(nn.Module):
    """Holds the `layer` of `timm.layers` named like "eca:EcaModule". Importing timm takes seconds, so it waits."""

    def __init__(self, layer: str, *args: Any, **options: Any) -> None:
        super().__init__()
        self.attention = resolve_name(f"timm.layers.{layer}")(*args, **options)

    def forward(self, x: Tensor) -> Tensor:
        return self.attention(x)

    def reparameterize(self) -> None:
        """In these layers, a BatchNorm that is declared after a convolution reads it."""
        for parent in list(self.modules()):
            for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    Affine.of(conv).normalised(norm).write_to(conv)
                    setattr(parent, name, getattr(norm, "act", nn.Identity()))  # timm's own holds the activation
