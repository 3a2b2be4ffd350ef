"""Whose block a name in a checkpoint means, where a user's own SE can take the name of ours."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from yolograft.engine import catalogue
from yolograft.errors import BlockError
from yolograft.graph.value import Graph, Row

BUNDLED_UNLESS_RECORDED = ("CBAM",)  # the only such block that came before the record of them


def bundled_names(graph: Graph) -> list[str]:
    """Return the names in `graph` that mean a block of ours here, and might mean a user's elsewhere."""
    return sorted({row.block for _, row in _layers(graph) if _means_ours(row.block)})


def require_same_blocks(graph: Graph, bundled: Collection[str]) -> None:
    """Refuse to open a checkpoint with other code than it was made with. Its tensors might well fit."""
    for index, row in _layers(graph):
        if row.block in bundled and not _means_ours(row.block):
            problem = f"it was made with yolograft's {row.block}. Give yours another name, with @block(name=...)."
            raise graph.error(index, problem)
        if row.block not in bundled and _means_ours(row.block):
            problem = f"it was made with a user's own {row.block}, and not yolograft's. Add blocks=my_blocks.py."
            raise graph.error(index, problem)


def _layers(graph: Graph) -> Iterator[tuple[int, Row]]:
    for index, row in enumerate(graph.rows):
        layer: Row | None = row
        while layer:
            yield index, layer
            layer = layer.unit


def _means_ours(name: str) -> bool:
    with suppress(BlockError):  # building the graph reports that
        spec = catalogue.lookup(name).spec
        return spec is not None and spec.gives_way
    return False
