"""How many of a data set's boxes fall to each level of a head."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from yolograft.data.survey import Sample
from yolograft.graph.edits import level_names

_CELLS = 4  # that a level's smallest box spans, as RetinaNet's anchors do (arXiv 1708.02002): 32 pixels at P3
_FINEST, _COARSEST = 4, 64  # the strides that are shown even if the head lacks them


def boxes_by_level(samples: Sequence[Sample], strides: Sequence[float], imgsz: int) -> list[dict[str, Any]]:
    """A box falls to the coarsest level on which it spans four cells. Its size is the root of its area at `imgsz`."""
    sizes = [
        np.sqrt(sample.label["bboxes"][:, 2:4].prod(1) * min(sample.shape) / max(sample.shape)) * imgsz
        for sample in samples
        if "bboxes" in sample.label
    ]
    if not (sizes and strides):
        return []
    finest, coarsest = round(min(_FINEST, *strides)), round(max(_COARSEST, *strides))
    shown = [finest << step for step in range((coarsest // finest).bit_length())]
    least = [0, *(_CELLS * stride for stride in shown[1:])]
    counts, _ = np.histogram(np.concatenate(sizes), [*least, np.inf])
    return [
        {
            "level": level_names([stride]),
            "stride": stride,
            "from_pixels": size,
            "boxes": int(count),
            "in_head": stride in strides,
        }
        for stride, size, count in zip(shown, least, counts, strict=True)
    ]
