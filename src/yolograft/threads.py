"""How many CPU threads to compute with: one for each core that no other process is using.

OpenMP's threads spin while they wait for each other, so one thread too many makes a run many times slower.
"""

import os
import sys
import time

import psutil

MAX_THREADS = 8  # Ultralytics' own limit
_WINDOW_SECONDS = 1.5  # long enough that a brief burst elsewhere changes nothing

_ASKED_FOR = os.environ.get("OMP_NUM_THREADS", "")
if _ASKED_FOR == "1" and "ultralytics" in sys.modules:  # its import sets that, so only the first environment tells
    _ASKED_FOR = psutil.Process().environ().get("OMP_NUM_THREADS", "")


def forget_ultralytics_default() -> None:
    """Torch has read the variable by now, and a child process would take it for the user's wish."""
    if not _ASKED_FOR:
        os.environ.pop("OMP_NUM_THREADS", None)


class _IdleCores:
    """How many cores were idle, or busy with this process, over the last window."""

    def __init__(self) -> None:
        self.count, self.last = psutil.cpu_count() or 1, self.read()

    @staticmethod
    def read() -> tuple[float, float]:
        times = psutil.cpu_times()
        return time.monotonic(), times.idle + getattr(times, "iowait", 0.0) + time.process_time()

    def __call__(self) -> int:
        if time.monotonic() - self.last[0] >= _WINDOW_SECONDS:
            (then, free_then), self.last = self.last, self.read()
            self.count = round((self.last[1] - free_then) / (self.last[0] - then) + 0.1)
        return self.count


_idle_cores = _IdleCores()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limit() -> int:
    """Return OMP_NUM_THREADS if the user set it, and otherwise 0."""
    return int(_ASKED_FOR) if _ASKED_FOR.isdecimal() else 0


def thread_count() -> int:
    """Return the user's limit if there is one. Otherwise the answer follows the machine's load."""
    if thread_limit():
        return thread_limit()
    return max(min(usable_cores(), _idle_cores(), MAX_THREADS), 1)
