"""Folding a whole network, and getting back the form that it trains in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import TypeGuard

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, ConvTranspose
from ultralytics.nn.tasks import BaseModel
from ultralytics.utils.torch_utils import is_qat

from yolograft.blocks.algebra import Affine
from yolograft.blocks.norms import PinnedBatchNorm2d
from yolograft.errors import CheckpointError
from yolograft.network import networks, rebuilding, stamps
from yolograft.network.networks import Network
from yolograft.network.tensors import shapes_of

SAVED_FOLDED = (
    "These weights were saved folded, which is for inference only, so they cannot be trained or grafted. Use the "
    "checkpoint that training wrote."
)


def fold(network: Network, verbose: bool = False, imgsz: int | list[int] = 640) -> Network:
    """Fold `network` in place. It keeps the tensors that it had, for `training_form`."""
    if is_folded(network):
        return network
    if not BaseModel.is_fused(network):
        network.training_tensors = {key: tensor.to("cpu", copy=True) for key, tensor in network.state_dict().items()}
    ours = networks.is_ours(network)
    unaltered = not stamps.altered_rows(network)
    precision = next(network.parameters()).dtype
    if precision.itemsize < 4:
        network.float()
    if ours and not is_qat(network):  # quantisation ranges were learned for the paths as they are
        fold_blocks(network.model)
    with _hiding_custom_convs(network):
        BaseModel.fuse(network, verbose=verbose and not ours, imgsz=imgsz).to(precision)
    network.folded = True
    if unaltered:
        stamps.stamp(network.model)
    network.info(verbose=verbose and ours, imgsz=imgsz)
    return network


def is_folded(network: Network) -> bool:
    return bool(getattr(network, "folded", False) if networks.is_ours(network) else BaseModel.is_fused(network))


def training_form(network: Network) -> Network:
    """Return `network` ready to be trained or grafted, or refuse if that would lose a change that was made to it."""
    if is_folded(network):
        return unfolded(network)
    rebuilding.require_rebuildable(network, network.state_dict())
    return network


def unfolded(network: Network) -> Network:
    """Return `network`, or if it is folded a new one as it was before."""
    if not is_folded(network):
        return network
    tensors = getattr(network, "training_tensors", None)
    if not tensors:
        raise CheckpointError(SAVED_FOLDED)
    stamps.require_unaltered(network)
    before = rebuilding.blank(networks.graph_of(network), tensors)
    if shapes_of(before.state_dict()) != shapes_of(tensors):
        rebuilding.require_rebuildable(network, tensors)
    before.load_state_dict(tensors, strict=False)
    networks.inherit_attributes(before, network)
    if hasattr(network, "graft_start"):
        before.graft_start = network.graft_start
    expected = _folded_with_head(deepcopy(before), getattr(network, "end2end", False)).state_dict()
    for key, tensor in network.state_dict().items():
        if not _is_rounded_from(tensor.cpu(), expected.get(key)):
            raise CheckpointError(
                f"{key} was changed after fuse(). Training, grafting and choosing the other head start from the "
                "weights as they were before fuse(), so the change would be lost. Make it before fuse()."
            )
    return before.eval()


def with_head(network: Network, nms_free: bool) -> Network:
    """Return `network`, or if folding dropped the head that is asked for, a new one that is folded with that head."""
    has_two_heads = isinstance(network, BaseModel) and hasattr(network.model[-1], "one2one_cv2")
    if not (has_two_heads and is_folded(network)) or network.end2end == nms_free:
        return network
    if hasattr(network, "training_tensors"):
        return _folded_with_head(unfolded(network), nms_free)
    if nms_free:
        raise CheckpointError(
            "nms=False needs the NMS-free head, and these weights were saved folded without it. Leave out nms=False, "
            "or use the checkpoint that training wrote."
        )
    return network


def _folded_with_head(network: Network, nms_free: bool) -> Network:
    if nms_free:
        network.end2end = True
    return fold(network.eval())


def _is_rounded_from(tensor: Tensor, exact: Tensor | None) -> bool:
    """A folded network may since have been halved, as stock Ultralytics saves it, or folded on another device."""
    if exact is None or exact.shape != tensor.shape:
        return False
    tensor, exact = tensor.float(), exact.float()
    roundings = [
        torch.finfo(kind).eps for kind in (torch.half, torch.bfloat16) if tensor.to(kind).float().equal(tensor)
    ]
    return not (tensor - exact).abs().gt(max(roundings, default=1e-5) * exact.abs().max()).any()


@contextmanager
def _hiding_custom_convs(network: Network) -> Iterator[None]:
    """Ultralytics would give any subclass of its Conv the plain folded forward, in place of the one that it has."""

    def has_own_forward(kind: type) -> bool:
        owner = next(base for base in kind.__mro__ if "forward" in vars(base))
        return "forward_fuse" not in vars(owner)

    custom = [
        part for part in network.modules() if isinstance(part, Conv | ConvTranspose) and has_own_forward(type(part))
    ]
    children = [dict(part._modules) for part in custom]
    for part in custom:
        part._modules.pop("bn", None)
    try:
        yield
    finally:
        for part, before in zip(custom, children, strict=True):
            part._modules = before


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
    if not getattr(module, "is_sealed", False):
        for child in module.children():
            fold_blocks(child)


def _fold_pairs(layers: nn.Sequential) -> None:
    for index, (conv, norm) in enumerate(pairwise(list(layers))):
        if type(conv) is nn.Conv2d and _is_plain_norm(norm) and norm.track_running_stats:
            Affine.of(conv).normalised(norm).write_to(conv)
            layers[index + 1] = nn.Identity()


def _is_plain_norm(layer: nn.Module) -> TypeGuard[nn.BatchNorm2d]:
    return type(layer) in (nn.BatchNorm2d, PinnedBatchNorm2d)
