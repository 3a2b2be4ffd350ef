"""Choosing rows: by number, list or range, or by kind, as in "every stride-2 Conv"."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral

from yolograft.errors import GraphError
from yolograft.graph.value import Graph

Selection = int | str | Iterable[int | str]

_FILLER = {"every", "all", "each", "the", "in", "of", "with", "row", "rows"}


def select(
    graph: Graph, selection: Selection, strides: Sequence[float | None], spell: Callable[[str], str]
) -> list[int]:
    """Return the chosen rows in order. `strides` is each row's own stride, and `spell` gives a block's one name."""
    if isinstance(selection, str):
        terms: list[object] = [term.strip() for term in re.split("[,\uff0c]", selection.strip("[]() ")) if term.strip()]
    else:
        terms = list(selection) if isinstance(selection, Iterable) else [selection]
    if not terms:
        raise GraphError("No row is chosen. Give a number, a list, a range like 0-5, or a kind like 'stride-2 Conv'.")
    return sorted({index for term in terms for index in _term(graph, term, strides, spell)})


def _term(graph: Graph, term: object, strides: Sequence[float | None], spell: Callable[[str], str]) -> Iterable[int]:
    if isinstance(term, bool) or not isinstance(term, Integral | str):
        raise GraphError(f"{term!r} is not a row. Give a whole number, a range like 0-5, or a kind like 'Conv'.")
    numbers = re.fullmatch(r"(-?\d{1,9})(?:\s*(?:-|\.\.)\s*(\d{1,9}))?", str(term))
    if not numbers:
        return _of_kind(graph, str(term), strides, spell)
    first, last = int(numbers[1]), int(numbers[2] or numbers[1])
    if not 0 <= first <= last < len(graph.rows):
        raise GraphError(f"{graph.name} has no row {term}. Its rows are 0 to {len(graph.rows) - 1}.")
    return range(first, last + 1)


def _of_kind(graph: Graph, phrase: str, strides: Sequence[float | None], spell: Callable[[str], str]) -> list[int]:
    chosen = list(range(len(graph.rows) - 1))
    for word in re.findall(r"(?i)stride[- ]?\d+|[\w.]+", phrase) or [phrase]:
        lower = word.lower()
        if stride := re.fullmatch(r"stride[- ]?(\d+)", lower):
            chosen = [index for index in chosen if strides[index] == int(stride[1])]
        elif lower in ("backbone", "head", "neck"):
            chosen = [index for index in chosen if (index < graph.backbone_length) == (lower == "backbone")]
        elif lower not in _FILLER:
            block = spell(word)
            is_the_head = block == graph.rows[-1].block
            chosen = [len(graph.rows) - 1] if is_the_head else [i for i in chosen if graph.rows[i].block == block]
    if not chosen:
        blocks = ", ".join(dict.fromkeys(row.block for row in graph.rows))
        raise GraphError(f"No row of {graph.name} matches '{phrase}'. Its blocks are {blocks}.")
    return chosen
