"""Carrying what one layer has learned into the layer that takes its place."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from torch import Tensor, nn
from ultralytics.nn.tasks import BaseModel

from yolograft.blocks.wrappers import Adapted, Enclosed, Gated
from yolograft.checkpoints import backbones
from yolograft.network.networks import Network
from yolograft.network.tensors import shapes_of

InputOf = Callable[[nn.Module], Tensor | None]


def start_as_identity(layer: nn.Module) -> bool:
    """Make `layer` pass its input on unchanged, if it knows how."""
    layer = layer.block if isinstance(layer, Enclosed) else layer
    parts = list(layer) if type(layer) is nn.Sequential else [layer]
    starts = [getattr(part, "start_as_identity", None) for part in parts]
    if not all(starts):
        return False
    for start in filter(None, starts):
        start()
    return True


def carry(old: nn.Module, new: nn.Module, input_of: InputOf) -> bool:
    """Give `new` all that it can use of `old`, and return whether that was anything.

    `input_of` returns a sample of what a part of `old` reads.
    """
    if _copy(old, new):
        return bool(new.state_dict())
    start_from = getattr(new, "start_from", None)
    if start_from and (sample := input_of(old)) is not None and start_from(old, sample):
        return True
    if isinstance(new, Adapted) and len(new.adapters) == 1 and _copy(old, new.adapters[0]):
        start_as_identity(new.block)
        return True
    if type(old) is not type(new):
        if isinstance(new, Adapted | Enclosed | Gated):
            return carry(old, new.block, input_of)
        if isinstance(old, Adapted | Enclosed | Gated):
            return carry(old.block, new, input_of)
    if any(isinstance(child, nn.BatchNorm2d) for child in new.children()):
        return False  # a BatchNorm is of no use without the convolution that it was measured on
    old_parts = dict(old.named_children())
    kept = [carry(old_parts[name], part, input_of) for name, part in new.named_children() if name in old_parts]
    return any(kept)


def load_tensors(network: Network, tensors: Mapping[str, Tensor], source: Network, verbose: bool = False) -> None:
    """Load those of `tensors` that fit. Ultralytics matches classes by their names in `source`, and image channels."""
    first = {key: each for key, each in network.state_dict().items() if key == "model.0.conv.weight"}  # it needs one
    state = {key: each.cpu() for key, each in {**first, **backbones.with_adapted_stems(network, tensors)}.items()}
    holder = nn.Module()
    vars(holder).update(state_dict=state.copy, names=source.names, pt_path=getattr(source, "pt_path", None))
    BaseModel.load(network, holder, verbose)


def _copy(old: nn.Module, new: nn.Module) -> bool:
    state = old.state_dict()
    if shapes_of(state) != shapes_of(new.state_dict()):
        return False
    new.load_state_dict(state)
    norms = ([part for part in layer.modules() if isinstance(part, nn.BatchNorm2d)] for layer in (old, new))
    for before, after in zip(*norms, strict=False):
        if after.running_var is not None and before.eps != after.eps:  # classifiers and detectors differ in it
            after.running_var.add_(before.eps - after.eps).clamp_(min=0)
    return True
