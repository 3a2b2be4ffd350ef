"""How far a study has come, and how long the rest will take."""

from __future__ import annotations

import heapq
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_TRUST_SECONDS = 10  # of measured work, which count as much as the estimates do


@dataclass(frozen=True)
class Progress:
    runs_done: int
    runs: int
    fraction: float  # of the work that this command has to do
    seconds_left: float

    def __str__(self) -> str:
        return f"{self.runs_done} of {self.runs} runs done, about {duration(self.seconds_left)} left"


Say = Callable[[str], None]
OnProgress = Callable[[Progress], None]


class Tracker:
    """Takes each run's estimated seconds, in the order that they start, and corrects them by the pace so far."""

    def __init__(self, estimates: Sequence[float], at_a_time: int, done_before: int = 0) -> None:
        self.estimates, self.at_a_time, self.done_before = estimates, at_a_time, done_before
        self.fractions = [0.0] * len(estimates)
        self.began: list[float | None] = [None] * len(estimates)
        self.spent = [0.0] * len(estimates)
        self.ended: set[int] = set()

    def advance(self, run: int, fraction: float) -> None:
        began = self.began[run] = self.began[run] or time.monotonic()
        self.fractions[run], self.spent[run] = fraction, time.monotonic() - began

    def end(self, run: int) -> None:
        self.ended.add(run)

    def progress(self) -> Progress:
        worked = [estimate * fraction for estimate, fraction in zip(self.estimates, self.fractions, strict=True)]
        pace = (sum(self.spent) + _TRUST_SECONDS) / (sum(worked) + _TRUST_SECONDS)
        left = [each - worked[run] for run, each in enumerate(self.estimates) if run not in self.ended]
        free_at = [0.0] * self.at_a_time
        for seconds in left:
            heapq.heapreplace(free_at, free_at[0] + seconds * pace)
        runs = self.done_before + len(self.estimates)
        return Progress(runs - len(left), runs, 1 - sum(left) / (sum(self.estimates) or 1), max(free_at))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
