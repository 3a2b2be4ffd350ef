"""Building a graph row by row. Each row is run on a blank image, so widths and strides are measured, not declared."""

from __future__ import annotations

import math
import traceback
from collections import Counter
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import C2fAttn, ImagePoolingAttn, RTDETRDecoder, WorldDetect, YOLOEDetect
from ultralytics.utils import LOGGER

from yolograft.errors import GraphError, RowError, YolograftError
from yolograft.graph.value import IMAGE, Graph, Row, Shape
from yolograft.graph.writing import describe
from yolograft.network import arguments, catalogue, head_contract, limits
from yolograft.network.layers import enclosed, make_row, probe
from yolograft.network.tensors import tensors_in

PROBE_SIZE = 256  # what Ultralytics measures strides with
_LARGE = 100_000_000  # parameters, or values in feature maps, which few real models pass
_HEADS_THAT_NEED_MORE = (WorldDetect, YOLOEDetect, RTDETRDecoder)  # prompts, or a larger image


class Built(NamedTuple):
    row: Row
    layer: nn.Module
    output: Any
    spent: Counter[str]  # of each limit, by all rows up to this one

    @property
    def shape(self) -> Shape | None:
        return shape_of(self.output)


def shape_of(output: Any, image_size: int = PROBE_SIZE) -> Shape | None:
    is_map = isinstance(output, Tensor) and output.ndim == 4
    return Shape(output.shape[1], image_size / output.shape[2]) if is_map else None


def inputs_of(row: Row, outputs: list[Any], image: Tensor) -> Any:
    read = [image if source == IMAGE else outputs[source] for source in row.sources]
    return read if isinstance(row.source, tuple) else read[0]


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


