"""Ultralytics' networks (DetectionModel and its siblings), made from graphs and read back as graphs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from ultralytics.nn import tasks

from yolograft.errors import GraphError
from yolograft.graph.reading import graph_from_dict
from yolograft.graph.value import Graph
from yolograft.graph.writing import graph_to_dict
from yolograft.network import catalogue, class_width, graphs, head_kinds, origins, stamps
from yolograft.network.builder import Builder, parse_graph
from yolograft.network.layers import make_layer
from yolograft.network.tensors import shapes_of

if TYPE_CHECKING:

    class Rows(nn.Sequential):
        def __getitem__(self, index: int | slice) -> Any: ...  # each kind of row has attributes of its own

    class Network(nn.Module):
        """What we use of Ultralytics' BaseModel. Those from `folded` on are ours, and a network may lack them."""

        model: Rows
        yaml: dict[str, Any]
        save: list[int]  # the rows whose outputs are read later
        stride: Tensor
        names: dict[int, str]
        task: str
        end2end: bool
        args: Any  # a dict, or in training a namespace
        criterion: Any
        init_criterion: Callable[[], Any]
        pt_path: str
        predict: Callable[..., Any]
        info: Callable[..., Any]
        folded: bool
        training_tensors: dict[str, Tensor]  # of a folded network, from before
        graft_start: dict[str, Any]
        closed_gates: list[str]
        knows_classes: bool
        full_rate_parameters: list[str]

else:
    Network = tasks.BaseModel

MIN_STRIDE = 32  # a backbone goes that deep even where no head reads it
AS_BUILT: WeakKeyDictionary[nn.Module, object] = WeakKeyDictionary()  # the shapes that a network's graph gave it
_SOUND_GRAPHS: deque[str] = deque(maxlen=32)  # opening, grafting and saving all build the same graph again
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
    if graphs.our_graph(values) is None and str(values) not in _SOUND_GRAPHS:
        with seeded(0):
            Builder(graph).build()  # Ultralytics builds this one, but its errors would not name the row
        _SOUND_GRAPHS.append(str(values))
    head = catalogue.lookup(graph.rows[-1].block).module
    kind = next(network for base, network in _NETWORK_FOR_HEAD if issubclass(head, base))
    if kind is tasks.PoseModel and "kpt_shape" not in graph.settings:
        raise GraphError(f"{graph.name} has a pose head but no keypoints. Add a line like 'kpt_shape: [17, 3]'.")
    network = kind(values, ch=graph.channels, verbose=verbose)
    network.task = head_kinds.task_of(head) or tasks.guess_model_task(values) or "detect"
    stamps.stamp(network.model)
    AS_BUILT[network.model] = shapes_of(network.state_dict())
    return network


def parse_and_stamp(graph: Graph, verbose: bool) -> tuple[nn.Sequential, list[int]]:
    layers, needed = parse_graph(graph, verbose)
    vars(layers)["is_ours"] = True
    stamps.stamp(layers)
    return layers, needed


def is_ours(network: Any) -> bool:
    """Whether our builder made `network`. It is then stored in our format, and folded by us."""
    return hasattr(getattr(network, "model", None), "is_ours")


def student_of(network: Network) -> Network:
    """Distillation wraps the network that is trained."""
    return getattr(network, "student_model", network)


def input_channels(network: Network) -> int:
    return int(network.yaml.get("channels", 3))


def input_stride(network: Network) -> int:
    """Return the number that an image's sides have to be multiples of."""
    return max(int(network.stride.max()), MIN_STRIDE)


def level_strides(network: Network) -> list[float]:
    """Return the strides that `network` detects at. A classifier and the like have none."""
    return sorted(network.stride.tolist()) if isinstance(network.model[-1], tasks.Detect) else []


def graph_of(network: Network) -> Graph:
    """Return the graph of `network`, and refuse if its names no longer mean the blocks that it was built from."""
    written = graph_from_dict(network.yaml)
    if (bundled := origins.noted(network.model)) is not None:
        origins.require_same_blocks(written, bundled)
    return graphs.canonical(written)


def exact_graph(network: Network) -> Graph:
    """Return the graph that builds `network` as it is, also after Ultralytics has refitted its head."""
    graph, head = graph_of(network), network.model[-1]
    if (width := class_width.width_of(head)) is None:
        return graph
    maps = [torch.zeros(1, channels, 1, 1) for channels in class_width.inputs_of(head)]
    with seeded(0):
        natural = class_width.width_of(make_layer(graph.rows[-1], maps, graph))
    return graph if width == natural else graph.with_settings(class_width=width)


def with_tensors(graph: Graph, tensors: Mapping[str, Tensor]) -> Network:
    """Build `graph` from a fixed seed, with a class branch as wide as the one in `tensors`. They are not loaded."""
    stored = class_width.class_layer(tensors, len(graph.rows))
    with seeded(0):
        network = build_network(graph)
        if stored is None or class_width.width_of(network.model[-1]) in (None, stored.shape[1]):
            return network
        return build_network(graph.with_settings(class_width=stored.shape[1]))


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
