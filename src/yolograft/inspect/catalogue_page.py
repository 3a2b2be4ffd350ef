"""The manual's catalogue page, written from the registry."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

_OPENING = """\
# Catalogue

<!-- Written by `yolograft blocks markdown=True > docs/catalogue.md`. Edit the blocks' docstrings instead. -->

[Pasted rows](migrating.md#pasted-rows) says how lists of arguments are read, and [Results](results.md) how each
block was compared with its authors' code. An example is an edit for `yolograft graft model=best.pt`, and works on
YOLO26n and YOLOv13n.
"""


def catalogue_page(blocks: Iterable[Mapping[str, Any]]) -> str:
    """Return Markdown for `blocks`, as `list_blocks` describes them. Ultralytics' own are left out."""
    ours = sorted(
        (block for block in blocks if block["source"] != "ultralytics"), key=lambda each: each["name"].lower()
    )
    index = ["| Block | Paper |", "|---|---|"]
    index += [f"| [{block['name']}](#{block['name'].lower()}) | {block['paper']} |" for block in ours]
    return "\n".join([_OPENING, *index, *map(_section, ours)])


def _section(block: Mapping[str, Any]) -> str:
    facts = {
        "Also spelled": _code(block["aliases"]),
        "Reads": block["inputs"] != "1" and f"{block['inputs']} rows",
        "Arguments in a list": _code(each for each in block["arguments"] if each not in block["by_name_only"]),
        "Width": block["keeps_width"] and "the input's. A list may start with it, or leave it out",
        "By name only": _code(block["by_name_only"]),
        "Example": _code(filter(None, [block["example"]])),
    }
    listed = "\n".join(f"- {label}: {fact}" for label, fact in facts.items() if fact)
    return "\n" + "\n\n".join(filter(None, [f"## {block['name']}", block["summary"], block["details"], listed]))


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)
