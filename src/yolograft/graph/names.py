"""The scale letter in a model's file name, as in yolo26n-GCBlock.yaml."""

import re
from pathlib import Path

# A lower-case letter straight after it makes a word, like "yolo26lite", and not a scale.
_LETTER = re.compile(r"(?i:yolo(?:e-)?v?\d+)(?P<letter>[nslmxNSLMX](?![a-z]))")


def scale_in_name(path: str | Path) -> str:
    match = _LETTER.search(Path(path).stem)
    return match["letter"].lower() if match else ""


def without_scale(path: Path) -> Path:
    """Return the file that holds every scale of this model: yolo26.yaml for yolo26n.yaml."""
    return path.with_name(_LETTER.sub(lambda match: match[0][:-1], path.name, count=1)) if path.name else path
