"""What a trained model scores with a new backbone, levels, neck or head, before any training.

    python benchmarks/parts.py best.pt data.yaml

Each fit takes all of its steps, as in a study, so that the scores do not depend on the speed of the machine.
"""

from __future__ import annotations

import argparse
from tempfile import TemporaryDirectory

from yolograft import YOLO, Levels, Swap
from yolograft.graft import fitting
from yolograft.network.builder import count_parameters

EDITS = [
    Swap("backbone", "timm/resnet18.a1_in1k"),
    Levels("P2", "P3", "P4", "P5"),
    Levels("P3", "P4"),
    *(Swap("neck", name) for name in ("BiFPN", "Slim-neck", "ASF")),
    *(Swap("head", name) for name in ("LSCD", "ASFF", "DyHead")),
]


def score(model: YOLO, data: str) -> str:
    with TemporaryDirectory() as folder:
        return f"{100 * model.val(data=data, imgsz=320, batch=8, plots=False, project=folder).box.map:5.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("data")
    options = parser.parse_args()
    base, lines = YOLO(options.checkpoint), []
    lines.append(
        f"{'unchanged':<32} {count_parameters(base.model):>10,} {score(YOLO(options.checkpoint), options.data)}"
    )
    for edit in EDITS:
        model, fitted = base.graft(edit), ""
        line = f"{edit!s:<32} {count_parameters(model.model):>10,}"
        if model.report and fitting.groups_to_fit(model.model, model.report):
            fitting.fit_repeatably(model.model, base.model, model.report, options.data, seed=0)
            fitted, model = score(model, options.data), base.graft(edit)
        lines.append(f"{line} {score(model, options.data)} {fitted}")
    print(f"{'':<32} parameters  bare fitted", *lines, sep="\n")


if __name__ == "__main__":
    main()
