"""One run, as a value that holds all that another process or machine needs but for the data set."""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

BASELINE = "baseline"  # the variant that is the model itself
RECORD = "run.json"  # written last, so a folder with one holds a finished run
GRAPH = "graph.yaml"
LOG = "log.txt"
WEIGHTS = "weights/last.pt"  # the ones that are scored
RESUME = "resume.pt"  # while a long run is unfinished
RUN_FOLDERS = ("runs/*/seed-*", "runs/*/trial")
OPTIMIZER_SETTINGS = ("optimizer", "lr0", "momentum")  # the trainer works these out, and a record has them


@dataclass(frozen=True)
class Job:
    variant: str
    graph: str  # as YAML
    row_keys: tuple[str, ...]
    settings: dict[str, Any]
    data: str
    splits: list[str]  # to score on
    scoring: dict[str, Any]  # the settings for that, which are the baseline's
    depends_on: dict[str, str]  # digests of the data, checkpoints and blocks' code; versions; the fast paths
    checkpoint: bytes = field(repr=False)
    teacher: bytes = field(repr=False)
    backbone: bytes = field(repr=False)  # the pretrained weights of a swapped one
    loaded_graph: str  # takes the checkpoint's weights before any edits, if it is not the checkpoint's own
    packed_edits: bytes = field(repr=False)  # with the user's blocks
    new_rows: dict[int, bool]  # whose contribution is measured, and whether each is inserted
    new_levels: list[int]  # the rows that they read
    behaviour: list[float | None] = field(default_factory=list, repr=False)  # of those blocks, to be reproduced
    seed: int = 0
    is_trial: bool = False  # only time a few steps

    @property
    def own_seed(self) -> int:
        """The one that it draws from. A variant may add to the study's."""
        return self.seed + int(self.settings.get("seed", 0))

    @property
    def folder(self) -> Path:
        """Its name follows from all that decides the result, so that a changed study finds no old run there."""
        decisive = [
            self.variant,
            self.graph,
            self.loaded_graph,
            self.row_keys,
            self.settings,
            self.splits,
            self.scoring,
            self.depends_on,
        ]
        key = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:12]
        return Path("runs", f"{file_name(self.variant)}-{key}", "trial" if self.is_trial else f"seed-{self.seed}")


@dataclass(frozen=True)
class Outcome:
    """A run's record or, if it has none, why not."""

    record: dict[str, Any] | None = None
    error: str = ""
    was_killed: bool = False  # so that trying again may help
    disk_is_full: bool = False


def stream(seed: int, purpose: str) -> int:
    """Return a seed of its own for one use of random numbers in a run."""
    return zlib.crc32(f"{seed}, {purpose}".encode())


def file_name(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:40].strip("-") or "variant"


def read_record(folder: Path) -> dict[str, Any] | None:
    """Return the record of the finished run in `folder`. Without its weights, a run has to be made again."""
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):  # a power cut can leave a renamed file empty
        return None
    return dict(record) if is_zipfile(folder / WEIGHTS) else None  # which a file that is cut short is not
