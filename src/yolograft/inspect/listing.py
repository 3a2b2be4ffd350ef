"""`yolograft blocks`: the catalogue, read from the registry and from Ultralytics."""

from __future__ import annotations

import inspect
from typing import Any

from yolograft.engine.building import catalogue
from yolograft.engine.building.catalogue import Entry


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
        "inputs": f"{spec.inputs}{' or more' * spec.more_inputs}" if spec else "",
        "keeps_width": entry.keeps_width,
        "arguments": [_argument(name, each) for name, each in entry.parameters.items()],
        "by_name_only": [
            _argument(name, each) for name, each in entry.parameters.items() if each.kind == each.KEYWORD_ONLY
        ],
    }


def _argument(name: str, parameter: inspect.Parameter) -> str:
    return name if parameter.default is parameter.empty else f"{name}={parameter.default!r}"
