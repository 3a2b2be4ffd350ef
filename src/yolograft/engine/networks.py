"""Ultralytics' networks (DetectionModel and its siblings), made from graphs and read back as graphs."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn import tasks

from yolograft.engine import graphs
from yolograft.engine.builder import Builder, parse_graph
from yolograft.errors import CheckpointError
from yolograft.graph.reading import graph_from_dict
from yolograft.graph.value import Graph
from yolograft.graph.writing import graph_to_dict
from yolograft.weights.carry import shapes_of

Network = Any  # a tasks.BaseModel

_INHERITED = ("names", "args", "nc", "kpt_names", "pt_path", "transforms")
# In order: a head's class may derive from one further down.
_NETWORK_FOR_HEAD = (
    (tasks.YOLOESegment, tasks.YOLOESegModel),
    (tasks.YOLOEDetect, tasks.YOLOEModel),
    (tasks.WorldDetect, tasks.WorldModel),
    (tasks.RTDETRDecoder, tasks.RTDETRDetectionModel),
    (tasks.Segment, tasks.SegmentationModel),
    (tasks.Pose, tasks.PoseModel),
    (tasks.OBB, tasks.OBBModel),
    (tasks.Classify, tasks.ClassificationModel),
    (tasks.SemanticSegment, tasks.SemanticSegmentationModel),
    (tasks.Depth, tasks.DepthModel),
    (object, tasks.DetectionModel),
)


def build_network(graph: Graph, verbose: bool = False) -> Network:
    values = graph_to_dict(graph)
    if graphs.our_graph(values) is None:
        with seeded(0):
            Builder(graph).build()  # Ultralytics builds this one, but its errors would not name the row
    head = getattr(tasks, graph.rows[-1].block, object)
    kind = next(network for base, network in _NETWORK_FOR_HEAD if issubclass(head, base))
    network = kind(values, ch=graph.channels, verbose=verbose)
    network.task = tasks.guess_model_task(values)
    return network


def parse_and_stamp(graph: Graph, verbose: bool) -> tuple[nn.Sequential, list[int]]:
    layers, needed = parse_graph(graph, verbose)
    stamp(layers)
    return layers, needed


def is_ours(network: Any) -> bool:
    """Whether our builder made `network`. It is then stored in our format, and folded by us."""
    return hasattr(getattr(network, "model", None), "stamps")


def graph_of(network: Network) -> Graph:
    return graphs.canonical(graph_from_dict(network.yaml))


def stamp(layers: nn.Sequential) -> None:
    """Note how the rows are made, so that modules assigned to them later are noticed."""
    vars(layers)["stamps"] = _stamps(layers)


def altered_rows(network: Network) -> list[int]:
    now, then = _stamps(network.model), network.model.stamps
    return [index for index in range(max(len(now), len(then))) if now[index : index + 1] != then[index : index + 1]]


def require_unaltered(network: Network) -> None:
    if rows := altered_rows(network) if is_ours(network) else []:
        raise CheckpointError(
            f"Row {rows[0]} was changed in memory, so the graph no longer describes this model and the change would be "
            f"lost. Use model.replace({rows[0]}, ...), with @yolograft.block on a module of your own."
        )


def with_tensors(graph: Graph, tensors: Mapping[str, Tensor]) -> Network:
    """Build `graph` with a class branch as wide as the one in `tensors`. They are not loaded.

    Ultralytics sizes that branch by the number of classes, but keeps the old width when it fine-tunes to fewer.
    """
    with seeded(0):
        network = build_network(graph)
    head = network.model[-1]
    prefix = f"model.{len(network.model) - 1}."
    stored = next(
        (tensors[key] for name in ("", "one2one_") if (key := f"{prefix}{name}cv3.0.2.weight") in tensors), None
    )
    if stored is not None and isinstance(head, tasks.Detect) and stored.shape[1] != head.cv3[0][-1].in_channels:
        with seeded(0):
            wider = Builder(graph.with_settings(nc=stored.shape[1])).build()[-1].layer
        for name in ("cv3", "one2one_cv3"):
            for level, branch in enumerate(getattr(wider, name, ())):
                branch[-1] = nn.Conv2d(stored.shape[1], head.nc, 1)
                getattr(head, name)[level] = branch
        tasks.initialize_weights(head)
    return network


def set_attributes(network: Network, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        setattr(network, name, value)


def inherit_attributes(network: Network, old: Network) -> None:
    """Give `network` the class names and other facts about its data that `old` has."""
    set_attributes(network, {name: getattr(old, name) for name in _INHERITED if hasattr(old, name)})


def copy_of(network: Network) -> Network:
    """Return a float32 copy on the CPU, in eval mode, with a head that returns every anchor."""
    copy = deepcopy(network).cpu().float().eval()
    if getattr(copy, "end2end", False) and copy.model[-1].cv2 is not None:
        copy.end2end = False
    return copy


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from `seed` inside the block, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _stamps(layers: nn.Sequential) -> list[int]:
    def layout(layer: nn.Module) -> str:
        return str(([type(part).__name__ for part in layer.modules()], shapes_of(layer.state_dict())))

    # Ultralytics itself refits the head to a data set, so only its kind is noted.
    return [zlib.crc32(text.encode()) for text in [*map(layout, list(layers)[:-1]), type(layers[-1]).__name__]]
