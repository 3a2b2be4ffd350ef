"""How far one output is from another."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor


def tensors_in(output: Any) -> Iterator[Tensor]:
    """Yield every tensor that a row returns. A head also hands back its inputs, as 'feats', which are left out."""
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping):
        yield from tensors_in([value for key, value in output.items() if key != "feats"])
    elif isinstance(output, list | tuple):
        for each in output:
            yield from tensors_in(each)


def relative_change(old: Any, new: Any) -> float | None:
    """Return ‖new - old‖ / ‖old‖ for the tensor that changed most, or None where the shapes differ."""
    before, after = list(tensors_in(old)), list(tensors_in(new))
    if not before or [each.shape for each in before] != [each.shape for each in after]:
        return None
    changes = [
        (b.double() - a.double()).norm() / a.double().norm().clamp(min=1e-30)
        for a, b in zip(before, after, strict=True)
    ]
    return torch.stack(changes).max().item()
