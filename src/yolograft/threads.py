"""How many CPU threads to compute with. Importing this has to come before torch, to have its full effect."""

import os
import sys
from functools import cache

import psutil

FAST_VARIABLE = "YOLOGRAFT_FAST"
_MAX_THREADS = 16  # these small networks gain nothing from more


def is_fast() -> bool:
    """Whether the fast paths are on. YOLOGRAFT_FAST=0 turns all of them off."""
    return os.environ.get(FAST_VARIABLE, "1").lower() not in ("0", "false", "no", "off")


# Importing Ultralytics sets this variable to 1, so afterwards only the process's first environment tells.
_ASKED_FOR = (psutil.Process().environ() if "ultralytics" in sys.modules else os.environ).get("OMP_NUM_THREADS", "")
# OpenMP's threads spin while they wait for each other. With another busy process on their cores that is many times
# slower than sleeping, and it can only be shortened before torch loads.
_SPINS_BRIEFLY = is_fast() and "torch" not in sys.modules
if _SPINS_BRIEFLY:
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")


@cache
def thread_count() -> int:
    """Return OMP_NUM_THREADS if the user set it, and otherwise one thread for each core that we may use."""
    if _ASKED_FOR.isdecimal() and int(_ASKED_FOR):
        return int(_ASKED_FOR)
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    # Where there are few logical cores, their second hardware thread still helps.
    count = min(allowed, max(psutil.cpu_count(logical=False) or allowed, 4), _MAX_THREADS)
    if not _SPINS_BRIEFLY:
        count = min(count, round(psutil.cpu_count() * (1 - psutil.cpu_percent(0.1) / 100)))
    return max(count, 1)
