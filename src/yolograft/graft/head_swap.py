"""The graph with another head for the same task."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ultralytics.nn.modules import Detect, v10Detect

from yolograft.errors import BlockError, GraphError
from yolograft.graph.rows import frozen
from yolograft.graph.value import Graph, Row
from yolograft.network import arguments, catalogue, graphs
from yolograft.network.catalogue import Entry
from yolograft.network.head_kinds import stock_kind, task_of


def swapped(graph: Graph, name: str, args: Mapping[str, Any]) -> Graph:
    """Return `graph` with the head `name`, which reads the same rows.

    A head for detection stands for its form for the graph's task. Where that ends in Pose26, LSCD means Pose26_LSCD,
    and Detect means Pose26.
    """
    *rows, last = graph.rows
    try:
        old = catalogue.lookup(last.block)
        new = _for_the_task(catalogue.lookup(name), old)
        row = _row(last, old, new, args)
    except (GraphError, BlockError) as error:
        raise graph.error(len(rows), f"it cannot be swapped for {name}: {error}") from None
    # A graft takes the width of the class branch from the weights, where the new head can use them.
    graph = replace(graph, rows=(*rows, row)).with_settings(class_width=None)
    return graph.with_settings(end2end=True) if issubclass(old.module, v10Detect) else graph


def _for_the_task(asked: Entry, old: Entry) -> Entry:
    kind, task = stock_kind(old.module), task_of(old.module)
    if kind is None:
        raise GraphError("only a detect, segment, pose or obb head that takes no prompts can be.")
    if not asked.is_head:
        raise GraphError("that is not a head. A head is LSCD, Detect, or your own subclass of Detect.")
    if stock_kind(asked.module) is None:
        raise GraphError(f"that would make another kind of model, and not only another {task} head.")
    if task_of(asked.module) == task:
        return asked
    if asked.module is Detect:
        return catalogue.lookup(kind.__name__)
    form = f"{kind.__name__}_{asked.name.removeprefix('Detect_')}"
    with suppress(BlockError):
        if task_of((entry := catalogue.lookup(form)).module) == task:
            return entry
    raise GraphError(
        f"that would change the task from {task} to {task_of(asked.module)}. Use a head that derives from "
        f"{kind.__name__}."
    )


def _row(last: Row, old: Entry, new: Entry, args: Mapping[str, Any]) -> Row:
    for name in arguments.GRAPH_VARIABLES:
        if name in args:
            raise GraphError(f"{name} is a setting of the graph, so change it with set({name}=...).")
    before = arguments.bind(old, last.args)
    lasting = old if old.name == new.name else catalogue.lookup(stock_kind(old.module).__name__)
    given = {name: value for name, value in before.items() if name in lasting.parameters and name in new.parameters}
    given |= {name: name for name in arguments.GRAPH_VARIABLES if name in new.parameters} | dict(args)
    given = {name: given[name] for name in [*new.parameters, *given] if name in given}
    row = graphs.canonical_row(replace(last, block=new.name, args=frozen(given)), "yolo12", is_new=True)
    if old.name == new.name and arguments.in_order(new, given) == arguments.in_order(old, before):
        raise GraphError("that is the head that it has already.")
    return row
