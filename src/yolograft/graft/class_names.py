"""Matching classes by name in a head whose class branch is not the stock one. Ultralytics does it for its own."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from yolograft.network import head_parts
from yolograft.network.networks import Network


@torch.no_grad()
def load_matching(network: Network, tensors: dict[str, Tensor], old_names: Any) -> int:
    """Give each class the weights that its name has in `tensors`. Take those tensors out, and return how many."""
    old, new = _telling(old_names), _telling(network.names)
    pairs = [(index, old.index(name)) for index, name in enumerate(new) if name in old]
    if not pairs or old == new:
        return 0
    rows, old_rows = map(list, zip(*pairs, strict=True))
    count = len(tensors)
    for name, layer in head_parts.class_layers(network.model[-1]).items():
        for key, own in layer.named_parameters(f"model.{len(network.model) - 1}.{name}"):
            if key in tensors and tensors[key].shape == (len(old), *own.shape[1:]) and len(own) == len(new):
                own[rows] = tensors.pop(key)[old_rows].to(own)
    return count - len(tensors)


def _telling(names: Any) -> list[str]:
    """A model that has met no data set has numbers for names."""
    listed = [str(names[index]).strip().lower() for index in sorted(names)] if isinstance(names, Mapping) else []
    return [] if listed == [str(index) for index in range(len(listed))] else listed
