"""What Ultralytics' losses, and its folding, need of a head. A user's head is held to that as it is built."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from yolograft.errors import GraphError
from yolograft.network.head_kinds import task_of
from yolograft.network.layers import enclosed, probe

_KEYS = ("boxes", "scores", "feats")
_MORE_KEYS = {"segment": ("mask_coefficient", "proto"), "pose": ("kpts",), "obb": ("angle",)}
_ADVICE = "Remove its forward(), and override forward_head(), which Ultralytics calls for each branch."


@torch.no_grad()
def require_kept(head: Any, x: list[Tensor]) -> None:
    if enclosed(head) is not head:
        raise GraphError("Ultralytics sets the names f, i, np and type on a head. Give yours other names.")
    trial: Any = deepcopy(head).eval()
    trial.training = True  # as Ultralytics does to measure strides, so that a BatchNorm can take one image
    output = trial(list(x))
    has_two_branches = getattr(trial, "one2one_cv2", None) is not None
    if has_two_branches and isinstance(output, Mapping) and not output.keys() >= {"one2many", "one2one"}:
        raise GraphError(f"it is end-to-end, so in training it must return 'one2many' and 'one2one'. {_ADVICE}")
    for branch in output.values() if has_two_branches and isinstance(output, Mapping) else [output]:
        _require_usable_by_the_loss(trial, branch)
    trial.stride = torch.ones(len(x))
    try:
        trial.bias_init()
    except (TypeError, AttributeError, IndexError) as error:
        raise GraphError(
            f"bias_init() fails on it: {error}. Ultralytics' own expects cv2 and cv3 to hold a Sequential for each "
            "level, which ends in a Conv2d. Give it a bias_init() that suits its layers."
        ) from error
    probe(trial, x)
    if has_two_branches:
        trial.end2end = True  # folded so, it still calls forward_head() for the branch that is gone
    trial.fuse()
    try:
        probe(trial, x)
    except (TypeError, AttributeError) as error:
        raise GraphError(
            f"it fails once it is folded: {error}. Folding sets the layers of the unused branch to None, and "
            "forward_head() should then return {}."
        ) from error


def _require_usable_by_the_loss(head: Any, output: Any) -> None:
    keys = (*_KEYS, *_MORE_KEYS.get(task_of(type(head)) or "", ()))
    if not isinstance(output, Mapping):
        raise GraphError(
            f"in training it returns a {type(output).__name__}, as heads did before Ultralytics 8.4. The loss now "
            f"needs a dict with {', '.join(keys)}. {_ADVICE}"
        )
    if missing := [key for key in keys if key not in output]:
        raise GraphError(f"the dict that it returns in training lacks {', '.join(missing)}, which the loss needs.")
    anchors = sum(each.shape[2:].numel() for each in output["feats"])
    for key, meaning, channels in (("boxes", "4 × reg_max", 4 * head.reg_max), ("scores", "nc", head.nc)):
        if (shape := list(output[key].shape)) != [1, channels, anchors]:
            raise GraphError(
                f"its {key} for one image are {shape}, and the loss needs [images, {meaning}, anchors], which is "
                f"{[1, channels, anchors]} here."
            )
