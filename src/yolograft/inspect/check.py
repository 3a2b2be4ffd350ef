"""`yolograft check`: what each row costs, and what is wrong with the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from yolograft.errors import YolograftError
from yolograft.export import exports
from yolograft.graft import freshness
from yolograft.graph.value import Graph
from yolograft.graph.writing import describe
from yolograft.inspect import cost
from yolograft.inspect.numerics import numerical_faults
from yolograft.model import YOLO
from yolograft.network import folding, networks, structure
from yolograft.network.networks import Network


def check(model: YOLO, imgsz: int = 640, formats: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the rows, totals and faults of `model` as plain data.

    `formats` are the exports to try: by default ONNX or, without its packages, TorchScript.

    Example:
        assert not check(YOLO("my.yaml"))["faults"]
    """
    if formats is None:
        formats = list(filter(exports.can_export, [exports.usual_format()]))
    for name in set(formats) - set(exports.CHECKED_FORMATS):
        raise YolograftError(f"check cannot try export={name}. It tries {', '.join(exports.CHECKED_FORMATS)} or none.")
    graph, network = model.graph, folding.training_form(model.model)
    costs = cost.measure(network, imgsz)
    rows = [
        {
            "row": index,
            "from": list(row.sources),
            "block": row.block,
            "layer": describe(row),
            "shape": shape and [shape.channels, *[round(imgsz / shape.stride)] * 2],
            **asdict(row_cost),
        }
        for index, (row, shape, row_cost) in enumerate(zip(graph.rows, costs.shapes, costs.rows, strict=True))
    ]
    return {
        "model": str(model.model_name),
        "scale": graph.scale,
        "imgsz": imgsz,
        "rows": rows,
        "strides": networks.level_strides(network),
        **asdict(costs.total),
        "exports": list(formats),
        "faults": [fault._asdict() for fault in faults_in(network, graph, formats)],
    }


def faults_in(network: Network, graph: Graph, formats: Sequence[str] = ()) -> list[structure.Fault]:
    """`network` is in training form, and `formats` are the exports to try."""
    with networks.seeded(0):
        return [
            *structure.dead_rows(graph),
            *structure.starved_parameters(network, graph),
            *numerical_faults(network, graph, freshness.is_untrained(network), formats),
        ]
