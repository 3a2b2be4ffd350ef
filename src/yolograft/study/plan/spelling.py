"""Keeping names and paths as they were typed, though the reader tidies the punctuation of a pasted file."""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import accumulate

from yolograft.graph import text

_HIDDEN_HASH = "\ue000"  # for private use, so the reader leaves it alone
_NO_COMMENT_HERE = re.compile(r"""(?<![^\s\[{,])(?:"[^"\n]*"|'[^'\n]*')|(?<=[^\W\d])#""")


class Spelling:
    """Give `readable` to the reader, and ask `as_typed` about what it returns."""

    def __init__(self, content: str) -> None:
        self.content = content
        self.readable = _NO_COMMENT_HERE.sub(lambda match: match[0].replace("#", _HIDDEN_HASH), content)
        tidied = {character: text.tidy(character) for character in set(self.readable)}
        self._tidy = self.readable.translate(str.maketrans(tidied))
        self._starts = [0, *accumulate(len(tidied[character]) for character in self.readable)]
        self._lines = [0, *(match.end() for match in re.finditer("\n", self._tidy))]

    def as_typed(self, word: str, line: int) -> str:
        """Return the text that was tidied into `word`, on that line or the nearest one after it."""
        found = self._tidy.find(word, self._lines[min(line, len(self._lines)) - 1])
        if found < 0 or not word:  # it was written with escapes
            return word.replace(_HIDDEN_HASH, "#")
        first, last = (bisect_right(self._starts, place) - 1 for place in (found, found + len(word) - 1))
        return self.content[first : last + 1]
