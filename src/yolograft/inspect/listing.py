"""`yolograft blocks`: the catalogue, read from the registry and from Ultralytics."""

from __future__ import annotations

import inspect
from typing import Any

from yolograft.engine import catalogue
from yolograft.engine.catalogue import Entry


def list_blocks() -> list[dict[str, Any]]:
    """Return every block that a row can name as plain data, but for torch's own."""
    return [_describe(entry) for entry in catalogue.entries()]


def _describe(entry: Entry) -> dict[str, Any]:
    spec = entry.spec
    return {
        "name": entry.name,
        "aliases": list(spec.aliases) if spec else [],
        "source": "ultralytics" if spec is None else "yolograft" if spec.is_bundled else "user",
        "paper": spec.paper if spec else "",
        "summary": inspect.cleandoc(entry.module.__doc__ or "").partition("\n")[0],
        "arguments": [
            name if parameter.default is parameter.empty else f"{name}={parameter.default!r}"
            for name, parameter in entry.parameters.items()
        ],
    }
