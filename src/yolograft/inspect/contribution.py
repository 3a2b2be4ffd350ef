"""How much a new block or level does, once it has been trained."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from copy import deepcopy

import torch
from torch import Tensor

from yolograft.network import networks, samples
from yolograft.network.builder import inputs_of
from yolograft.network.layers import probe
from yolograft.network.networks import Network
from yolograft.network.tensors import relative_change

_BACKGROUND = 0.01  # a fine level has so many cells that scores below this would add up to much


@torch.no_grad()
def contributions(
    network: Network, rows: Mapping[int, bool], gates: Collection[str], images: Tensor
) -> dict[int, float | None]:
    """Return the share of each row's output that would go if its new part did nothing.

    `rows` says for each whether it was inserted, and `gates` names the parameters that started out closed. A row that
    took the place of another, and had no gates, is the only path for its input, and so has no share.
    """
    if not rows:
        return {}
    network = networks.copy_of(network)
    graph, outputs = networks.graph_of(network), samples.row_outputs(network, images)
    shares = {}
    for index, is_inserted in rows.items():
        x, prefix = inputs_of(graph.rows[index], outputs, images), f"model.{index}."
        without = x if is_inserted else None
        if own := [name.removeprefix(prefix) for name in gates if name.startswith(prefix)]:
            closed = deepcopy(network.model[index])
            for name in own:
                closed.get_parameter(name).zero_()
            without = probe(closed, x)
        shares[index] = relative_change(outputs[index], without)
    return shares


@torch.no_grad()
def level_shares(network: Network, rows: Collection[int], images: Tensor) -> dict[int, float | None]:
    """Return the share of the head's confidence that comes from the level which reads each of `rows`."""
    if not rows:
        return {}
    network = networks.copy_of(network)
    predictions = network(images)[-1]
    predictions = predictions.get("one2many", predictions)
    scores = predictions["scores"].amax(1).sigmoid()
    levels = scores.where(scores > _BACKGROUND, 0).split([each[0, 0].numel() for each in predictions["feats"]], 1)
    sums = dict(zip(networks.graph_of(network).rows[-1].sources, (each.sum().item() for each in levels), strict=True))
    return {row: sums[row] / total if (total := sum(sums.values())) else None for row in rows}
