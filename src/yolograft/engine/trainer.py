"""What yolograft.YOLO adds to Ultralytics' trainers. One mixin serves every task."""

from __future__ import annotations

from copy import deepcopy
from functools import cache
from typing import Any

from ultralytics.utils import LOGGER

from yolograft.engine import freshness, networks, seams, stamps, structure
from yolograft.engine.networks import Network
from yolograft.errors import GraphError


class GraftTrainer:
    """Goes in front of a task's trainer."""

    def train(self) -> Any:
        with seams.in_charge():  # DDP workers start here
            return super().train()  # type: ignore[misc]

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Network:
        """Build the model to train. Weights that have learned nothing are drawn from this run's seed."""
        network = super().get_model(cfg=deepcopy(cfg), weights=None, verbose=verbose)  # type: ignore[misc]
        if weights is not None:
            freshness.load_keeping_own_draws(network, weights)
        return network


@cache
def with_grafting(trainer: type) -> type:
    return trainer if issubclass(trainer, GraftTrainer) else type(trainer.__name__, (GraftTrainer, trainer), {})


def check_before_training(network: Network) -> None:
    """Refuse a graph with a dead row, and warn of parameters that cannot learn."""
    stamps.require_unaltered(network)
    graph = networks.graph_of(network)
    if dead := structure.dead_rows(graph):
        raise GraphError("\n".join(fault.message for fault in dead))
    for fault in structure.starved_parameters(network, graph):
        LOGGER.warning(fault.message)
