"""`yolograft check`: what each row costs, and what is wrong with the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from yolograft.engine import exports, folding, freshness, networks, structure
from yolograft.engine.model import YOLO
from yolograft.errors import YolograftError
from yolograft.graph.writing import describe
from yolograft.inspect import cost
from yolograft.inspect.numerics import numerical_faults


def check(model: YOLO, imgsz: int = 640, formats: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the rows, totals and faults of `model` as plain data.

    `formats` are the exports to try: by default ONNX or, without its packages, TorchScript.

    Example:
        assert not check(YOLO("my.yaml"))["faults"]
    """
    if formats is None:
        formats = ["torchscript" if exports.missing_packages("onnx") else "onnx"]
    for name in set(formats) - set(exports.CHECKED_FORMATS):
        raise YolograftError(f"check cannot try export={name}. It tries {', '.join(exports.CHECKED_FORMATS)} or none.")
    graph, network = model.graph, folding.training_form(model.model)
    costs = cost.measure(network, imgsz)
    with networks.seeded(0):
        faults = [
            *structure.dead_rows(graph),
            *structure.starved_parameters(network, graph),
            *numerical_faults(network, graph, freshness.is_untrained(network), formats),
        ]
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
        **asdict(costs.total),
        "exports": list(formats),
        "faults": [fault._asdict() for fault in faults],
    }
