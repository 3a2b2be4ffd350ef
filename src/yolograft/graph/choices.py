"""A name with options, as a block in a command or a loss anywhere is written: WIoU(version=1) or WIoU:version=1."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from yolograft.graph import text
from yolograft.graph.rows import frozen, thawed


class Choice(NamedTuple):
    name: str
    options: dict[str, Any]

    def __str__(self) -> str:
        options = ", ".join(f"{key}={thawed(value)!r}" for key, value in self.options.items())
        return f"{self.name}({options})" if options else self.name

    def written(self) -> str | dict[str, Any]:
        """Return it as a graph holds it."""
        return {"name": self.name, **thawed(self.options)} if self.options else self.name


def parse_choice(value: str, where: str) -> Choice | None:
    """Read NAME, NAME:a=1,b=2 or NAME(a=1, b=2). Return None for any other text."""
    if not (match := re.fullmatch(r"\s*([\w./-]+)\s*(?:\((.*)\)|[:,](.*))?\s*", value)):
        return None
    options = {}
    for pair in filter(str.strip, re.split(r"[,:]\s*(?=\w+\s*=)", match[2] or match[3] or "")):
        key, _, argument = pair.partition("=")
        if not argument or not key.strip().isidentifier():
            return None
        options[key.strip()] = text.parse(argument, where)
    return Choice(match[1], options)


def read_choice(value: Any) -> Choice | None:
    """Read a setting's value, which is such a text or a mapping like {name: WIoU, version: 1}."""
    if isinstance(value, Mapping) and isinstance(value.get("name"), str):
        options = frozen(value)
        return Choice(str(options.pop("name")), options)
    choice = parse_choice(value, value) if isinstance(value, str) else None
    return choice and Choice(choice.name, frozen(choice.options))


def in_words(value: Any) -> Any:
    """Return a setting's value as it is shown: a choice as one phrase, and any other as it is."""
    return str(read_choice(value)) if isinstance(value, Mapping) and read_choice(value) else thawed(value)
