"""What `YOLO.load` decides before weights are loaded: the classes, and whether they are in training form."""

from __future__ import annotations

from torch import nn
from ultralytics.utils import LOGGER

from yolograft.engine.building import folding, networks
from yolograft.engine.building.networks import Network
from yolograft.engine.grafts import freshness, loading, pacing
from yolograft.engine.storage import state_dicts
from yolograft.engine.storage.checkpoints import LooseTensors
from yolograft.weights.report import Report

_COCO, _CITYSCAPES = 80, 19  # the classes that published graphs are written with


def started_from(network: Network, weights: nn.Module) -> tuple[Network, Report | None]:
    """Return `network`, or one like it, holding `weights`."""
    graph = networks.graph_of(network)
    given, weights = weights, state_dicts.recognised(weights, graph)
    if weights is not given and folding.is_folded(weights) and networks.graph_of(weights).rows == graph.rows:
        return weights, None
    loose = weights.tensors if isinstance(weights, LooseTensors) else {}
    if freshness.is_untrained(network):
        classes = loading.class_count(weights, graph)
        placeholder = _CITYSCAPES if network.task == "semantic" else _COCO
        if graph.settings["nc"] == placeholder and classes not in (None, placeholder):
            LOGGER.info(f"{graph.name} takes the {classes} classes of these weights, in place of its {placeholder}.")
            graph = graph.with_settings(nc=classes)
        # Built from a fixed seed, because a row that starts from an old one keeps some of what it drew.
        network = networks.with_tensors(graph, loose)
        freshness.mark_untrained(network)
        if classes == graph.settings["nc"]:
            network.names = dict(getattr(weights, "names", network.names))
    if isinstance(weights, LooseTensors) and (folded := state_dicts.from_folded_tensors(graph, weights)):
        return folded, None
    network = folding.training_form(network)
    with freshness.receiving(network, weights):
        report = loading.load_weights(network, weights)
    pacing.note_start(network, weights, report)
    return network, report
