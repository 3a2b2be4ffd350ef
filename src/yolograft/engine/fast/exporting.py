"""The fast path of exporting."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yolograft.engine.networks import Network


def export(stock_export: Callable[..., Any], network: Network, arguments: dict[str, Any]) -> str:
    return str(stock_export(**arguments))
