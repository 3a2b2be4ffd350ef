"""Finding the parts of a head, whose insides may not be the stock ones."""

from __future__ import annotations

import math
from typing import Any

from torch import nn

SILENT_LOGIT = math.log(5e-4)  # a score under the 0.001 that validation counts
CLASS_BRANCHES = ("cv3", "one2one_cv3")


def level_lists(head: Any) -> set[str]:
    """Return the names of the lists that have one member for each input."""
    return {name for name, part in head.named_children() if isinstance(part, nn.ModuleList) and len(part) == head.nl}


def is_stock_branch(branch: Any) -> bool:
    """Whether `branch` holds a Sequential for each level, which ends in a convolution."""
    if not (isinstance(branch, nn.ModuleList) and branch):
        return False
    return all(isinstance(level, nn.Sequential) and isinstance(level[-1], nn.Conv2d) for level in branch)


def class_layers(head: Any) -> dict[str, nn.Conv2d]:
    """Return the convolutions that give one channel for each class, by name: the last in each class branch."""
    lists, found = level_lists(head), dict[str, nn.Conv2d]()
    roots = [f"{name}.{level}" for name in CLASS_BRANCHES if name in lists for level in range(head.nl)]
    roots += [name for name in (*CLASS_BRANCHES, "proto.semseg") if name not in lists]
    convolutions = [(name, part) for name, part in head.named_modules() if isinstance(part, nn.Conv2d)]
    for root in roots:
        inside = [(name, part) for name, part in convolutions if f"{name}.".startswith(f"{root}.")]
        found |= {name: part for name, part in inside[-1:] if part.out_channels == head.nc}
    return found
