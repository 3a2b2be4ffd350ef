"""Folding every block that knows how, through timm's `reparameterize()` protocol."""

from itertools import pairwise

from torch import nn

from yolograft.blocks.algebra import Affine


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
        if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
            Affine.of(conv).normalised(norm).write_to(conv)
            layers[index + 1] = nn.Identity()
