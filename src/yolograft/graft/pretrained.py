"""The weights that a new backbone comes with."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from pathlib import Path

from torch import Tensor

from yolograft.checkpoints import backbones
from yolograft.errors import GraphError
from yolograft.graft import freshness
from yolograft.graph.edits import Edit, Swap
from yolograft.network import networks
from yolograft.network.networks import Network


def backbone_swap(edits: Sequence[Edit]) -> Swap | None:
    return next((edit for edit in edits if isinstance(edit, Swap) and edit.part == "backbone"), None)


def with_file(edits: Sequence[Edit], file: str | Path) -> list[Edit]:
    """Return `edits`, where the backbone's weights come from `file`."""
    edits = [*map(copy, edits)]
    if swap := backbone_swap(edits):
        swap.pretrained = str(file)
    return edits


def tensors_of(edits: Sequence[Edit], channels: int) -> dict[str, Tensor]:
    swap = backbone_swap(edits)
    if not (swap and swap.pretrained):
        return {}
    if isinstance(swap.pretrained, str):
        return backbones.from_file(Path(swap.pretrained).expanduser())
    if not swap.timm_name:
        raise GraphError(
            f"{swap.to}'s weights cannot be downloaded. Get them from its authors, and give pretrained=FILE."
        )
    return backbones.published(swap.timm_name, channels)


def load(network: Network, edits: Sequence[Edit]) -> bool:
    """Give `network` those weights, which then count as trained. Return whether there were any."""
    tensors = tensors_of(edits, networks.input_channels(network))
    for index in backbones.load(network, tensors) if tensors else ():
        freshness.record(network.model[index], ())
    return bool(tensors)
