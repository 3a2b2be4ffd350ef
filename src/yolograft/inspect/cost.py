"""Shapes, parameters and FLOPs for each row, in training and folded."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from yolograft.engine import folding, networks, samples
from yolograft.engine.builder import count_parameters, shape_of
from yolograft.engine.networks import Network
from yolograft.errors import YolograftError
from yolograft.graph.value import Shape


@dataclass(frozen=True)
class Cost:
    parameters: int
    flops: int
    folded_parameters: int
    folded_flops: int


@dataclass(frozen=True)
class Costs:
    rows: list[Cost]
    shapes: list[Shape | None]
    total: Cost


def measure(network: Network, imgsz: int) -> Costs:
    """Count on one square image. FLOPs are torch's: two for each multiply-add of a convolution or matrix product."""
    stride = max(int(network.stride.max()), 1)
    if type(imgsz) is not int or not 32 <= imgsz <= 4096 or imgsz % stride:
        raise YolograftError(
            f"imgsz must be a multiple of the model's stride, {stride}, from 32 to 4096, and not {imgsz}."
        )
    training = networks.copy_of(network)
    folded = folding.fold(networks.copy_of(network))
    (flops, shapes), (folded_flops, _) = _count(training, imgsz), _count(folded, imgsz)
    columns = [[*map(count_parameters, training.model)], flops, [*map(count_parameters, folded.model)], folded_flops]
    return Costs([Cost(*row) for row in zip(*columns, strict=True)], shapes, Cost(*map(sum, columns)))


def _count(network: Network, imgsz: int) -> tuple[list[int], list[Shape | None]]:
    totals = [0]
    image = torch.zeros(1, network.yaml.get("channels", 3), imgsz, imgsz)
    network.requires_grad_(False)
    # The counter cannot see into the CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter, ExitStack() as hooks:
        for layer in network.model:
            hooks.enter_context(layer.register_forward_hook(lambda *_: totals.append(counter.get_total_flops())))
        shapes = [shape_of(output, imgsz) for output in samples.row_outputs(network, image)]
    return [after - before for before, after in pairwise(totals)], [*shapes[:-1], None]
