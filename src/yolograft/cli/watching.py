"""Showing a study as it runs: a bar in a terminal, and a line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from yolograft.cli.printing import plain_console
from yolograft.study.run.progress import OnProgress, Progress, Say

_LINE_SECONDS = 60


@contextmanager
def watching() -> Iterator[tuple[Say, OnProgress]]:
    console, last_line = plain_console(), time.monotonic()

    def say(text: str) -> None:
        console.print(text, soft_wrap=True)

    def on_progress(progress: Progress) -> None:
        nonlocal last_line
        if console.is_terminal:
            bar = Table.grid(padding=(0, 1))
            bar.add_row(ProgressBar(1, progress.fraction, width=30), f"{progress.fraction:.0%}", str(progress))
            live.update(bar if progress.runs_done < progress.runs else "", refresh=True)
        elif time.monotonic() - last_line > _LINE_SECONDS:
            last_line = time.monotonic()
            say(f"{progress.fraction:.0%}: {progress}")

    with Live(console=console, auto_refresh=False, transient=True) as live:
        try:
            yield say, on_progress
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Finished runs are kept, and the same command carries on.") from None
