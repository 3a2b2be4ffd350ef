"""Undoing what web pages, input methods and Windows do to a data file.

A model file is normalised whole. Here the text is the user's, so each mend acts only where YAML expects punctuation.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from yolograft.graph.text import FENCE

WIDE_COMMA = "[\uff0c\u3001]"
_SPACE = "[ \t\u3000]"
_CURLY = "\u2018\u2019\u201c\u201d"
_ESCAPE = r'\\(?:[\\"/]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2})'


def _indentation(match: re.Match[str]) -> str:
    return re.sub("[^-]", " ", match[0].expandtabs(2))


def _literal_backslashes(quoted: re.Match[str]) -> str:
    r"""In "images\train" there is no tab. The escapes that programs write keep their meaning."""
    return re.sub(rf"({_ESCAPE})|\\", lambda match: match[1] or "\\\\", quoted[0])


_MENDS: dict[str, str | Callable[[re.Match[str]], str]] = {
    "[\u200b\ufeff]": "",
    "\u00a0": " ",
    f"^{_SPACE}*(-{_SPACE}+)?": _indentation,
    f"(^|{_SPACE})[#\uff03](?<! #)": " #",
    # The colon after a key.
    r"^(\w+| +\d+) *:(?=\S)": r"\1: ",
    rf"^( *\w+) *(?:\uff1a|:{_SPACE}){_SPACE}*": r"\1: ",
    # Brackets around a list, quotes around an item, and the comma between quoted items.
    r"^(\w+: )[\u3010\uff3b](.*)[\u3011\uff3d] *$": r"\1[\2]",
    rf"(?<=[\[,\uff0c\u3001:-])( ?)[{_CURLY}]([^{_CURLY}'\n]*)[{_CURLY}](?= *([,\]}}#]|{WIDE_COMMA}|$))": r"\1'\2'",
    rf"(?<=['\"]) *(?:{WIDE_COMMA}|,){_SPACE}*(?=['\"])": ", ",
    r'(?<!\\)"(?:[^"\\\n]|\\.)*"': _literal_backslashes,
}


def mend(text: str) -> str:
    """Every line stays where it is."""
    text = FENCE.sub("", text)
    for pattern, replacement in _MENDS.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text
