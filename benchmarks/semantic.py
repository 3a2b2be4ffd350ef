"""Time a semantic model at 1024×2048 beside the same folded network in plain float32 torch, and compare the pixels.

    python benchmarks/semantic.py gcnet-s.pt images/ [COUNT]

The plain side is timed without the enlarging and choosing of classes, which `predict` includes.
"""

from __future__ import annotations

import shutil
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import torch

from yolograft import YOLO
from yolograft.threads import thread_count

SIZE = (1024, 2048)


def timed(function: Any, *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - began


@torch.no_grad()
def compare(checkpoint: Path, files: list[Path]) -> None:
    plain = YOLO(checkpoint).fuse(verbose=False).model.eval()
    sides = {"checkpoint": YOLO(checkpoint), "openvino": YOLO(YOLO(checkpoint).export(format="openvino", imgsz=SIZE))}
    rows: dict[str, list[tuple[float, float, float]]] = {name: [] for name in sides}
    for file in [files[0], *files]:  # the first one warms up
        image = cv2.resize(cv2.imread(str(file)), SIZE[::-1])
        torch.set_num_threads(thread_count())
        logits, theirs = timed(plain, torch.from_numpy(image).permute(2, 0, 1).flip(0)[None].contiguous() / 255)
        expected = torch.nn.functional.interpolate(logits, SIZE, mode="bilinear")[0].max(0).indices
        for name, model in sides.items():
            (result,), ours = timed(model.predict, image, imgsz=SIZE, device="cpu", verbose=False)
            rows[name].append((theirs, ours, (result.semantic_mask.data == expected).float().mean().item()))
    for name, measured in rows.items():
        theirs, ours, agreement = zip(*measured[1:], strict=True)
        plain_ms, our_ms = (1e3 * statistics.median(times) for times in (theirs, ours))
        print(
            f"| {name} | {plain_ms:.0f} | {our_ms:.0f} | {plain_ms / our_ms:.2f}× "
            f"| {statistics.fmean(agreement):.2%} ({min(agreement):.2%} at worst) |"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        copy = shutil.copyfile(sys.argv[1], Path(folder, "model.pt"))
        compare(copy, sorted(Path(sys.argv[2]).iterdir())[: int(sys.argv[3]) if sys.argv[3:] else 10])
