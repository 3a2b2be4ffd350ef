"""Results as tables or JSON. Names are printed as text, never as markup."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_PIPED_WIDTH = 200


def show(result: Any, as_json: bool, print_text: Callable[[Any], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_text(result)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], numeric: Iterable[int] = ()) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        is_number = index in numeric
        table.add_column(header, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    plain_console().print(table)


def plain_console() -> Console:
    console = Console(file=sys.stdout, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def giga(flops: int) -> str:
    return f"{flops / 1e9:.3f}"
