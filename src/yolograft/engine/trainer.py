"""What yolograft.YOLO adds to Ultralytics' trainers. One mixin serves every task."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from ultralytics.utils import LOGGER

from yolograft.engine import guards, seams
from yolograft.engine.building import networks, stamps
from yolograft.engine.building.networks import Network
from yolograft.engine.data.checking import DataCheckingTrainer
from yolograft.engine.fast.training import FastTrainer
from yolograft.engine.grafts import freshness, loading
from yolograft.engine.grafts.pacing import PacingTrainer
from yolograft.engine.mixins import mixed
from yolograft.engine.probing import structure
from yolograft.engine.process import fonts, offline
from yolograft.engine.runs.checkpointing import CheckpointingTrainer
from yolograft.engine.runs.divergence import DivergenceTrainer
from yolograft.engine.runs.optimising import OptimisingTrainer
from yolograft.engine.runs.resuming import ResumingTrainer
from yolograft.errors import GraphError


class GraftTrainer(DataCheckingTrainer, DivergenceTrainer, ResumingTrainer, PacingTrainer, OptimisingTrainer):
    """Goes in front of a task's trainer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        guards.install()  # DDP workers start here
        with seams.in_charge():
            super().__init__(*args, **kwargs)

    def train(self) -> Any:
        with seams.in_charge(), offline.imports_offline(), fonts.charts_showing(self.data["names"].values()):
            return super().train()

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Network:
        """Build the model to train. Weights that have learned nothing are drawn from this run's seed."""
        network = super().get_model(cfg=deepcopy(cfg), weights=None, verbose=verbose)
        if weights is None or freshness.is_untrained(weights):
            return network
        freshness.mark_untrained(network)
        with freshness.receiving(network, weights), freshness.keeping_own_draws(network, weights):
            report = loading.load_weights(network, weights)
        self.choose_pace(network, weights, report)
        return network


def trainer_for(stock: type, asked_rates: dict[str, float]) -> type:
    """Return `stock` with all that we add. What is set on the class reaches DDP workers."""
    # Ours goes right in front of the base class, so that a user's own save_model is kept and its super() is safe.
    ours = mixed(GraftTrainer, mixed(FastTrainer, stock))
    behind = () if issubclass(stock, CheckpointingTrainer) else (CheckpointingTrainer,)
    return type(stock.__name__, (ours, *behind), {"asked_rates": asked_rates})


def check_before_training(network: Network) -> None:
    """Refuse a graph with a dead row, and warn of parameters that cannot learn."""
    stamps.require_unaltered(network)
    graph = networks.graph_of(network)
    if dead := structure.dead_rows(graph):
        raise GraphError("\n".join(fault.message for fault in dead))
    for fault in structure.starved_parameters(network, graph):
        LOGGER.warning(fault.message)
