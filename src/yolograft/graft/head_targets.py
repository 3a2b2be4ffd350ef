"""An old head's predictions as the target for a new head, which may have other levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from yolograft.network.tensors import tensors_in

Branches = dict[str, dict[str, Tensor]]  # boxes, scores and so on, each as [images, values, anchors]

_MAIN = "one2many"
_ECHO = 0.1  # a new level's share of the scores beside it: enough to be assigned objects, and too little to outrank


def by_branch(head: Any, predictions: Mapping[str, Any]) -> Branches:
    """Return what a head gives in training, with boxes as distances to their four sides, in cells."""
    branches = predictions if _MAIN in predictions else {_MAIN: predictions}
    return {
        name: {key: next(tensors_in(value)) for key, value in branch.items() if key != "feats"}
        | {"boxes": head.dfl(branch["boxes"])}
        for name, branch in branches.items()
    }


def at_strides(old: Branches, old_strides: Sequence[float], strides: Sequence[float], size: Sequence[int]) -> Branches:
    """Return the targets for the levels at `strides`, with scores as probabilities and a `weight` for each anchor.

    A level that the old head lacks echoes the nearest one. An NMS-free branch must not find an object twice.
    """
    grids = {stride: [round(side / stride) for side in size] for stride in (*old_strides, *strides)}

    def moved(key: str, values: Tensor, echo: float) -> Tensor:
        parts = values.split([grids[stride][0] * grids[stride][1] for stride in old_strides], 2)
        maps = {stride: part.unflatten(2, grids[stride]) for stride, part in zip(old_strides, parts, strict=True)}
        for stride in set(strides) - set(old_strides):
            nearest = min(old_strides, key=lambda each: max(each / stride, stride / each))
            if key == "boxes":
                edges = functional.interpolate(
                    _edges(maps[nearest]) * nearest / stride, grids[stride], mode="nearest-exact"
                )
                maps[stride] = edges - _edges(torch.zeros_like(edges))
            else:
                resized = functional.interpolate(maps[nearest], grids[stride], mode="nearest-exact")
                maps[stride] = resized * echo if key == "scores" else resized
        return torch.cat([maps[stride].flatten(2) for stride in strides], 2)

    weight = old[_MAIN]["scores"].amax(1, keepdim=True).sigmoid()
    return {
        name: {
            key: moved(key, values, _ECHO * (name == _MAIN)) if values.ndim == 3 else values
            for key, values in {**branch, "scores": branch["scores"].sigmoid(), "weight": weight}.items()
        }
        for name, branch in old.items()
    }


def loss(output: Branches, target: Branches) -> Tensor:
    """Scores count everywhere. Boxes, masks and keypoints count as far as the old head saw an object there."""
    terms = []
    for name, own in output.items():
        old = target.get(name, target[_MAIN])
        for key in (key for key in own if key in old and own[key].shape == old[key].shape):
            if key == "scores":
                errors = functional.binary_cross_entropy_with_logits(own[key], old[key], reduction="sum")
                terms.append(errors / old[key].sum().clamp(min=1))
            elif own[key].ndim == 3:
                errors = old["weight"] * functional.smooth_l1_loss(own[key], old[key], reduction="none", beta=0.1)
                terms.append(errors.mean(1).sum() / old["weight"].sum().clamp(min=1))
            else:
                terms.append(functional.mse_loss(own[key], old[key]))
    return torch.stack(terms).sum()


def _edges(distances: Tensor) -> Tensor:
    """Return -left, -top, right and bottom of each cell's box, measured from the image's corner."""
    y, x = torch.meshgrid(*(torch.arange(side) + 0.5 for side in distances.shape[2:]), indexing="ij")
    return distances + torch.stack([-x, -y, x, y])
