"""A place where runs go one after another, on one device and with a fixed number of threads."""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

from yolograft.study.run.jobs import Job, Outcome

CAN_FORK = sys.platform == "linux"  # elsewhere, a process that has imported torch cannot be forked safely
# Unlike multiprocessing, this does not run the user's script again. Nor can the working folder hide a module.
_PROGRAM = (
    "import sys; sys.path[:] = filter(None, sys.path); from yolograft.study.run.worker import serve; "
    "serve(*sys.argv[1:])"
)


class Launcher:
    """Holds a process of worker.py. When either end of the pipes dies, so does the run."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self.threads = device, threads
        self._lock, self._is_stopped = threading.Lock(), False
        self._start()

    def run(self, job: Job, folder: Path) -> Iterator[float | Outcome]:
        """Yield the fraction of the run that is done, twice a second, and last its outcome."""
        with self._lock:
            if self._process.poll() is not None and not self._is_stopped:
                self._release()
                self._start()
        shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
        folder.mkdir(parents=True, exist_ok=True)
        requests, answers = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        try:
            pickle.dump((job, folder), requests)
            requests.flush()
            while not isinstance(answer := pickle.load(answers), Outcome):
                yield answer
        except (EOFError, OSError, pickle.UnpicklingError):
            answer = Outcome(error=self._last_words(), was_killed=True)
        yield answer

    def stop(self) -> None:
        """End the run in progress, from any thread."""
        with self._lock:
            self._is_stopped = True
            self._process.kill()

    def close(self) -> None:
        self.stop()
        self._release()

    def _start(self) -> None:
        environment = {
            **os.environ,
            "OMP_NUM_THREADS": str(self.threads),  # rounding depends on it, and unset it would follow the load
            "PYTHONPATH": os.pathsep.join(sys.path),  # for what the user's blocks import
            "PYTHONIOENCODING": "utf-8",
        }
        start_method = "fork" if CAN_FORK and self.device == "cpu" else "spawn"
        command = [sys.executable, "-c", _PROGRAM, self.device, start_method]
        self._errors = TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, env=environment
        )

    def _release(self) -> None:
        with suppress(OSError), self._errors, self._process:  # leaving them closes the pipes and waits
            pass

    def _last_words(self) -> str:
        self._process.kill()
        self._process.wait()
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return " ".join(["The process that starts runs has died.", *lines[-1:]])