class Builder:
    """Holds the rows built so far. `attempt` tries a next row, and `accept` adds it."""

    def __init__(self, graph: Graph, large: float = _LARGE) -> None:
        self.graph, self.large = graph, large
        self.image = torch.zeros(1, graph.channels, PROBE_SIZE, PROBE_SIZE)
        self.built: list[Built] = []

    def build(self) -> list[Built]:
        for row in self.graph.rows:
            self.accept(self.attempt(row))
        return self.built

    def accept(self, built: Built) -> None:
        self.built.append(built)

    def shape(self, source: int) -> Shape | None:
        return shape_of(self.image) if source == IMAGE else self.built[source].shape

    def attempt(self, row: Row) -> Built:
        try:
            return self._make(row)
        except limits.LargeModelError:
            pass  # leaving the handler frees what the row has taken
        except limits.LimitError as error:
            traceback.clear_frames(error.__traceback__)
            raise limits.LimitError(f"{self.graph.locate(len(self.built))}: {error}", len(self.built)) from None
        except YolograftError as error:
            raise self.graph.error(len(self.built), str(error)) from None
        except Exception as error:
            raise self.graph.error(len(self.built), self._explain(row, error)) from error
        self._count_without_memory(row)
        return self.attempt(row)

    def _count_without_memory(self, row: Row) -> None:
        """Build the whole graph from tensors that hold no data, to see whether it ends past a limit."""
        self.large = math.inf
        rows = (*(each.row for each in self.built), row, *self.graph.rows[len(self.built) + 1 :])
        try:
            with torch.device("meta"):
                Builder(replace(self.graph, rows=rows), self.large).build()
        except RowError as error:  # any other fault is left to the real build, as some blocks need data
            if isinstance(error, limits.LimitError):
                raise

    def _make(self, row: Row) -> Built:
        entry = catalogue.lookup(row.block, self.graph.attention)
        self._check_place(row, entry)
        x = inputs_of(row, [each.output for each in self.built], self.image)
        before: Counter[str] = self.built[-1].spent if self.built else Counter()
        with limits.Budget(before, self.large) as budget:
            layer = make_row(row, x, self.graph)
            output = None if entry.is_head else probe(layer, x)
            if entry.is_own_head and entry.spec and not entry.spec.is_bundled:
                head_contract.require_kept(layer, x)
            elif entry.is_head and not issubclass(entry.module, _HEADS_THAT_NEED_MORE):
                probe(copy(layer), x)  # on a copy, because a head keeps the anchors of what it has seen
        # Of the memory that the row took, only its parameters and its output stay.
        held = {limits.PARAMETERS: count_parameters(layer), limits.VALUES: sum(map(Tensor.numel, tensors_in(output)))}
        for kind, amount in held.items():
            budget.spent[kind] = before[kind]
            budget.spend(kind, amount)
        return Built(row, enclosed(layer) if entry.spec else layer, output, budget.spent)

    def _check_place(self, row: Row, entry: catalogue.Entry) -> None:
        if entry.is_head != (len(self.built) == len(self.graph.rows) - 1):
            is_users = entry.spec and not (entry.spec.is_bundled or entry.is_head)
            advice = " A head of your own derives from Detect, Segment, Pose or OBB." if is_users else ""
            raise GraphError(f"the last row, and only the last, must be a head, such as Detect.{advice}")
        if entry.is_head and row.has_options:
            raise GraphError("a head takes no options.")
        if issubclass(entry.module, C2fAttn | ImagePoolingAttn) and self.graph.rows[-1].block != "WorldDetect":
            raise GraphError(
                "it needs a model with text prompts, which is one that ends in WorldDetect, like yolov8s-worldv2.yaml. "
                "Here, use a block that reads no text, such as C2f."
            )

    def _explain(self, row: Row, error: Exception) -> str:
        shapes = {source: shape for source in row.sources if (shape := self.shape(source))}
        reads = " and ".join(f"{'the image' if at == IMAGE else f'row {at}'} ({shape})" for at, shape in shapes.items())
        hint = (self._other_widths(row, shapes) or self._nearest_sources(row, shapes)) if len(shapes) > 1 else ""
        if hint or (len(shapes) > 1 and "size" in str(error).lower()):
            return f"it cannot join {reads}. {hint}".strip()
        # Ultralytics' assertions often have no message, and then the line itself says most.
        cause = str(error).strip() or f"it needs '{traceback.extract_tb(error.__traceback__)[-1].line}'"
        return f"{cause.rstrip('.')}. It reads {reads or 'no feature map'}.{self._nearest_width(row)}"

    def _other_widths(self, row: Row, shapes: dict[int, Shape]) -> str:
        """Where equal widths are all that the block lacks, its wiring is not at fault."""
        if not self._builds(replace(row, adapt=True)):
            return ""
        for source in shapes:
            if advice := getattr(self.built[source].layer, "width_advice", ""):
                return f"Row {source} ({self.built[source].row.block}) {advice}"
        return "Give those rows one width, or add {adapt: True} to the end of this row for a Conv that evens them out."

    def _nearest_sources(self, row: Row, shapes: dict[int, Shape]) -> str:
        """Look for one source that, moved to a row nearby, lets the block build."""
        for wrong in reversed(shapes):
            tried = {shapes[wrong]}
            for other in sorted(range(len(self.built)), key=lambda other: abs(other - wrong)):
                shape = self.shape(other)
                if shape and shape not in tried and other not in row.sources:
                    tried.add(shape)
                    if self._builds(replace(row, source=tuple(other if at == wrong else at for at in row.sources))):
                        return f"The nearest row that fits in place of {wrong} is {other} ({shape})."
        return ""

    def _nearest_width(self, row: Row) -> str:
        entry = catalogue.lookup(row.block, self.graph.attention)
        bound = arguments.bind(entry, row.args)
        written = bound.get("out_channels")
        if not (entry.scales_width and isinstance(written, int)):
            return ""
        for width in sorted({64, 128, 256, 384, 512, 768, 1024} - {written}, key=lambda width: abs(width - written)):
            if self._builds(replace(row, args={**bound, "out_channels": width})):
                return f" The nearest usual out_channels that works is {width}."
        return ""

    def _builds(self, row: Row) -> bool:
        with suppress(Exception):
            self._make(row)
            return True
        return False


def parse_graph(graph: Graph, verbose: bool) -> tuple[nn.Sequential, list[int]]:
    """Return what Ultralytics' parse_model does: the layers, and the rows whose outputs are needed later."""
    built = Builder(graph).build()
    if verbose:
        LOGGER.info(f"\n{'':>3}{'from':>20}{'params':>10}  block")
    needed: set[int] = set()
    for index, (row, layer, *_) in enumerate(built):
        source = graph.written_source(index)
        needed.update(source if isinstance(source, list) else [source])
        vars(layer).update(i=index, f=source, type=row.block, np=count_parameters(layer))
        if verbose:
            LOGGER.info(f"{index:>3}{source!s:>20}{layer.np:>10}  {describe(row)}")
    return nn.Sequential(*(each.layer for each in built)), sorted(needed - {-1})
