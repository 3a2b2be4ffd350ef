"""The widths inside a head. Ultralytics sizes them by its first input and classes, and trained weights may differ."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn
from ultralytics.nn.modules import Detect

from yolograft.errors import GraphError
from yolograft.network import head_parts


def is_registered(head: nn.Module) -> bool:
    """Such a head may begin with any layer, so the builder notes the widths of its inputs on it."""
    return "input_widths" in vars(head)


def has_levels(branch: str) -> bool:
    """Whether a head's part of this name has one member for each input, where it is a list."""
    return bool(re.fullmatch(r"(one2one_)?(cv\d\w*|scales)|input_proj", branch))


def class_layer(tensors: Mapping[str, Tensor], rows: int) -> Tensor | None:
    """Return the kernel that gives the class scores in a state dict, as [classes, width, 1, 1]."""
    for layer in (r"cv3(\.0\.\d+)?", r"one2one_cv3(\.0\.\d+)?", r"classifier\.1"):
        keys = filter(re.compile(rf"model\.{rows - 1}\.{layer}\.weight").fullmatch, tensors)
        if kernels := [tensors[key] for key in sorted(keys) if tensors[key].ndim == 4]:
            return kernels[-1]
    return None


def width_of(head: nn.Module) -> int | None:
    return branch[0][-1].in_channels if (branch := _class_branch(head)) else None


def inputs_of(head: nn.Module) -> list[int]:
    """Return the width of each map that the head reads."""
    if is_registered(head):
        return list(vars(head)["input_widths"])
    convolutions = ((part for part in level.modules() if isinstance(part, nn.Conv2d)) for level in _class_branch(head))
    return [next(each).in_channels for each in convolutions]


def inputs_in(state: Mapping[str, Tensor]) -> dict[int, int]:
    """Return the width of each level's input, from the state dict of a head."""
    firsts = ((re.fullmatch(r"(cv2\.\d+\.0|cv1\.\d+)\.conv\.weight", key), each) for key, each in state.items())
    return {int(match[1].split(".")[1]): kernel.shape[1] for match, kernel in firsts if match}


def resize(head: Detect, settings: Mapping[str, Any], led_by: Callable[[int, Any], Detect]) -> None:
    """Give `head` the widths in `settings`. `led_by(width, classes)` builds it with one more input, in front."""
    if width := settings.get("head_width"):
        wider = led_by(width, head.nc)
        lists = head_parts.level_lists(head) & head_parts.level_lists(wider)
        for name, part in wider.named_children():
            # Prototypes read the real first input, and a stock class branch goes by class_width alone.
            if name != "proto" if is_registered(head) else has_levels(name) and not name.endswith("cv3"):
                setattr(head, name, part[1:] if name in lists else part)
    if (width := settings.get("class_width", width_of(head))) != width_of(head):
        wider = led_by(width, 1)
        if width_of(wider) != width:
            raise GraphError(f"class_width cannot make its class branch {width} wide. Remove that setting.")
        for name in (name for name in head_parts.CLASS_BRANCHES if hasattr(wider, name)):
            for level in getattr(wider, name):
                level[-1] = nn.Conv2d(width, head.cv3[0][-1].out_channels, 1)
            setattr(head, name, getattr(wider, name)[1:])
    if "mask_levels" in settings and hasattr(getattr(head, "proto", None), "feat_refine"):
        head.proto.feat_refine = head.proto.feat_refine[: settings["mask_levels"] - 1]


def _class_branch(head: nn.Module) -> Any:
    """Return it if it is laid out as the stock one. Folding leaves only one of the two."""
    branches = (getattr(head, name, None) for name in head_parts.CLASS_BRANCHES if isinstance(head, Detect))
    return next(filter(head_parts.is_stock_branch, branches), ())
