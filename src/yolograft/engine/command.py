"""Ultralytics' own command line, run with yolograft.YOLO."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

import ultralytics
from ultralytics.cfg import MODES, TASKS, entrypoint, merge_equals_args, smart_value
from ultralytics.utils import LOGGER

from yolograft.engine import seams
from yolograft.engine.data.locating import require_data
from yolograft.engine.model import YOLO, settings_in
from yolograft.engine.runs.optimising import CHOSEN_BY_AUTO, rates_asked_for
from yolograft.engine.runs.resuming import checkpoint_of
from yolograft.errors import YolograftError

WORDS = (*TASKS, *MODES)


def run(arguments: list[str]) -> None:
    """Do what `yolo` does with `arguments`."""
    arguments = merge_equals_args(arguments)
    given = dict(word.removeprefix("--").partition("=")[::2] for word in arguments)
    model, in_file = YOLO, settings_in(given.get("cfg"))
    if "train" in (*given, given.get("mode", in_file.get("mode"))):
        arguments += _for_training({**in_file, **given})
        model = _ignoring({key for key in CHOSEN_BY_AUTO if key not in rates_asked_for(given, in_file)})
    # Ultralytics reads sys.argv, and only saves predictions by default if the command is called yolo.
    argv, sys.argv[:] = sys.argv[:], ["yolo", *arguments]
    try:
        with seams.in_charge(), _opening_with(model):
            entrypoint()
    finally:
        sys.argv[:] = argv


@contextmanager
def _opening_with(model: type[YOLO]) -> Iterator[None]:
    """Make the next model with `model`. Its own constructor needs Ultralytics' classes back."""
    stock = {"YOLO": ultralytics.YOLO, "RTDETR": ultralytics.RTDETR}

    def construct(*args: Any, **kwargs: Any) -> YOLO:
        vars(ultralytics).update(stock)
        return model(*args, **kwargs)

    vars(ultralytics).update(dict.fromkeys(stock, construct))
    try:
        yield
    finally:
        vars(ultralytics).update(stock)


def _ignoring(keys: set[str]) -> type[YOLO]:
    """`yolo` passes on all that a settings file holds, so its defaults would look as if they had been asked for."""

    class Ignoring(YOLO):
        def train(self, *args: Any, **kwargs: Any) -> Any:
            return super().train(*args, **{key: value for key, value in kwargs.items() if key not in keys})

    return Ignoring


def _for_training(given: dict[str, Any]) -> list[str]:
    """Return arguments to add, where `yolo` would download a default model or data set."""
    resume = smart_value(str(given.get("resume", False)) or "True")
    if not resume:
        require_data("train", given.get("data"))
        return []
    run = given.get("model") if resume is True else given["resume"]
    if not run:
        raise YolograftError("Name the run to resume, like resume=runs/detect/train.")
    file = checkpoint_of(run)
    return [f"model={file}", f"resume={file}"]


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Keep standard output for a command's result, so that JSON can be piped."""
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        for handler in LOGGER.handlers:
            if isinstance(handler, logging.StreamHandler):
                stack.callback(handler.setStream, handler.stream)
                handler.setStream(sys.stderr)
        yield
