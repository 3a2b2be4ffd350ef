"""Shapes, parameters and FLOPs for each row, in training and folded."""

from __future__ import annotations

from dataclasses import dataclass

from yolograft.engine.building import folding, networks
from yolograft.engine.building.builder import count_parameters, shape_of
from yolograft.engine.building.networks import Network
from yolograft.engine.probing.flops import count_rows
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
    """Count on one square image."""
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
    counts, outputs = count_rows(network, imgsz, imgsz)
    return counts, [*(shape_of(output, imgsz) for output in outputs[:-1]), None]
