"""`yolograft blocks`: the catalogue, read from the registry and from Ultralytics, as data and as the manual's page."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from yolograft.network import catalogue
from yolograft.network.catalogue import Entry


def list_blocks() -> list[dict[str, Any]]:
    """Return every block that a row can name as plain data, but for torch's own."""
    return [_describe(entry) for entry in catalogue.entries()]


def _describe(entry: Entry) -> dict[str, Any]:
    spec = entry.spec
    text, _, example = inspect.cleandoc(entry.module.__doc__ or "").partition("\nExample:\n")
    summary, _, details = text.partition("\n")
    return {
        "name": entry.name,
        "aliases": list(spec.aliases) if spec else [],
        "source": "ultralytics" if spec is None else "yolograft" if spec.is_bundled else "user",
        "paper": spec.paper if spec else "",
        "summary": summary,
        "details": details.strip() if spec else "",
        "example": example.strip() if spec else "",
        "inputs": f"{spec.inputs}{' or more' * (spec.more_inputs or entry.is_own_head)}" if spec else "",
        "keeps_width": entry.keeps_width,
        "arguments": [_argument(name, each) for name, each in entry.parameters.items()],
        "by_name_only": [
            _argument(name, each) for name, each in entry.parameters.items() if each.kind == each.KEYWORD_ONLY
        ],
    }


def _argument(name: str, parameter: inspect.Parameter) -> str:
    return name if parameter.default is parameter.empty else f"{name}={parameter.default!r}"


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
