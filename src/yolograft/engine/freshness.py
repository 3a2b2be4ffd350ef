"""Which rows still hold the weights that they were drawn with, so that `train(seed=...)` can draw them again."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from torch import nn

from yolograft.engine.networks import Network

# Kept beside the network and not on it: a row in a saved file is never fresh.
_MARKS: WeakKeyDictionary[nn.Module, dict[int, list[float]]] = WeakKeyDictionary()


def mark_fresh(network: Network, rows: Iterable[int]) -> None:
    _MARKS[network] = {index: _fingerprint(network.model[index]) for index in rows}


def fresh_rows(network: Network) -> list[int]:
    """Return the marked rows whose parameters nobody has changed since."""
    marks = _MARKS.get(network, {})
    return [index for index, mark in marks.items() if _fingerprint(network.model[index]) == mark]


def is_untrained(network: Network) -> bool:
    return len(fresh_rows(network)) == len(network.model)


def _fingerprint(layer: nn.Module) -> list[float]:
    return [float(parameter.detach().cpu().double().numpy().sum()) for parameter in layer.parameters()]
