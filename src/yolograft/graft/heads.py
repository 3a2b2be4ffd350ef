"""Carrying a head's weights level by level, whatever the order or number of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product, takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import (
    Detect,
    RTDETRDecoder,
    Segment,
    Segment26,
    WorldDetect,
    YOLOEDetect,
    YOLOESegment,
    YOLOESegment26,
)
from ultralytics.utils.torch_utils import initialize_weights

from yolograft.errors import GraphError
from yolograft.graft import freshness
from yolograft.graph.value import Graph, Shape
from yolograft.graph.writing import graph_to_dict
from yolograft.network import catalogue, class_width, head_parts, networks, stamps
from yolograft.network.builder import PROBE_SIZE
from yolograft.network.layers import make_row, probe
from yolograft.network.networks import Network
from yolograft.network.tensors import shapes_of

_READ_BY_POSITION = (Segment, YOLOESegment, RTDETRDecoder)  # mask prototypes and a decoder go by their inputs' order


class Level(NamedTuple):
    """One input of a head."""

    row: int  # in the old graph, or the old row that it stands for
    shape: Shape


class Head(NamedTuple):
    graph: Graph
    levels: list[Level]

    @classmethod
    def of(cls, graph: Graph, rows: Sequence[int], shapes: Sequence[Shape | None]) -> Head:
        """A head without levels, such as a classifier's, gets none."""
        levels = [Level(row, shape) for row, shape in zip(rows, shapes, strict=True) if shape]
        return cls(graph, levels if _ends_in(graph, (Detect, RTDETRDecoder)) and all(shapes) else [])


def origins(new: Head, old: Head) -> list[int | None]:
    """Return the old level that each new one carries on: the one at its stride, or the one that read its row."""

    def likeness(pair: tuple[int, int]) -> int:
        (row, shape), (old_row, was) = new.levels[pair[0]], old.levels[pair[1]]
        same_width = shape.channels == was.channels
        return (2 + 3 * same_width) * (shape.stride == was.stride) + 3 * (row == old_row and same_width)

    found: list[int | None] = [None] * len(new.levels)
    for pair in sorted(product(range(len(new.levels)), range(len(old.levels))), key=likeness, reverse=True):
        if likeness(pair) and found[pair[0]] is None and pair[1] not in found:
            found[pair[0]] = pair[1]
    return found


def in_old_order(new: Head, old: Head) -> Head:
    """Where the order of a head's inputs has a meaning, put the old levels first, as they were."""
    found = origins(new, old)
    kept = sorted((origin, index) for index, origin in enumerate(found) if origin is not None)
    if not (kept and _ends_in(new.graph, _READ_BY_POSITION) and _ends_in(old.graph, _READ_BY_POSITION)):
        return new
    order = [index for _, index in kept] + [index for index, origin in enumerate(found) if origin is None]
    levels, (*rows, head) = [new.levels[index] for index in order], new.graph.rows
    graph = replace(new.graph, rows=(*rows, replace(head, source=tuple(head.sources[index] for index in order))))
    # YOLO26's prototypes add up inputs of doubling stride.
    usable = range(min(len(kept), old.graph.settings.get("mask_levels", len(kept))))
    count = len(list(takewhile(lambda i: levels[i].shape.stride == levels[0].shape.stride * 2**i, usable)))
    is_needed = count < len(levels) and _ends_in(graph, (Segment26, YOLOESegment26))
    return Head(graph.with_settings(mask_levels=count if is_needed else None), levels)


def order_note(graph: Graph) -> str:
    rows = ", ".join(map(str, graph.rows[-1].sources))
    return f"The head reads rows {rows} in that order, because its weights depend on which input comes first."


def with_old_widths(new: Head, old: Head) -> Graph:
    """Return the graph with branches as wide as they were. Ultralytics sizes them all by the first input."""
    widths = [level.shape.channels for level in new.levels]
    pairs = zip(widths, origins(new, old), strict=True)
    if not any(origin is not None and width == old.levels[origin].shape.channels for width, origin in pairs):
        return new.graph
    natural = new.graph.with_settings(head_width=None)
    first = old.graph.settings.get("head_width", old.levels[0].shape.channels)
    if first == widths[0]:
        return natural
    kept = new.graph.with_settings(head_width=first)
    with networks.seeded(0):
        if catalogue.lookup(kept.rows[-1].block).is_own_head and not _runs(kept, new.levels):
            return natural
        shapes = [shapes_of(_make(graph, widths).state_dict()) for graph in (natural, kept)]
    return natural if shapes[0] == shapes[1] else kept


def _runs(graph: Graph, levels: Sequence[Level]) -> bool:
    """head_width builds a head with one input more. A user's may refuse that, or may join its levels."""
    maps = [torch.zeros(1, shape.channels, *[round(PROBE_SIZE / shape.stride)] * 2) for _, shape in levels]
    with suppress(Exception):
        probe(make_row(graph.rows[-1], maps, graph), maps)
        return True
    return False


