"""Time a semantic model at 1024×2048 beside the same folded network in plain float32 torch, and compare the pixels.

    python benchmarks/semantic.py gcnet-s.pt images/ [COUNT]

Each side turns a decoded image into a class for each pixel. The plain network is also timed alone.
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


def best_classes(logits: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.interpolate(logits, SIZE, mode="bilinear")[0].max(0).indices


@torch.no_grad()
def compare(checkpoint: Path, files: list[Path]) -> None:
    plain = YOLO(checkpoint).fuse(verbose=False).model.eval()
    sides = {"checkpoint": YOLO(checkpoint), "openvino": YOLO(YOLO(checkpoint).export(format="openvino", imgsz=SIZE))}
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in sides}
    for file in [files[0], *files]:  # the first one warms up
        image = cv2.resize(cv2.imread(str(file)), SIZE[::-1])
        torch.set_num_threads(thread_count())
        logits, network = timed(plain, torch.from_numpy(image).permute(2, 0, 1).flip(0)[None].contiguous() / 255)
        expected, choosing = timed(best_classes, logits)
        for name, model in sides.items():
            (result,), ours = timed(model.predict, image, imgsz=SIZE, device="cpu", verbose=False)
            agreement = (result.semantic_mask.data == expected).float().mean().item()
            rows[name].append((network, network + choosing, ours, agreement))
    for name, measured in rows.items():
        *columns, agreements = zip(*measured[1:], strict=True)
        network_ms, plain_ms, our_ms = (1e3 * statistics.median(times) for times in columns)
        print(
            f"| {name} | {plain_ms:.0f} ({network_ms:.0f} in the network) | {our_ms:.0f} | {plain_ms / our_ms:.2f}× "
            f"| {statistics.fmean(agreements):.2%} ({min(agreements):.2%} at worst) |"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        copy = shutil.copyfile(sys.argv[1], Path(folder, "model.pt"))
        compare(copy, sorted(Path(sys.argv[2]).iterdir())[: int(sys.argv[3]) if sys.argv[3:] else 10])
