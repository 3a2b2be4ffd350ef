"""Building a network again from its graph, as training and grafting do, and refusing where that would change it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor
from ultralytics.nn.modules import WorldDetect, YOLOEDetect

from yolograft.errors import CheckpointError
from yolograft.graph.value import Graph, Row
from yolograft.network import arguments, catalogue, networks, stamps
from yolograft.network.networks import Network
from yolograft.network.tensors import shapes_of


def blank(graph: Graph, tensors: Mapping[str, Tensor]) -> Network:
    """Build `graph` to take `tensors`, which are not loaded yet. No pretrained weights are downloaded."""
    return networks.with_tensors(replace(graph, rows=tuple(map(_without_download, graph.rows))), tensors)


def require_rebuildable(network: Network, tensors: Mapping[str, Tensor]) -> None:
    """Refuse `tensors`, which are those of `network` in training form, if its graph builds other layers."""
    if networks.AS_BUILT.get(network.model) == shapes_of(tensors):
        return
    # Biases are left out, as Ultralytics has added and dropped some between releases.
    found = _kernels(tensors)
    if vars(network.model).get("_rebuilds") == (checksum := stamps.checksum(found)):
        return
    graph = networks.graph_of(network)
    built, head = _kernels(blank(graph, tensors).state_dict()), len(graph.rows) - 1
    takes_text = isinstance(network.model[-1], WorldDetect | YOLOEDetect)  # its prompts reshape such a head
    for key in {**built, **found}:
        row, has, wants = int(key.split(".")[1]), found.get(key), built.get(key)
        if has == wants or (row == head and (takes_text or _is_refitted(has, wants, graph.settings["nc"]))):
            continue
        stamps.require_unaltered(network)
        raise CheckpointError(
            f"{graph.locate(row)} was pruned or resized: {key} is {has or 'missing'}, and the graph builds "
            f"{wants or 'no such tensor'}. Training, grafting and load() build the model from its graph, which would "
            "undo that. Start from the model as it was before. This one can still predict, validate and export."
        )
    vars(network.model)["_rebuilds"] = checksum


def _kernels(tensors: Mapping[str, Tensor]) -> dict[str, list[int]]:
    return {key: list(each.shape) for key, each in tensors.items() if key.startswith("model.") and each.ndim > 1}


def _is_refitted(has: list[int] | None, wants: list[int] | None, classes: int) -> bool:
    """A head may have another number of classes, or lack a branch that only training uses."""
    return has is None or (wants is not None and wants[0] == classes and has[1:] == wants[1:])


def _without_download(row: Row) -> Row:
    if row.block != "TorchVision":
        return row
    entry = catalogue.lookup(row.block)
    return replace(row, args=arguments.in_order(entry, {**arguments.bind(entry, row.args), "weights": None}))
