"""Sharing this machine's GPUs or cores among the runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol

import psutil

from yolograft.study.run.jobs import Job, Outcome
from yolograft.study.run.launcher import Launcher
from yolograft.threads import MAX_THREADS, usable_cores

_USABLE_MEMORY = 0.8

OnFraction = Callable[[float], None]


class Pool(Protocol):
    """Where runs go. `perform` is called from up to `size` threads at once."""

    size: int
    description: str

    def perform(self, job: Job, folder: Path, on_fraction: OnFraction) -> Outcome: ...

    def stop(self) -> None: ...


@dataclass(frozen=True)
class Layout:
    devices: list[str]  # one for each run that goes at a time
    threads: int


def choose_layout(devices: list[str], runs: int, run_bytes: int, jobs: int, threads: int) -> Layout:
    """Give each GPU a run. On the CPU, more runs side by side get more done than more threads in each.

    `jobs` and `threads` are 0 where nothing has been asked for.
    """
    cores = usable_cores()
    if devices == ["cpu"]:
        fitting = int(psutil.virtual_memory().available * _USABLE_MEMORY / run_bytes)
        size = jobs or min(cores // (threads or 1), fitting)
    else:
        size = jobs or len(devices)
    size = max(min(size, runs), 1)
    share = max(cores // size, 1)  # one thread more than there are cores makes every run many times slower
    return Layout(list(islice(cycle(devices), size)), min(threads or MAX_THREADS, share))


@contextmanager
def local_pool(layout: Layout) -> Iterator[Pool]:
    with ExitStack() as stack:
        launchers = []
        for device in layout.devices:
            launchers.append(Launcher(device, layout.threads))
            stack.callback(launchers[-1].close)
        yield _LocalPool(launchers)


class _LocalPool:
    def __init__(self, launchers: list[Launcher]) -> None:
        self.launchers, self.size = launchers, len(launchers)
        devices = ", ".join(dict.fromkeys(each.device for each in launchers))
        self.description = f"device {devices}, {launchers[0].threads} thread(s) each"
        self.idle = SimpleQueue[Launcher]()
        for launcher in launchers:
            self.idle.put(launcher)

    def perform(self, job: Job, folder: Path, on_fraction: OnFraction) -> Outcome:
        launcher = self.idle.get()
        try:
            return follow(launcher.run(job, folder), on_fraction)
        finally:
            self.idle.put(launcher)

    def stop(self) -> None:
        for launcher in self.launchers:
            launcher.stop()


def follow(answers: Iterator[float | Outcome], on_fraction: OnFraction) -> Outcome:
    """Pass on a run's progress, and return its outcome."""
    while not isinstance(answer := next(answers), Outcome):
        on_fraction(answer)
    return answer
