"""`.load()`: weights from a checkpoint or a state dict into a network, whose graph may differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor
from ultralytics.utils import LOGGER

from yolograft.checkpoints import backbones, state_dicts
from yolograft.checkpoints.opening import LooseTensors, Weights
from yolograft.errors import CheckpointError
from yolograft.graft import freshness, heads
from yolograft.graft.carry import load_tensors
from yolograft.graft.report import Report, RowStart
from yolograft.graft.transfer import Transfer
from yolograft.graph.reading import DEFAULT_LOSSES
from yolograft.graph.value import Graph
from yolograft.network import catalogue, class_width, folding, head_kinds, networks, samples
from yolograft.network.networks import Network
from yolograft.network.tensors import shapes_of

SET_BY_THE_DATA = {"nc": 0, "class_width": 0, "channels": 0, "kpt_shape": 0}


def load_weights(network: Network, weights: Weights, verbose: bool = True, redraw: bool = False) -> Report | None:
    """Load `weights` into `network`. Return a report, unless both have one graph and so there is nothing to match.

    With `redraw`, what is still random in `weights` is not taken, and `network` keeps what it drew.
    """
    if folding.is_folded(network):
        raise CheckpointError("This model is folded. Load the weights first, and fold it afterwards.")
    if not isinstance(weights, LooseTensors) and not hasattr(weights, "yaml"):
        weights = LooseTensors(weights.state_dict())
    graph = networks.graph_of(network)
    weights = state_dicts.recognised(weights, graph)
    if _is_backbone(network, weights):
        report = _load_backbone(network, weights)
    elif isinstance(weights, LooseTensors):
        if state_dicts.is_for_inference(weights.tensors):
            raise CheckpointError(folding.SAVED_FOLDED)
        with freshness.recording(network, weights):
            report = _load_by_keys(network, state_dicts.with_counters(network, weights.tensors))
    else:
        source = folding.training_form(weights)
        if _structure(networks.graph_of(source)) == _structure(graph):
            heads.refit(network, graph, class_width.inputs_of(network.model[-1]), source)
            with freshness.recording(network, source):
                load_tensors(
                    network, freshness.learned_tensors(source) if redraw else source.state_dict(), source, verbose
                )
            return None
        report = _load_by_graph(network, source)
    if verbose:
        LOGGER.info(str(report))
    return report


def class_count(weights: Weights, graph: Graph) -> int | None:
    """Return how many classes `weights` tell apart, if they have the head of `graph`."""
    if isinstance(weights, LooseTensors):
        kernel = class_width.class_layer(weights.tensors, len(graph.rows))
        return None if kernel is None else len(kernel)
    own = networks.graph_of(weights) if hasattr(weights, "yaml") else None
    return own.settings["nc"] if own and _head_kind(own) is _head_kind(graph) else None


def _head_kind(graph: Graph) -> type:
    module = catalogue.lookup(graph.rows[-1].block).module
    return head_kinds.stock_kind(module) or module


def _structure(graph: Graph) -> Graph:
    return replace(
        graph.with_settings(**SET_BY_THE_DATA, **dict.fromkeys(DEFAULT_LOSSES)), scales={graph.scale: graph.scaling}
    )


def _load_by_graph(network: Network, source: Network) -> Report:
    like, training = next(network.parameters()), network.training
    device, precision = like.device, like.dtype
    network.cpu().float().eval()
    report = Transfer(freshness.copy_of(source), network, samples.photographs()).run("two photographs")
    network.to(device, precision).train(training)
    return report


def _is_backbone(network: Network, weights: Weights) -> bool:
    return isinstance(weights, LooseTensors) and backbones.are_for_backbone(network, weights.tensors)


def _load_backbone(network: Network, weights: Weights) -> Report:
    assert isinstance(weights, LooseTensors)
    with freshness.recording(network, weights):
        loaded = backbones.load(network, weights.tensors)
    rows = []
    for index, row in enumerate(networks.graph_of(network).rows):
        if freshness.fresh_in(network.model[index]):
            rows.append(RowStart(index, row.block, None, "fresh", untouched=True))
        else:
            rows.append(RowStart(index, row.block, index, "exact", "loaded" if index in loaded else ""))
    numbers = f"row{'s' * (len(loaded) > 1)} {', '.join(map(str, loaded))}"
    return Report(rows, notes=[f"These are a backbone's weights. They were loaded into {numbers}."])


def _load_by_keys(network: Network, tensors: Mapping[str, Tensor]) -> Report:
    """Without a graph, only the keys say where a tensor belongs. A row is taken whole or not at all."""
    rows, unused = [], {}
    graph = networks.graph_of(network)
    for index, layer in enumerate(network.model):
        prefix = f"model.{index}."
        state = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
        fits = shapes_of(state) == shapes_of(layer.state_dict())
        if state and not fits:
            unused[index] = f"{len(state)} tensors"
        rows.append(
            (state, RowStart(index, graph.rows[index].block, index, "exact" if fits else "fresh", untouched=not fits))
        )
    numbers = {key.split(".")[1] for key in tensors}
    if not rows[-1][0] or str(len(rows)) in numbers or len(unused) > len(numbers) / 2:
        raise CheckpointError(
            f"This state dict was not made for {graph.name} at this scale. Load it into its own graph, and pass that "
            "model to .load(): rows are then matched by the graphs."
        )
    for state, row in rows:
        if not row.untouched:
            network.model[row.row].load_state_dict(state)
    head_state, head = rows[-1]
    if head.untouched:  # other classes or levels
        layer, given = network.model[-1], class_width.inputs_in(head_state)
        found = [_take(given, width) for width in class_width.inputs_of(layer)]
        if set(found) != {None} or not class_width.is_registered(layer):  # a user's keys may not tell the widths
            head_state = heads.by_level(head_state, found)
        wanted = shapes_of(layer.state_dict())
        fitting = {key: value for key, value in head_state.items() if wanted.get(key) == tuple(value.shape)}
        layer.load_state_dict(fitting, strict=False)
        heads.silence_new_levels(layer, fitting)
        head.note, head.untouched = "keeps the parts that fit", False
        del unused[head.row]
    return Report([row for _, row in rows], unused)


def _take(levels: dict[int, int], width: int) -> int | None:
    """Remove the first of `levels` that has this width, and return it. A state dict holds no strides."""
    level = next((level for level, each in levels.items() if each == width), -1)
    return level if levels.pop(level, None) else None


_COCO, _CITYSCAPES = 80, 19  # the classes that published graphs are written with


def started_from(network: Network, weights: Weights) -> tuple[Network, Report | None]:
    """Return `network`, or one like it, holding `weights`."""
    graph = networks.graph_of(network)
    given, weights = weights, state_dicts.recognised(weights, graph)
    made = None if weights is given or isinstance(weights, LooseTensors) else weights
    if made is not None and folding.is_folded(made) and networks.graph_of(made).rows == graph.rows:
        return made, None
    loose = weights.tensors if isinstance(weights, LooseTensors) else {}
    if freshness.is_untrained(network):
        classes = class_count(weights, graph)
        placeholder = _CITYSCAPES if network.task == "semantic" else _COCO
        if graph.settings["nc"] == placeholder and classes not in (None, placeholder):
            LOGGER.info(f"{graph.name} takes the {classes} classes of these weights, in place of its {placeholder}.")
            graph = graph.with_settings(nc=classes)
        # Built from a fixed seed, because a row that starts from an old one keeps some of what it drew.
        network = networks.with_tensors(graph, loose)
        freshness.mark_untrained(network)
        if classes == graph.settings["nc"]:
            network.names = dict(getattr(weights, "names", None) or network.names)
    if isinstance(weights, LooseTensors) and not _is_backbone(network, weights):
        folded = state_dicts.from_folded_tensors(graph, weights)
        if folded is not None:
            return folded, None
    network = folding.training_form(network)
    with networks.seeded(0):  # a head may get new branches
        report = load_weights(network, weights)
    freshness.note_start(network, weights, report.pairs if report else {row: row for row in range(len(graph.rows))})
    return network, report
