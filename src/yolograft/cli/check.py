"""`yolograft check`."""

from typing import Any

from yolograft.cli.options import Options
from yolograft.cli.printing import giga, listed, print_table, show
from yolograft.compat.log import log_to_stderr
from yolograft.errors import GraphError
from yolograft.graph.value import place
from yolograft.inspect.check import check
from yolograft.inspect.data import check_data
from yolograft.model import YOLO


def run(words: list[str]) -> int:
    options = Options("check", words, ["model", "data", "task", "imgsz", "export", "json"])
    result: dict[str, Any] = {"faults": []}
    task, data = options.text("task"), options.text("data")
    with log_to_stderr():
        if options.all("model") or options.bare or not data:
            result, task = _check_model(options)
        if data:
            result["data"] = check_data(data, task or None, result.get("strides", ()), options.number("imgsz", 640))
            result["faults"] += [{"kind": "data", **fault} for fault in result["data"].pop("faults")]
    show(result, options.flag("json"), _print)
    return 1 if result["faults"] else 0


def _check_model(options: Options) -> tuple[dict[str, Any], str]:
    (name,) = options.models(1, "yolograft check model=my.yaml, or yolograft check data=data.yaml")
    export = options.text("export").lower()
    formats = [] if export in ("none", "false") else export.split(",") if export else None
    try:
        model = YOLO(name, blocks=options.block_files)
        return check(model, options.number("imgsz", 640), formats), model.task
    except GraphError as error:
        if not options.flag("json"):
            raise
        fault = {"kind": "graph", "row": getattr(error, "row", None), "message": str(error)}
        return {"model": name, "rows": [], "faults": [fault]}, options.text("task")


def _print(result: dict[str, Any]) -> None:
    tried = []
    if "model" in result:
        _print_model(result)
        tried += ["wiring", "gradients", "half precision", "folding", *(f"{name} export" for name in result["exports"])]
    if "data" in result:
        _print_data(result["data"])
        _print_levels(result["data"]["levels"], result.get("imgsz"))
        tried += ["images", "labels"]
    for fault in result["faults"]:
        print(f"FAULT ({fault['kind']}): {_with_place(fault)}")
    if advice := result.get("data", {}).get("advice"):
        print(advice)
    if not result["faults"]:
        print(f"No faults in {', '.join(tried)}.")


def _with_place(problem: dict[str, Any]) -> str:
    return (f"{place(problem['file'], problem['line'])}: " if "file" in problem else "") + str(problem["message"])


def _print_data(result: dict[str, Any]) -> None:
    splits = result["splits"]
    print(f"{result['file']}, for the task {result['task']}, with classes counted in {result['unit']}\n")
    totals = [[kind, "", *(f"{split[kind]:,}" for split in splits.values())] for kind in ("images", "background")]
    classes = [
        [f"class {number}", name, *(f"{split['classes'][number]:,}" for split in splits.values())]
        for number, name in enumerate(result["names"])
    ]
    print_table(["", "name", *splits], [*totals, *classes], numeric=range(2, 2 + len(splits)))
    print()
    for warning in result["warnings"]:
        print(f"Warning: {_with_place(warning)}")


def _print_levels(levels: list[dict[str, Any]], imgsz: int | None) -> None:
    if not (total := sum(level["boxes"] for level in levels)):
        return
    ends = [*(f"to {level['from_pixels']}" for level in levels[1:]), "or more"]
    rows = [
        [
            level["level"],
            level["stride"],
            f"{level['from_pixels']} {end}",
            f"{level['boxes']:,}",
            f"{level['boxes'] / total:.0%}",
            "yes" if level["in_head"] else "no",
        ]
        for level, end in zip(levels, ends, strict=True)
    ]
    print(f"Training boxes by the level that suits their size, at imgsz={imgsz}\n")
    print_table(["level", "stride", "size in pixels", "boxes", "share", "in the head"], rows, numeric=(1, 3, 4))
    print(
        "\nA box whose level the head lacks goes to the nearest one. 'yolograft graft levels=...' changes the levels.\n"
    )


def _print_model(result: dict[str, Any]) -> None:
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
