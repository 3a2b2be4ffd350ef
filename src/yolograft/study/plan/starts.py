"""What the runs of a study start from, and whether two starts make a fair comparison."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from yolograft.data.inventory import Inventory
from yolograft.errors import StudyError
from yolograft.graft import freshness
from yolograft.graph.edits import Swap
from yolograft.graph.value import Graph
from yolograft.model import YOLO
from yolograft.network import folding
from yolograft.network.builder import count_parameters
from yolograft.train import finetuning

UNTRAINED, OTHER_CLASSES, THESE_CLASSES = "untrained", "trained on other classes", "trained on these classes"


@dataclass(frozen=True)
class Start:
    name: str  # as the study writes it
    graph: Graph
    state: str
    checkpoint: bytes = field(repr=False)


def trainable(name: str) -> YOLO:
    model = YOLO(name)
    if not isinstance(model.model, nn.Module):
        raise StudyError("an export cannot be trained. Name a graph, or the checkpoint that it was made from.")
    model.model = folding.training_form(model.model)
    return model


def start_of(name: str, model: YOLO, data: Inventory) -> Start:
    """A checkpoint's graph keeps its classes until training starts, when Ultralytics matches them by name."""
    if not model.ckpt_path:
        return Start(name, model.graph.with_settings(nc=len(data.names), channels=data.channels), UNTRAINED, b"")
    state = THESE_CLASSES if finetuning.knows(model.model, data.names, data.source) else OTHER_CLASSES
    variances = [each for key, each in model.model.state_dict().items() if key.endswith("running_var")]
    if variances and all(each.eq(1).all() for each in variances):  # it has never seen a batch
        state = UNTRAINED
    return Start(name, model.graph, state, Path(model.ckpt_path).read_bytes())


def require_same_footing(start: Start, baseline: Start) -> None:
    if start.state != baseline.state:
        fair = "its .yaml graph" if baseline.state == UNTRAINED else f"a checkpoint that is {baseline.state} too"
        raise StudyError(
            f"the comparison would be unfair: {start.name} is {start.state}, and {baseline.name} is {baseline.state}. "
            f"Give the variant {fair}."
        )


def require_fair_backbone(start: Start, swap: Swap) -> None:
    """Pretraining would otherwise count for the architecture, or its lack against it."""
    if swap.pretrained and start.state == UNTRAINED:
        problem = f"its backbone is pretrained, and {start.name} is untrained. Add pretrained: false to the swap, or"
        raise StudyError(f"the comparison would be unfair: {problem} make the study's model a checkpoint.")
    if not swap.pretrained and start.state != UNTRAINED:
        problem = f"its backbone is untrained, and {start.name} is trained. Give the swap pretrained weights, or"
        raise StudyError(f"the comparison would be unfair: {problem} make the study's model a .yaml graph.")


def require_enough_kept(start: Start, model: YOLO, old: YOLO) -> None:
    """Refuse a variant that can use too little of its checkpoint. A block behind a closed gate loses nothing."""
    layers = model.model.model
    rows = [layers[row.row] for row in (model.report.rows if model.report else ()) if row.start == "fresh"]
    new = {row.get_parameter(name) for row in rows for name in freshness.fresh_in(row)}
    total, drawn = count_parameters(layers), sum(each.numel() for each in new)
    share = drawn / total if total - drawn < count_parameters(old.model) / 2 else 0  # what is only added loses nothing
    # A head that cannot be fitted still predicts if one level of each branch is whole.
    branches = [each if isinstance(each, nn.ModuleList) else [each] for each in layers[-1].children()]
    is_blind = any(all(new.intersection(level.parameters()) for level in levels) for levels in branches if levels)
    if share >= 0.5 or (is_blind and not (model.report and model.report.can_fit_head)):
        lost = f"{share:.0%} of its weights" if share >= 0.5 else "the weights of its head"
        raise StudyError(
            f"the comparison would be unfair: {lost} cannot come from {start.name}, and would start untrained. Give it "
            "a checkpoint of its own, like {model: other.pt}, or compare from scratch, with a .yaml graph as the "
            "study's model."
        )
