"""Ultralytics' own command line, run with yolograft.YOLO."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

import ultralytics
from ultralytics.cfg import MODES, TASKS, entrypoint
from ultralytics.utils import LOGGER

from yolograft.engine.model import YOLO

WORDS = (*TASKS, *MODES)


def run(arguments: list[str]) -> None:
    """Do what `yolo` does with `arguments`."""
    # Ultralytics reads sys.argv, and only saves predictions by default if the command is called yolo.
    argv, stock = sys.argv[:], ultralytics.YOLO
    sys.argv[:], ultralytics.YOLO = ["yolo", *arguments], YOLO
    try:
        entrypoint()
    finally:
        sys.argv[:], ultralytics.YOLO = argv, stock


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Keep standard output for a command's result, so that JSON can be piped."""
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        for handler in LOGGER.handlers:
            if isinstance(handler, logging.StreamHandler):
                stack.callback(handler.setStream, handler.stream)
                handler.setStream(sys.stderr)
        yield
