"""Bringing one level of a feature pyramid to the size of another."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor
from torch.nn import functional


def times_finer(finer: Tensor, coarser: Tensor) -> int:
    """Return the ratio of the strides, or 0 if `finer` is the coarser. No image changes it, so exports may fix it."""
    return int(finer.shape[2] // coarser.shape[2])


def require_finest_first(maps: Sequence[Tensor]) -> None:
    if not all(times_finer(*pair) for pair in pairwise(maps)):
        raise ValueError("its 'from' must list the finest map first, and the coarsest last.")


def enlarged(x: Tensor, like: Tensor) -> Tensor:
    """Return `x` at the size of `like`, by nearest upsampling."""
    return x if times_finer(like, x) == 1 else functional.interpolate(x, like.shape[2:])
