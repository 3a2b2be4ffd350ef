"""Folding every block that knows how, through timm's `reparameterize()` protocol."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeGuard

from torch import nn

from yolograft.blocks.algebra import Affine
from yolograft.blocks.norms import PinnedBatchNorm2d


def are_folded(keys: Iterable[str]) -> bool:
    """Whether a state dict with these keys is of a wholly folded network."""
    return not any(key.endswith(".bn.running_mean") for key in keys)


def fold_blocks(module: nn.Module) -> None:
    """Fold `module` and all that it holds, in place. A block folds first, while its parts are still whole."""
    reparameterize = getattr(module, "reparameterize", None)
    if reparameterize:
        reparameterize()
    elif type(module) is nn.Sequential:
        _fold_pairs(module)
    for child in module.children():
        fold_blocks(child)


def _fold_pairs(layers: nn.Sequential) -> None:
    for index, (conv, norm) in enumerate(pairwise(list(layers))):
        if type(conv) is nn.Conv2d and _is_plain_norm(norm) and norm.track_running_stats:
            Affine.of(conv).normalised(norm).write_to(conv)
            layers[index + 1] = nn.Identity()


def _is_plain_norm(layer: nn.Module) -> TypeGuard[nn.BatchNorm2d]:
    return type(layer) in (nn.BatchNorm2d, PinnedBatchNorm2d)
