"""What `import yolograft` teaches stock Ultralytics: our graphs, and the class of the networks that they give."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, SupportsIndex

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook
from ultralytics.nn import tasks

import yolograft
from yolograft.checkpoints import opening, records
from yolograft.compat import seams
from yolograft.errors import BlockError
from yolograft.graft import class_names, loading
from yolograft.graph.reading import graph_from_dict
from yolograft.graph.writing import graph_to_dict
from yolograft.network import catalogue, class_width, criteria, folding, graphs, head_kinds, networks, origins

_guess_model_task = seams.find("nn.tasks:guess_model_task")


def yaml_model_load(path: str | Path) -> Any:
    if seams.is_in_charge() or graphs.is_our_file(path):
        return graph_to_dict(graphs.load_graph(path))
    return seams.yaml_model_load(path)


def parse_model(d: dict[str, Any], ch: int, verbose: bool = True) -> Any:
    graph = graphs.our_graph(d)
    if graph is None:
        return seams.parse_model(d, ch, verbose)
    rows, needed = networks.parse_and_stamp(graph.with_settings(channels=ch), verbose)
    origins.note(rows, graph_from_dict(d))
    vars(rows)["pinned"] = [part for part in rows.modules() if "built_inplace" in vars(part)]
    return rows, needed


def guess_model_task(model: Any) -> Any:
    """Ultralytics goes by the name of a graph's head, and a registered head can have any."""
    values = model if isinstance(model, dict) else getattr(model, "yaml", None)
    with suppress(LookupError, TypeError, AttributeError, BlockError):  # not a graph, or not one that we can build
        if values and (entry := catalogue.lookup(values["head"][-1][2])).is_own_head:
            return head_kinds.task_of(entry.module) or "detect"
    return _guess_model_task(model)


class OwnNetwork(tasks.BaseModel):
    """Stands behind the class of every network that our builder made, such as DetectionModel."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        # Ultralytics turns on every `inplace` flag in a checkpoint, so an activation could overwrite a shared input.
        for part in self.model.pinned:
            part.inplace = part.built_inplace
        return super().forward(*args, **kwargs)

    def fuse(self, verbose: bool = True, imgsz: int | list[int] = 640) -> Any:
        return folding.fold(self, verbose, imgsz)

    def is_fused(self) -> bool:
        return folding.is_folded(self)

    def load(self, weights: Any, verbose: bool = True) -> None:
        loading.load_weights(self, opening.as_weights(weights), verbose)

    def _remap_cls_by_names(self, csd: dict[str, Tensor], src_model: nn.Module, verbose: bool = True) -> int:
        """Ultralytics' own fails on a class branch that is not laid out as the stock one."""
        head = self.model[-1]
        if isinstance(head, tasks.Detect) and class_width.width_of(head) is None:
            return class_names.load_matching(self, csd, getattr(src_model, "names", None))
        return super()._remap_cls_by_names(csd, src_model, verbose)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Wherever Ultralytics pickles this, our record is written. A user's class travels whole, to DDP workers."""
        kind = seams.original_class(self)
        if kind.__module__ == tasks.__name__:
            return yolograft.restore_model, (records.to_record(self),)
        return _blank, (kind,), vars(self)

    # The copy module falls back on __reduce_ex__, which would rebuild the network for every copy.
    def __copy__(self) -> OwnNetwork:
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self))
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> OwnNetwork:
        copy = memo[id(self)] = object.__new__(type(self))
        state = self.__getstate__() if hasattr(self, "__getstate__") else vars(self)
        copy.__setstate__(deepcopy(state, memo))
        return copy


class OwnSemanticNetwork(OwnNetwork, tasks.SemanticSegmentationModel):
    def init_criterion(self) -> Any:
        """A head of ours brings its own loss."""
        criterion = getattr(self.model[-1], "criterion", None)
        return criterion(self) if criterion else super().init_criterion()


class ChosenLosses(seams.Mixin):
    """Stands in front of that class, because each task's `init_criterion`, or a user's, would hide one behind it."""

    def init_criterion(self) -> Any:
        return criteria.with_chosen_losses(super().init_criterion(), self)


def own_class(kind: type) -> type:
    own = seams.behind(OwnSemanticNetwork if issubclass(kind, tasks.SemanticSegmentationModel) else OwnNetwork, kind)
    return kind if own is kind else _with_chosen_losses(own, kind)


@cache
def _with_chosen_losses(own: type, original: type) -> type:
    return type(own.__name__, (ChosenLosses, own), {"_original": original})


def _blank(kind: type) -> Any:
    return object.__new__(own_class(kind))


def _adopt(owner: nn.Module, name: str, child: nn.Module) -> None:
    """Ultralytics, or a user's trainer, chooses a network's class. It gets ours as it receives our layers."""
    if name == "model" and isinstance(owner, tasks.BaseModel) and hasattr(child, "is_ours"):
        owner.__class__ = own_class(type(owner))
    elif name == "model" and isinstance(child, OwnNetwork) and not hasattr(type(owner), "__deepcopy__"):
        vars(owner)["__deepcopy__"] = None  # or a YOLO would hand out the network's, and a copy be the network alone


register_module_module_registration_hook(_adopt)
torch.serialization.add_safe_globals([yolograft.restore_model])
