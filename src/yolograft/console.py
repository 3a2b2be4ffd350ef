"""Printing on a console that lacks Ultralytics' emoji, or a character of a name."""

import io
import sys


def replace_missing_characters() -> None:
    """Standard error needs no such help, since Python escapes what it cannot write there."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="replace")
