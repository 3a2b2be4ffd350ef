"""What yolograft.YOLO adds to Ultralytics' trainers. One mixin serves every task."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from ultralytics.utils import LOGGER
from ultralytics.utils.torch_utils import unwrap_model

from yolograft.engine import freshness, guards, loading, networks, pacing, seams, stamps, structure
from yolograft.engine.data.checking import DataCheckingTrainer
from yolograft.engine.networks import Network
from yolograft.errors import GraphError


class GraftTrainer(DataCheckingTrainer):
    """Goes in front of a task's trainer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        guards.install()  # DDP workers start here
        with seams.in_charge():
            super().__init__(*args, **kwargs)

    def train(self) -> Any:
        with seams.in_charge():
            return super().train()

    def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Network:
        """Build the model to train. Weights that have learned nothing are drawn from this run's seed."""
        network = super().get_model(cfg=deepcopy(cfg), weights=None, verbose=verbose)
        if weights is None or freshness.is_untrained(weights):
            return network
        freshness.mark_untrained(network)
        with freshness.receiving(network, weights), freshness.keeping_own_draws(network, weights):
            report = loading.load_weights(network, weights)
        pacing.note_start(network, weights, report)
        # `full_rate_parameters` is this run's, and reaches DDP workers and last.pt. A later run does not inherit it.
        start = vars(network).pop("graft_start", getattr(weights, "graft_start", None))
        if self.resume and hasattr(weights, "full_rate_parameters"):
            network.full_rate_parameters = weights.full_rate_parameters
        # With other classes or another image size, the kept weights have something to learn too.
        same_task = start and start["imgsz"] == self.args.imgsz and weights.names == self.data["names"]
        if same_task and self.args.optimizer == "auto" and not self.resume:
            network.full_rate_parameters = start["new_parameters"]
        return network

    def build_optimizer(self, model: Network, *args: Any, **kwargs: Any) -> Any:
        optimizer = super().build_optimizer(model, *args, **kwargs)
        network = unwrap_model(model)
        share = self.epochs / pacing.FULL_RATE_EPOCHS
        if share < 1 and hasattr(network, "full_rate_parameters"):
            pacing.slow_down_kept_weights(optimizer, network, share)
            LOGGER.info(
                f"In a run this short, the graft's kept weights learn at {share:g} of that rate. "
                "Name an optimizer, like optimizer=AdamW, for one rate throughout."
            )
        return optimizer


def check_before_training(network: Network) -> None:
    """Refuse a graph with a dead row, and warn of parameters that cannot learn."""
    stamps.require_unaltered(network)
    graph = networks.graph_of(network)
    if dead := structure.dead_rows(graph):
        raise GraphError("\n".join(fault.message for fault in dead))
    for fault in structure.starved_parameters(network, graph):
        LOGGER.warning(fault.message)
