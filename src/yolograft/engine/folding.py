"""Folding a whole network, and getting back the form that it trains in."""

from __future__ import annotations

from ultralytics.utils.torch_utils import is_qat

from yolograft.engine import networks, seams
from yolograft.engine.networks import Network
from yolograft.errors import CheckpointError
from yolograft.weights.folding import fold_blocks


def fold(network: Network, verbose: bool = False, imgsz: int | list[int] = 640) -> Network:
    """Fold `network` in place. It keeps the tensors that it had, for `training_form`."""
    if is_folded(network):
        return network
    if not seams.is_fused(network):
        network.training_tensors = {key: tensor.to("cpu", copy=True) for key, tensor in network.state_dict().items()}
    ours = networks.is_ours(network)
    unaltered = ours and not networks.altered_rows(network)
    precision = next(network.parameters()).dtype
    if precision.itemsize < 4:
        network.float()
    if ours and not is_qat(network):  # quantisation ranges were learned for the paths as they are
        fold_blocks(network.model)
    seams.fuse(network, verbose=verbose, imgsz=imgsz).to(precision)
    network.folded = True
    if unaltered:
        networks.stamp(network.model)
    return network


def is_folded(network: Network) -> bool:
    return bool(getattr(network, "folded", False) if networks.is_ours(network) else seams.is_fused(network))


def training_form(network: Network) -> Network:
    """Return `network`, or if it is folded a new one as it was before."""
    if not is_folded(network):
        return network
    tensors = getattr(network, "training_tensors", None)
    if not tensors:
        raise CheckpointError(
            "These weights were saved folded, which is for inference only. Use the checkpoint that training wrote."
        )
    unfolded = networks.with_tensors(networks.graph_of(network), tensors)
    unfolded.load_state_dict(tensors)
    networks.inherit_attributes(unfolded, network)
    return unfolded.eval()
