"""Keeping a report that the next one will not contain, as after an upgrade or a change of settings."""

from __future__ import annotations

import json
import shutil
from datetime import datetime
from pathlib import Path
from typing import Any

from yolograft.study.plan.planning import Plan
from yolograft.study.report.writing import OUTPUTS, RESULTS
from yolograft.study.run.training import package_versions


def keep_earlier_report(plan: Plan, out: Path, dry: bool) -> str:
    """Copy the report in `out` aside if it has runs that `plan` lacks, and return what to say about that."""
    try:
        results = json.loads((out / RESULTS).read_bytes())
    except (FileNotFoundError, ValueError):
        return ""
    planned = {job.folder.as_posix() for job in plan.jobs}
    left_out = [run for run in results["runs"] if run["score"] is not None and run["folder"] not in planned]
    if not left_out:
        return ""
    home = out / "earlier" / f"{datetime.fromtimestamp((out / RESULTS).stat().st_mtime):%Y-%m-%d-%H%M%S}"
    if not dry:
        home.mkdir(parents=True, exist_ok=True)
        for path in (path for pattern in OUTPUTS for path in out.glob(pattern)):
            if path.is_dir():
                shutil.copytree(path, home / path.name, dirs_exist_ok=True)
            else:
                shutil.copyfile(path, home / path.name)
    return (
        f"{len(left_out)} run(s) of the last report cannot be used, after a change in {_changed(results, plan)}. "
        f"That report {'would be' if dry else 'is'} kept in {home}"
    )


def _changed(results: dict[str, Any], plan: Plan) -> str:
    old, new = results["settings"], json.loads(json.dumps(plan.settings))
    changed = [f"the version of {name}" for name, now in package_versions().items() if results["versions"][name] != now]
    changed += [key for key in {**old, **new} if old.get(key) != new.get(key)]
    changed += ["the data set"] * (results["data"]["digest"] != plan.data.digest)
    return ", ".join(changed) or "the model, the seeds, a variant or its code"
