"""Which parameters still hold the values that they were drawn with, so that `train(seed=...)` can draw them again."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from yolograft.network import networks
from yolograft.network.networks import Network

# For each row, the names of its fresh parameters and a checksum of all. Once a user changes anything in a row, the
# rest may depend on what was drawn. The records are not on the network, so nothing in a saved file is fresh.
_RECORDS: WeakKeyDictionary[nn.Module, tuple[set[str], int]] = WeakKeyDictionary()


def record(row: nn.Module, names: Iterable[str]) -> None:
    _RECORDS[row] = set(names) & _names(row), _checksum(row.parameters())


def fresh_in(row: nn.Module) -> set[str]:
    names, checksum = _RECORDS.get(row, (set(), 0))
    return names if names and checksum == _checksum(row.parameters()) else set()


def mark_untrained(network: Network) -> None:
    for row in network.model:
        record(row, _names(row))


def is_untrained(network: Network, first_row: int = 0) -> bool:
    rows = [*getattr(network, "model", ())][first_row:]
    return bool(rows) and all(fresh_in(row) == _names(row) for row in rows)


def fresh_names(network: Network) -> set[str]:
    return {f"model.{index}.{name}" for index, row in enumerate(network.model) for name in fresh_in(row)}


def to_be_learned(network: Network) -> set[str]:
    """Return the parameters that a graft or load has left fresh or at zero, as closed gates and silenced paths are."""
    return fresh_names(network) | {name for name, parameter in network.named_parameters() if not parameter.any()}


def note_start(network: Network, source: nn.Module, pairs: Mapping[int, int]) -> None:
    """Say on `network`, and so in its checkpoint, what is new in it or was still new in `source`."""
    rows = {str(old): row for row, old in pairs.items()}
    earlier = (name.split(".", 2)[1:] for name in noted_as_new(source))
    carried = {f"model.{rows[old]}.{name}" for old, name in earlier if old in rows}
    network.graft_start = {"new_parameters": sorted(carried | to_be_learned(network))}


def noted_as_new(network: nn.Module) -> list[str]:
    return list(getattr(network, "graft_start", {}).get("new_parameters", ()))


def learned_tensors(network: Network) -> dict[str, Tensor]:
    """Return the state dict without the fresh parameters, and without the statistics of wholly fresh rows."""
    fresh = _fresh_parameters(network)
    for row in network.model:
        fresh.update(row.buffers() if fresh and fresh.issuperset(row.parameters()) and _names(row) else ())
    return {key: each.detach() for key, each in network.state_dict(keep_vars=True).items() if each not in fresh}


def copy_of(network: Network) -> Network:
    """Return `networks.copy_of(network)`, with the same parameters fresh."""
    copy = networks.copy_of(network)
    for row, original in zip(copy.model, network.model, strict=True):
        record(row, fresh_in(original))
    return copy


@contextmanager
def recording(network: Network, source: nn.Module) -> Iterator[None]:
    """Note what is written to `network`. What is left alone stays fresh, and a copy is as fresh as its original."""
    with _Writes({_memory(each) for each in _fresh_parameters(network) | _fresh_parameters(source)}) as writes:
        yield
    for row in network.model:
        record(row, (name for name, each in row.named_parameters() if _memory(each) in writes.fresh))


class _Writes(TorchFunctionMode):
    """Sees every write in place, also those of a block's own `start_from`, and keeps `fresh` up to date."""

    def __init__(self, fresh: set[int]) -> None:
        super().__init__()
        self.fresh = fresh

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if re.fullmatch(r"(?!requires_grad)[a-z]\w*_|__setitem__", name := function.__name__):
            target, *read = (_memory(each) for each in (*args, *kwargs.values()) if isinstance(each, Tensor))
            is_fresh = name == "copy_" and self.fresh.intersection(read)
            (self.fresh.add if is_fresh else self.fresh.discard)(target)
        return function(*args, **kwargs)


def _names(row: nn.Module) -> set[str]:
    return set(dict(row.named_parameters()))


def _fresh_parameters(network: nn.Module) -> set[Tensor]:
    return {row.get_parameter(name) for row in getattr(network, "model", ()) for name in fresh_in(row)}


def _memory(tensor: Tensor) -> int:
    """A tensor shares it with its `.data`, its slices and its entry in a state dict."""
    return tensor.untyped_storage().data_ptr()


def _checksum(tensors: Iterable[Tensor]) -> int:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(tensor.detach().cpu().float().contiguous().numpy().data, checksum)
    return checksum
