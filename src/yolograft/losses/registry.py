"""The losses that a graph can name. They are in the blocks' registry, so they travel wherever a user's block does."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import overload

from torch import nn

from yolograft.blocks import plugins, registry, sources
from yolograft.blocks.registry import BlockSpec, Module
from yolograft.errors import BlockError, GraphError, did_you_mean


@dataclass(frozen=True)
class LossSpec(BlockSpec):
    kind: str = ""  # the setting that names it


class _Decorator:
    def __init__(self, kind: str, doc: str) -> None:
        self.kind, self.__doc__ = kind, doc

    @overload
    def __call__(self, module: Module, /) -> Module: ...

    @overload
    def __call__(self, /, *, name: str = ..., paper: str = ...) -> Callable[[Module], Module]: ...

    def __call__(
        self, module: Module | None = None, /, *, name: str = "", paper: str = ""
    ) -> Module | Callable[[Module], Module]:
        return partial(self._register, name, paper) if module is None else self._register(name, paper, module)

    def _register(self, name: str, paper: str, module: Module) -> Module:
        if not (isinstance(module, type) and issubclass(module, nn.Module)):
            raise BlockError(f"@{self.kind} goes on a subclass of torch.nn.Module, and {module!r} is not one.")
        # Reserved, because a checkpoint holds only the name, and that must not come to mean other code.
        spec = LossSpec(name or module.__name__, module, None, None, None, paper=paper, reserved=True, kind=self.kind)
        if not registry.add(spec).is_bundled:
            sources.remember(module)
        return module


box_loss = _Decorator(
    "box_loss",
    """Let `box_loss` name an `nn.Module`. The parameters of its constructor are its options.

    It gets two [N, 4] tensors of corners in pixels, and the image's [height, width]. It returns N losses.

    Example:
        @yolograft.box_loss
        class Corners(nn.Module):
            def forward(self, predicted, target, image_size):
                return (predicted - target).abs().mean(-1) / image_size.max()
    """,
)
class_loss = _Decorator(
    "class_loss",
    """Let `class_loss` name an `nn.Module`. The parameters of its constructor are its options.

    It gets logits and targets from 0 to 1, both [batch, anchors, classes]. It returns a loss for each entry.

    Example:
        @yolograft.class_loss
        class Brier(nn.Module):
            def forward(self, logits, targets):
                return (logits.sigmoid() - targets).square()
    """,
)


def lookup(kind: str, name: str) -> BlockSpec:
    """Return the loss that the setting `kind` means by `name`, in any letter case."""
    if registry.find(name, kind) is None:
        plugins.load_entry_points()
    if spec := registry.find(name, kind):
        return spec
    names = sorted((spec.name for spec in registry.registered(kind)), key=str.lower)
    option = re.match(r"(?i)(inner|focaler)[-_]?(.+)", name)
    hint = f" {option[1]} is an option, as in {option[2]}({option[1].lower()}=...)." if option else ""
    raise GraphError(
        f"there is no {kind} named {name}.{hint or did_you_mean(name, names)} The choices are {', '.join(names)}. "
        "For one of your own, add blocks=my_losses.py."
    )
