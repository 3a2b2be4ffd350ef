"""The stock heads that another can derive from, and the task that each is for."""

from __future__ import annotations

from typing import Any

from ultralytics.nn.modules import (
    OBB,
    OBB26,
    Detect,
    Pose,
    Pose26,
    Segment,
    Segment26,
    WorldDetect,
    YOLOEDetect,
    v10Detect,
)

# In order: a class may derive from one further down.
_TASKS = {
    Segment26: "segment",
    Segment: "segment",
    Pose26: "pose",
    Pose: "pose",
    OBB26: "obb",
    OBB: "obb",
    v10Detect: "detect",
    Detect: "detect",
}


def stock_kind(module: type) -> Any:
    """Return the stock head that `module` is or derives from. None for one that takes prompts, or is no Detect."""
    if issubclass(module, WorldDetect | YOLOEDetect):
        return None
    return next((kind for kind in _TASKS if issubclass(module, kind)), None)


def task_of(module: type) -> str | None:
    return _TASKS.get(stock_kind(module))
