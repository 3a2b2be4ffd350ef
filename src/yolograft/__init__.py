"""Graft blocks into YOLO networks, keep their trained weights, and ship them folded.

Importing this package teaches stock Ultralytics our models. It loads neither torch nor Ultralytics by itself.
"""

from __future__ import annotations

from importlib import import_module

from yolograft import _autoload

TYPE_CHECKING = False  # `yolograft enable` runs this file at every Python start, and `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

    from yolograft.blocks.registry import block
    from yolograft.errors import YolograftError
    from yolograft.graph.edits import Insert, Levels, Remove, Replace, Rewire, Set, Swap
    from yolograft.losses.registry import box_loss, class_loss
    from yolograft.model import YOLO
    from yolograft.study.ablation import ablate
    from yolograft.study.plan.planning import plan_study

__version__ = "0.1.0"
__all__ = [
    "YOLO",
    "Insert",
    "Levels",
    "Remove",
    "Replace",
    "Rewire",
    "Set",
    "Swap",
    "YolograftError",
    "ablate",
    "block",
    "box_loss",
    "class_loss",
    "plan_study",
]

_HOMES = {
    "YOLO": "model",
    "YolograftError": "errors",
    "ablate": "study.ablation",
    "block": "blocks.registry",
    "plan_study": "study.plan.planning",
    **dict.fromkeys(("Insert", "Levels", "Remove", "Replace", "Rewire", "Set", "Swap"), "graph.edits"),
    **dict.fromkeys(("box_loss", "class_loss"), "losses.registry"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'yolograft' has no attribute {name!r}")
    with import_module("yolograft.errors").blaming_ultralytics():
        return getattr(import_module(f"yolograft.{_HOMES[name]}"), name)


def restore_model(record: dict[str, Any]) -> Any:
    """Rebuild a stored network. Checkpoints name this function, so it never moves."""
    return import_module("yolograft.checkpoints.records").from_record(record)


_autoload.after_import("ultralytics.nn.tasks", lambda: import_module("yolograft.compat.patches").teach())
