"""The model that a run starts from, and its teacher."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from yolograft.graft import fitting, pretrained
from yolograft.model import YOLO
from yolograft.network import folding
from yolograft.study.run import pairing, user_code
from yolograft.study.run.jobs import Job

AfterStep = Callable[[YOLO, YOLO], None]  # a model, and the one that it has just taken its weights from


def starting_model(job: Job, after_step: AfterStep = lambda *_: None) -> YOLO:
    """Return the model of `job`, with the checkpoint's weights if there is one."""
    edits = user_code.unpack(job.packed_edits)
    if not job.checkpoint:
        return _opened("graph.yaml", job.graph.encode())
    model = _opened("start.pt", job.checkpoint)
    # Edits say which old row each new one is. From two graphs alone, rows that look alike could be mistaken.
    if job.loaded_graph or not edits:
        model, old = _opened("graph.yaml", (job.loaded_graph or job.graph).encode()).load(model), model
        after_step(model, old)
    if edits:
        with _file("backbone.safetensors", job.backbone) as file:
            model, old = model.graft(*(pretrained.with_file(edits, file) if job.backbone else edits)), model
        after_step(model, old)
    return model


def fit_new_rows(job: Job, model: YOLO, old: YOLO) -> None:
    """Do what graft(data=) does, from the run's seed, so that the luck of the fit shows in the interval."""
    if model.report and fitting.groups_to_fit(model.model, model.report):
        pairing.draw_fresh(model.model, [f"fitted row {row.row}" for row in model.report.rows[:-1]], job.own_seed)
        fitting.fit_repeatably(model.model, folding.training_form(old.model), model.report, job.data, job.own_seed)


def seconds_to_fit(job: Job, model: YOLO, old: YOLO) -> float:
    if not (model.report and fitting.groups_to_fit(model.model, model.report)):
        return 0
    return fitting.estimate_seconds(model.model, folding.training_form(old.model), model.report, job.data)


@contextmanager
def teacher_settings(job: Job) -> Iterator[dict[str, str]]:
    with _file("teacher.pt", job.teacher) as file:
        yield {"distill_model": str(file)} if job.teacher else {}


def _opened(name: str, contents: bytes) -> YOLO:
    with _file(name, contents) as file:
        return YOLO(file)


@contextmanager
def _file(name: str, contents: bytes) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(contents)
        yield Path(folder, name)
