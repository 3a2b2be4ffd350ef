"""About how much memory it takes to train a network on the CPU."""

from __future__ import annotations

import torch
from torch import Tensor

from yolograft.engine.building import networks
from yolograft.engine.building.builder import PROBE_SIZE, count_parameters
from yolograft.engine.building.networks import Network

_PROCESS_BYTES = 1_000_000_000  # Python, torch and the loader's images
_BYTES_FOR_A_PARAMETER = 32  # itself, its gradient, the optimiser's state, the average and a checkpoint's copies
_SLACK = 1.5  # for the loss, gradients on their way, and the allocator


def training_bytes(network: Network, imgsz: int, batch: int) -> int:
    """Count what one small image leaves for the backward pass, and scale that up."""
    copy, kept = networks.copy_of(network).requires_grad_(), {}

    def note(tensor: Tensor) -> Tensor:
        if not tensor.is_leaf:
            kept[tensor.data_ptr()] = tensor.numel() * tensor.element_size()
        return tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        copy(torch.zeros(1, networks.input_channels(copy), PROBE_SIZE, PROBE_SIZE))
    activations = sum(kept.values()) * batch * (imgsz / PROBE_SIZE) ** 2
    return round(_PROCESS_BYTES + _BYTES_FOR_A_PARAMETER * count_parameters(copy) + _SLACK * activations)
