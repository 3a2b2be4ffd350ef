"""A short fine-tune of a graft: what it kept learns slowly, and what is new at the full rate.

Ultralytics' automatic learning rate undoes trained weights within an epoch. A long run wins that back and ends higher
for it, but a short one ends far below where it began.
"""

from __future__ import annotations

import torch

from yolograft.engine import freshness
from yolograft.engine.networks import Network
from yolograft.weights.report import Report

FULL_RATE_EPOCHS = 20
_MAX_CHANGE = 0.2  # past this, the kept weights have to move to meet the new layers


def note_start(network: Network, source: Network, report: Report | None) -> None:
    """Record on `network`, and so in its checkpoint, which parameters a graft or load has left to be learned."""
    network.__dict__.pop("graft_start", None)
    if report and report.change is not None and report.change < _MAX_CHANGE:
        closed = {name for name, parameter in network.named_parameters() if not parameter.any()}
        earlier = getattr(source, "graft_start", None) or dict(getattr(source, "args", {}))
        new = sorted(freshness.fresh_names(network) | closed)
        network.graft_start = {"new_parameters": new, "imgsz": earlier.get("imgsz")}


def slow_down_kept_weights(optimizer: torch.optim.Optimizer, network: Network, share: float) -> None:
    """Take back all but `share` of each step for the kept weights. With groups, `yolo` could not resume the run."""
    new = set(network.full_rate_parameters)
    kept = [parameter.detach() for name, parameter in network.named_parameters() if name not in new]
    before = [tensor.clone() for tensor in kept]

    def remember(*_: object) -> None:
        torch._foreach_copy_(before, kept)

    optimizer.register_step_pre_hook(remember)
    optimizer.register_step_post_hook(lambda *_: torch._foreach_lerp_(kept, before, 1 - share))
