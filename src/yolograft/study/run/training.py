"""What a run's own process does: train one variant with one seed, score it, and write its record."""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

import yolograft
from yolograft import threads
from yolograft.accel import FAST_VARIABLE
from yolograft.compat import hardware
from yolograft.data.inventory import Inventory, take_inventory
from yolograft.errors import StudyError
from yolograft.files import write_whole
from yolograft.inspect import scoring
from yolograft.inspect.contribution import contributions, level_shares
from yolograft.model import YOLO
from yolograft.network import samples
from yolograft.study.run import pairing, starting, user_code
from yolograft.study.run.jobs import GRAPH, OPTIMIZER_SETTINGS, RECORD, RESUME, WEIGHTS, Job
from yolograft.train import finetuning

_MEASURED_IMAGES = 8  # on which a block's contribution is measured
_TRIAL_STEPS = 4
_TRIAL_SECONDS = 3  # after which two steps will do
_SCORING_SHARE = 0.6  # of the time that a training step takes, for a batch that is only scored


def package_versions() -> dict[str, str]:
    return {"yolograft": yolograft.__version__, **{name: version(name) for name in ("ultralytics", "torch")}}


def perform(job: Job, folder: Path, device: str, on_step: pairing.OnStep) -> dict[str, Any]:
    """Return the run's record. A trial's has only `seconds`, which is then an estimate for the whole run."""
    for name, here in package_versions().items():
        if here.partition("+")[0] != job.depends_on[name].partition("+")[0]:  # after the + comes the kind of build
            raise StudyError(f"This machine has {name} {here}, and the study has {job.depends_on[name]}. Install that.")
    os.environ[FAST_VARIABLE] = job.depends_on["fast_paths"]
    hardware.pin_threads(threads.thread_count())
    started = time.perf_counter()
    (folder / GRAPH).write_text(job.graph, encoding="utf-8")
    fits: list[float] = []  # the seconds that a trial expects each to take

    def time_fit(*models: YOLO) -> None:
        fits.append(starting.seconds_to_fit(job, *models))

    model = starting.starting_model(job, time_fit if job.is_trial else partial(starting.fit_new_rows, job))
    user_code.require_behaviour(model.model, job.behaviour)
    data = _inventory(job, model.task)
    # On the CPU, amp is bfloat16 for some graphs and float32 for others, such as those with a user's block.
    defaults = {"plots": False, "amp": device != "cpu", "patience": 0}
    places = {"data": job.data, "device": device, "save_dir": str(folder)}
    settings = {**defaults, **job.settings, **places, "seed": job.own_seed}
    with starting.teacher_settings(job) as teacher:
        train = partial(pairing.train_paired, model, job.row_keys, {**settings, **teacher})
        if job.is_trial:
            validations = settings["epochs"] if settings.get("val", True) else 1
            scored = sum(len(data.images[split]) for split in [*job.splits, *["val"] * validations])
            return {"seconds": sum(fits) + _estimate_run(train, scored / settings["batch"])}
        paired = train(on_step)
    last = YOLO(folder / WEIGHTS)
    images = samples.read_images(data.images["val"][:_MEASURED_IMAGES], data.channels, settings["imgsz"])
    record = {
        **scoring.score(last, job.splits, **{**defaults, **job.scoring, **places})._asdict(),
        "contributions": contributions(last.model, job.new_rows, paired.closed_gates, images)
        | level_shares(last.model, job.new_levels, images),
        "curve": scoring.training_curve(model),
        "batches": paired.checksums,
        "seconds": time.perf_counter() - started + paired.earlier_seconds,
        "hardware": hardware.describe(device),
        "amp": settings["amp"],
        "optimizer": {key: getattr(model.trainer.args, key) for key in OPTIMIZER_SETTINGS},
        "rate_share": finetuning.rate_share(model.trainer),
        "threads": torch.get_num_threads(),
    }
    _inventory(job, model.task)
    write_whole(folder / RECORD, json.dumps(record, allow_nan=False).encode())
    (folder / RESUME).unlink(missing_ok=True)
    return record


def _inventory(job: Job, task: str) -> Inventory:
    """Also make sure that the data set here and now is the one that the study was planned on."""
    data = take_inventory(job.data, task, job.settings)
    if data.digest != job.depends_on["data"]:
        raise StudyError(
            f"{job.data} is not the data set that the study began with: it has been changed, or this machine's copy "
            "differs. Make the copies equal, and run the command again."
        )
    return data


def _estimate_run(train: Callable[[pairing.OnStep], object], scored_batches: float) -> float:
    """Begin `train`, stop it, and return how many seconds all of it would take, with the scoring."""
    began, times, steps = time.perf_counter(), list[float](), 0

    def time_step(done: int, total: int) -> None:
        nonlocal steps
        times.append(time.perf_counter())
        steps = total
        if done in (_TRIAL_STEPS, total) or times[-1] - times[0] > _TRIAL_SECONDS:
            raise _EnoughError

    with suppress(_EnoughError):
        train(time_step)
    # The first step is counted apart, since it also prepares the kernels.
    step = statistics.median([after - before for before, after in pairwise(times)] or [0])
    return times[0] - began + step * (steps + _SCORING_SHARE * scored_batches)


class _EnoughError(Exception):
    """Stops the training."""
