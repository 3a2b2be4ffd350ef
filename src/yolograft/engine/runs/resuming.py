"""Resuming the run that was named, where it now lies."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ultralytics.cfg import get_save_dir
from ultralytics.nn import tasks
from ultralytics.utils import LOGGER, RANK

from yolograft.engine.checkpoints import START
from yolograft.engine.mixins import Mixin
from yolograft.errors import CheckpointError, MissingFileError
from yolograft.weights.files import write_whole


def checkpoint_of(run: str | Path) -> Path:
    """Return the file to resume from. `run` is that file, or the run's folder."""
    path = Path(run).expanduser()
    if path.is_dir():
        path = (path / "weights" if (path / "weights").is_dir() else path) / "last.pt"
    if path.name == "last.pt" and path.with_name(START).is_file():
        path = path.with_name(START)
    if not path.is_file():
        raise MissingFileError(f"{path} does not exist, so there is nothing to resume.")
    return path.absolute()


def arguments_to_resume(run: str | Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that make Ultralytics carry on with `run`, in its own folder if it is still in one."""
    file = checkpoint_of(run)
    network, contents = tasks.load_checkpoint(file)
    if contents.get("optimizer") is None and not contents.get("train_results"):
        raise not_a_run(file)
    if contents.get("optimizer") is None or contents["epoch"] + 1 >= network.args["epochs"]:
        raise CheckpointError(
            f"The run of {file} is finished, so there is nothing to resume. Leave out resume to train on from it."
        )
    folder = given.get("save_dir") or file.parent.parent
    if not given.get("save_dir") and not (file.parent.name == "weights" and (folder / "args.yaml").is_file()):
        place = {key: given.get(key) for key in ("project", "name")}
        folder = get_save_dir(SimpleNamespace(task=network.task, mode="train", exist_ok=False, **place))
    imgsz = given.get("imgsz", network.args["imgsz"])  # and not that of the model which is asked to resume
    return {"resume": str(file), "save_dir": str(folder), "task": network.task, "imgsz": imgsz}


def not_a_run(name: object) -> CheckpointError:
    return CheckpointError(
        f"{name} is not an unfinished run, so there is nothing to resume. Open the run's last.pt, "
        "or leave out resume to train on from these weights."
    )


class ResumingTrainer(Mixin):
    def train(self) -> Any:
        try:
            return super().train()
        except KeyboardInterrupt:
            if self.last.exists() or (self.wdir / START).exists():
                LOGGER.info(f'\nTo carry on from the last whole epoch: yolograft train resume="{self.save_dir}"')
            raise

    def resume_training(self, ckpt: dict[str, Any] | None) -> None:
        if not (ckpt and self.resume):
            return
        if ckpt["epoch"] >= 0:
            super().resume_training(ckpt)
        if RANK in (-1, 0) and self.csv.exists():
            _drop_later_rows(self.csv, self.start_epoch)


def _drop_later_rows(csv: Path, epochs: int) -> None:
    """An epoch's row is written before its checkpoint, so a killed run may have one too many, or half of one."""
    header, *rows = csv.read_bytes().splitlines(keepends=True) or [b""]
    kept = [row for row in rows if row.endswith(b"\n") and float(row.partition(b",")[0]) <= epochs]
    if kept:
        write_whole(csv, b"".join([header, *kept]))
    else:
        csv.unlink()
