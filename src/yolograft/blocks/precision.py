"""For the steps of a block that half precision cannot hold."""

import torch
from torch import Tensor


def wide_type(x: Tensor) -> torch.dtype:
    """Return float32, or float64 for a tensor that is already that."""
    return torch.promote_types(x.dtype, torch.float32)


def widened(x: Tensor) -> Tensor:
    return x.to(wide_type(x))
