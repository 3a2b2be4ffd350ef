"""`yolograft diff`."""

from typing import Any

from yolograft.cli.options import Options
from yolograft.cli.printing import giga, listed, print_table, show
from yolograft.engine.command import log_to_stderr
from yolograft.engine.model import YOLO
from yolograft.inspect.diff import diff


def run(words: list[str]) -> int:
    options = Options("diff", words, ["imgsz", "json"])
    names = options.models(2, "yolograft diff yolov13n.yaml yolov13n-GnConv.yaml")
    with log_to_stderr():
        a, b = (YOLO(name, blocks=options.block_files) for name in names)
        result = diff(a, b, options.number("imgsz", 640))
    show(result, options.flag("json"), _print)
    return 0


def _print(result: dict[str, Any]) -> None:
    print(f"{result['a']} -> {result['b']}")
    sections = {
        "Settings": [f"{key}: {each['before']} -> {each['after']}" for key, each in result["settings"].items()],
        "Blocks": [_block_line(change) for change in result["blocks"]],
        "Wiring": [
            f"{_row(change)}: its input moved from {listed(change['before'])} to {listed(change['after'])}"
            for change in result["wiring"]
        ],
    }
    for title, lines in sections.items():
        print(f"\n{title}", *(lines or ["the same"]), sep="\n  ")
    rows = []
    for key, cost in result["cost"].items():
        text = giga if key.endswith("flops") else "{:,}".format
        sign = "-" if cost["change"] < 0 else "+"
        share = f"{cost['change'] / cost['before']:+.1%}"
        name = key.replace("_", " ").replace("flops", f"GFLOPs at {result['imgsz']}")
        rows.append([name, text(cost["before"]), text(cost["after"]), sign + text(abs(cost["change"])), share])
    print()
    print_table(["Cost", "before", "after", "change", ""], rows, numeric=range(1, 5))


def _row(change: dict[str, Any]) -> str:
    return f"row {change['row']}" + (f" (was {change['old_row']})" if change["row"] != change["old_row"] else "")


def _block_line(change: dict[str, Any]) -> str:
    if change["change"] == "inserted":
        return f"row {change['row']}: inserted {change['after']}"
    if change["change"] == "removed":
        return f"old row {change['old_row']}: removed {change['before']}"
    return f"{_row(change)}: {change['before']} -> {change['after']}"
