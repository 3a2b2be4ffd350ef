"""The bundled graphs, and where their published weights are."""

import os
from pathlib import Path

GRAPHS = Path(__file__).with_name("graphs")

MIRROR_VARIABLE = "YOLOGRAFT_WEIGHTS_URL"
_YOLOV13_RELEASE = "https://github.com/iMoonLab/yolov13/releases/download/yolov13"
_PUBLISHED = {f"yolov13{scale}.pt": _YOLOV13_RELEASE for scale in "nslx"}


def bundled_graphs() -> list[Path]:
    return sorted(GRAPHS.glob("*.yaml"))


def published_weights() -> list[str]:
    return list(_PUBLISHED)


def weights_url(name: str) -> str | None:
    """Return where the weights with this file name download from, if they are published."""
    if name not in _PUBLISHED:
        return None
    return f"{os.environ.get(MIRROR_VARIABLE, _PUBLISHED[name]).rstrip('/')}/{name}"
