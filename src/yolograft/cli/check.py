"""`yolograft check`."""

from typing import Any

from yolograft.cli.options import Options
from yolograft.cli.printing import giga, listed, print_table, show
from yolograft.engine.command import log_to_stderr
from yolograft.engine.model import YOLO
from yolograft.errors import GraphError
from yolograft.inspect.check import check


def run(words: list[str]) -> int:
    options = Options("check", words, ["model", "imgsz", "export", "json"])
    (name,) = options.models(1, "yolograft check model=my.yaml")
    export = options.text("export").lower()
    formats = [] if export in ("none", "false") else export.split(",") if export else None
    with log_to_stderr():
        try:
            result = check(YOLO(name, blocks=options.block_files), options.number("imgsz", 640), formats)
        except GraphError as error:
            if not options.flag("json"):
                raise
            fault = {"kind": "graph", "row": getattr(error, "row", None), "message": str(error)}
            result = {"model": name, "rows": [], "faults": [fault]}
    show(result, options.flag("json"), _print)
    return 1 if result["faults"] else 0


def _print(result: dict[str, Any]) -> None:
    def costs(of: dict[str, Any]) -> list[str]:
        return [f"{of['parameters']:,}", f"{of['folded_parameters']:,}", giga(of["flops"]), giga(of["folded_flops"])]

    scale = f", scale {result['scale']}" if result["scale"] else ""
    print(f"{result['model']}{scale}, on one image of {result['imgsz']}×{result['imgsz']}\n")
    rows = [
        [row["row"], listed(row["from"]), row["layer"], "×".join(map(str, row["shape"] or [])), *costs(row)]
        for row in result["rows"]
    ]
    headers = ["row", "from", "block", "output", "parameters", "folded", "GFLOPs", "folded"]
    print_table(headers, [*rows, ["", "", "total", "", *costs(result)]], numeric=(0, 3, 4, 5, 6, 7))
    print()
    for fault in result["faults"]:
        print(f"FAULT ({fault['kind']}): {fault['message']}")
    if not result["faults"]:
        tried = ["wiring", "gradients", "half precision", "folding", *(f"{name} export" for name in result["exports"])]
        print(f"No faults in {', '.join(tried)}.")
