"""The one switch for all fast paths."""

from __future__ import annotations

import os

FAST_VARIABLE = "YOLOGRAFT_FAST"


def is_fast() -> bool:
    """Whether the fast paths are on. YOLOGRAFT_FAST=0 turns all of them off."""
    return os.environ.get(FAST_VARIABLE, "1").lower() not in ("0", "false", "no", "off")