def refit(network: Network, graph: Graph, widths: list[int], old: Network) -> None:
    """Give `network` the head of `graph`, which reads maps of `widths`, with a class branch as wide as `old` has."""
    head, before = network.model[-1], networks.graph_of(network)
    width = class_width.width_of(head)
    same_kind = graph.class_branch == networks.graph_of(old).class_branch
    if width and same_kind and set(widths) & set(class_width.inputs_of(old.model[-1])):
        width = class_width.width_of(old.model[-1]) or width
    if (graph, width) == (before, class_width.width_of(head)):
        return
    try:
        made = _make(graph.with_settings(class_width=width), widths)
    except GraphError:  # a user's head may size its class branch in its own way
        made = _make(graph, widths)
    sources = graph.rows[-1].sources
    if isinstance(head, Detect):
        network.stride = made.stride = head.stride[[before.rows[-1].sources.index(source) for source in sources]]
        head.stride, head.shape = network.stride, None
        made.bias_init()
    initialize_weights(made)
    made.to(next(head.parameters())).train(head.training)
    unaltered, fresh = not stamps.altered_rows(network), freshness.fresh_in(head)
    for name, part in made.named_children():
        fits = shapes_of(part.state_dict()) == shapes_of(getattr(head, name).state_dict())
        if not fits or sources != before.rows[-1].sources:
            setattr(head, name, part)
            fresh = fresh | set(dict(part.named_parameters(prefix=name)))
    if class_width.is_registered(made):
        head.input_widths = made.input_widths
    freshness.record(head, fresh)
    if graph != before:
        head.f, network.yaml = list(sources), graph_to_dict(graph)
        network.save = sorted({*network.save, *sources})
    if unaltered:
        stamps.stamp(network.model)


def carried(old: Any, new: Any, found: Sequence[int | None]) -> dict[str, Tensor]:
    """Return the tensors that head `new` may take from `old`, under its own keys. `found` is from `origins`."""
    if not (isinstance(old, Detect) and isinstance(new, Detect) and any(map(class_width.is_registered, (old, new)))):
        return by_level(old.state_dict(), found)
    lists = head_parts.level_lists(old) & head_parts.level_lists(new)
    state = by_level(old.state_dict(), found, lists.__contains__)
    if type(old) is type(new):
        return state
    # Between two kinds of head, a key means the same only in a part that is built alike throughout.
    parts = {name: name for name, _ in new.named_children() if name not in lists}
    parts |= {f"{name}.{level}": f"{name}.{origin}" for name in lists for level, origin in enumerate(found)}
    alike = tuple(f"{name}." for name, before in parts.items() if _layout(new, name) == _layout(old, before))
    return {key: tensor for key, tensor in state.items() if key.startswith(alike)}


def _layout(head: nn.Module, part: str) -> dict[str, Any]:
    """Describe the layers in one part of a head, but for the number of classes."""
    layout, class_layers = dict[str, Any](), head_parts.class_layers(head)
    for name, layer in head.named_modules():
        if f"{name}.".startswith(f"{part}.") and (own := dict(layer.named_parameters(recurse=False))):
            shapes = {key: each.shape[name in class_layers :] for key, each in own.items()}
            layout[name.removeprefix(part)] = shapes, getattr(layer, "dilation", None)
    return layout


def by_level(
    state: Mapping[str, Tensor], found: Sequence[int | None], has_levels: Callable[[str], bool] = class_width.has_levels
) -> dict[str, Tensor]:
    """Return a head's tensors under the numbers that their levels have now."""
    moved = {}
    for key, tensor in state.items():
        branch, _, rest = key.partition(".")
        level, _, rest = rest.partition(".")
        if not (found and has_levels(branch) and level.isdigit()):
            moved[key] = tensor
        elif int(level) in found:
            moved[f"{branch}.{found.index(int(level))}.{rest}"] = tensor
    return moved


@torch.no_grad()
def silence_new_levels(head: Any, state: Mapping[str, Tensor]) -> list[int]:
    """Make the levels that `state` has no weights for detect nothing, if it has any for the others. Return them."""
    if not isinstance(head, Detect) or isinstance(head, WorldDetect | YOLOEDetect):  # prompts start far from a match
        return []
    new = [level for level in range(head.nl) if not _has_first_kernel(head, level, state)]
    if len(new) == head.nl:
        return []
    if hasattr(head, "silence"):
        for level in new:
            head.silence(level)
        return new
    if "cv3" not in head_parts.level_lists(head):
        return []
    silenced = set()
    for (name, layer), level in product(head_parts.class_layers(head).items(), new):
        if f"cv3.{level}." in f"{name}." and layer.bias is not None:
            layer.weight.zero_()
            layer.bias.clamp_(max=head_parts.SILENT_LOGIT)
            silenced.add(level)
    return sorted(silenced)


def _has_first_kernel(head: nn.Module, level: int, state: Mapping[str, Tensor]) -> bool:
    """Whether `state` has a kernel for as many channels as the level's first one reads."""
    for name in sorted(head_parts.level_lists(head), key=lambda name: (not class_width.has_levels(name), name)):
        for key, kernel in getattr(head, name)[level].named_parameters(f"{name}.{level}"):
            if kernel.ndim == 4:
                return key in state and state[key].shape[1:] == kernel.shape[1:]
    return False


def _make(graph: Graph, widths: Sequence[int]) -> Any:
    return make_row(graph.rows[-1], [torch.zeros(1, width, 1, 1) for width in widths], graph)


def _ends_in(graph: Graph, kinds: tuple[type, ...]) -> bool:
    return issubclass(catalogue.lookup(graph.rows[-1].block).module, kinds)
