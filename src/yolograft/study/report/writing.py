"""Writing results.json, the tables, the figures and report.html."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yolograft.engine import exports
from yolograft.engine.model import YOLO
from yolograft.inspect.diff import change_lines
from yolograft.study.jobs import WEIGHTS, file_name
from yolograft.study.planning import Plan
from yolograft.study.report import figures, tables, trained, wording
from yolograft.study.report.diagram import diagram
from yolograft.study.report.templating import render
from yolograft.study.results import gather, runs_of
from yolograft.weights.files import write_whole

PAGE = "report.html"
OUTPUTS = (PAGE, "results.*", "figures")


def write_report(plan: Plan, out: Path, errors: Mapping[Path, str], device: str) -> dict[str, Any]:
    """Return what results.json holds. Each variant is timed and pictured with its first finished run."""
    runs = runs_of(plan, out, errors)
    first = {run["variant"]: run["folder"] for run in reversed(runs) if run["score"] is not None}
    with exports.quiet():
        models = {each.name: YOLO(out / first[each.name] / WEIGHTS) for each in plan.variants if each.name in first}
        results = gather(plan, runs, *trained.measure(models, plan.settings["imgsz"], device))
        try:
            gallery = trained.gallery(models, plan, device)
        except RuntimeError as error:  # heat maps need gradients in eval mode, which no check has tried
            gallery = {}
            results["notes"].append(f"There are no pictures, because drawing them failed: {error}")
    text = json.dumps(results, indent=2, ensure_ascii=False)
    write_whole(out / "results.json", f"{text}\n".encode())
    _write_pages(results, gallery, out)
    return dict(json.loads(text))


def _write_pages(results: Mapping[str, Any], gallery: trained.Gallery, out: Path) -> None:
    for suffix, table in (("md", tables.as_markdown), ("csv", tables.as_csv), ("tex", tables.as_latex)):
        write_whole(out / f"results.{suffix}", table(results).encode())
    variants = results["variants"]
    finished = [index for index, each in enumerate(variants) if each["seeds"]]
    charts = {}
    if finished:
        charts = {"differences": figures.differences(results), "latency": figures.accuracy_and_latency(results)}
    curves = {index: figures.training_curves(results, index) for index in finished if index}
    graphs = dict(enumerate(map(diagram, variants)))
    files = dict(charts)
    for kind, drawn in (("curves", curves), ("graph", graphs)):
        for old in (out / "figures").glob(f"{kind}-[0-9]*-*.svg"):  # of variants that have left the study
            old.unlink()
        files |= {f"{kind}-{index}-{file_name(variants[index]['name'])}": svg for index, svg in drawn.items()}
    for name, svg in files.items():
        write_whole(out / "figures" / f"{name}.svg", svg.encode())
    parts = {"charts": charts, "curves": curves, "graphs": graphs, "gallery": gallery}
    helpers = {"wording": wording, "tables": tables, "change_lines": change_lines, "colours": figures.VERDICT_COLOURS}
    write_whole(out / PAGE, render(PAGE, results=results, **parts, **helpers).encode())
