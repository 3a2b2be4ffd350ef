"""Finding the row that makes an export fail. The exporters name an operator, and not where it is."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from io import BytesIO
from typing import Any

import torch
from torch import Tensor, nn

from yolograft.engine.building import catalogue
from yolograft.engine.building.builder import inputs_of
from yolograft.engine.building.networks import Network
from yolograft.engine.probing import samples
from yolograft.engine.process.log import quiet
from yolograft.graph.value import Graph

_EXPORTERS: dict[str, Callable[[nn.Module, tuple[Any]], object]] = {
    "torchscript": lambda layer, args: torch.jit.save(torch.jit.trace(layer, args), BytesIO()),
    "onnx": lambda layer, args: torch.onnx.export(layer, args, BytesIO(), dynamo=False),  # type: ignore[arg-type]
    "openvino": lambda layer, args: import_module("openvino").convert_model(layer, example_input=args),
}


def unexportable_row(network: Network, graph: Graph, export_format: str, image: Tensor) -> int | None:
    """Return the first row with a registered block that cannot be exported even alone."""
    outputs = samples.row_outputs(network, image)
    for index, row in enumerate(graph.rows[:-1]):
        if row.unit or catalogue.lookup(row.block, graph.attention).spec:
            try:
                with quiet():
                    _EXPORTERS[export_format](network.model[index], (inputs_of(row, outputs, image),))
            except Exception:
                return index
    return None
