"""`yolograft graft`."""

from __future__ import annotations

from pathlib import Path

from yolograft.checkpoints import saving
from yolograft.cli.options import Options
from yolograft.errors import YolograftError
from yolograft.graft import grafting, pretrained
from yolograft.graph.edits import KINDS, parse_edit
from yolograft.model import YOLO
from yolograft.network import graphs


def run(words: list[str]) -> int:
    options = Options("graft", words, ["model", "out", "data", *KINDS])
    (name,) = options.models(1, f"yolograft graft model=best.pt {KINDS['replace'].in_a_command} out=grafted.pt")
    edits = [parse_edit(key, value) for key, value in options.pairs if key in KINDS]
    swap = pretrained.backbone_swap(edits)
    has_weights = Path(name).suffix.lower() not in graphs.GRAPH_SUFFIXES or (swap and swap.pretrained)
    suffix = ".pt" if has_weights else ".yaml"
    out = Path(options.text("out", grafting.grafted_stem(name) + suffix)).expanduser()
    saving.check_destination(out)
    if swap and swap.pretrained and out.suffix.lower() in graphs.GRAPH_SUFFIXES:
        raise YolograftError(
            f"{out} cannot hold the backbone's weights. Name a .pt file, or add :pretrained=False to the swap."
        )
    if out.exists() and (not options.text("out") or (Path(name).exists() and out.samefile(name))):
        raise YolograftError(f"{out} would be overwritten. Give another name with out=.")
    YOLO(name, blocks=options.block_files).graft(*edits, data=options.text("data") or None).save(out)
    print(f"Saved {out}")
    return 0
