"""What is fitted at one time, and what it aims at: rows at the old rows' outputs, or a head at the old predictions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.graft import freshness
from yolograft.graft.transfer import Transfer
from yolograft.graph.value import IMAGE
from yolograft.network import samples
from yolograft.network.tensors import tensors_in

Example = tuple[Any, Any]  # inputs, and the target for them
Predictions = dict[str, Tensor]  # of one branch of a head, each as [images, values, anchors]


class Student(nn.Module, ABC):
    """`layers` are those that learn. The inputs come from the new network, so they make up for earlier errors too."""

    def __init__(self, transfer: Transfer, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.transfer, self.layers = transfer, nn.ModuleList(layers)

    @abstractmethod
    def example(self, images: Tensor) -> Example: ...

    @abstractmethod
    def loss(self, output: Any, target: Any) -> Tensor: ...

    def _new_outputs(self, images: Tensor, rows: Iterable[int]) -> dict[int, Any]:
        images, rows = samples.with_channels(images, self.transfer.new_graph.channels), set(rows)
        outputs = samples.row_outputs(self.transfer.new, images, max(rows) + 1)
        return {row: images if row == IMAGE else outputs[row] for row in rows}


class RowStudent(Student):
    def __init__(self, transfer: Transfer, rows: Sequence[int]) -> None:
        self.rows, graph = list[int](), transfer.new_graph
        for index in rows:  # what comes before the first weights is computed only once
            if [*transfer.new.model[index].parameters()] or set(graph.rows[index].sources) & set(self.rows):
                self.rows.append(index)
        super().__init__(transfer, [transfer.new.model[index] for index in self.rows])
        self.aims = {index: old for index in self.rows if (old := transfer.lineage.behind(index)) is not None}

    def example(self, images: Tensor) -> Example:
        sources = {source for index in self.rows for source in self.transfer.new_graph.rows[index].sources}
        old = [*samples.row_outputs(self.transfer.old, images, max(self.aims.values()) + 1), images]
        return self._new_outputs(images, sources - set(self.rows)), [old[row] for row in self.aims.values()]

    def forward(self, given: Mapping[int, Any]) -> list[Any]:
        outputs = dict(given)
        for index, layer in zip(self.rows, self.layers, strict=True):
            source = self.transfer.new_graph.rows[index].source
            outputs[index] = layer([outputs[at] for at in source] if isinstance(source, tuple) else outputs[source])
        return [outputs[index] for index in self.aims]

    def loss(self, output: Any, target: Any) -> Tensor:
        """Each output counts alike, whatever its size."""
        pairs = zip(tensors_in(output), tensors_in(target), strict=True)
        return torch.stack([functional.mse_loss(own, old) / (old.square().mean() + 1e-12) for own, old in pairs]).sum()


class HeadStudent(Student):
    """Only the parts with fresh weights learn, so a level that was kept stays as it is."""

    def __init__(self, transfer: Transfer) -> None:
        head = transfer.new.model[-1]
        fresh = {head.get_parameter(name) for name in freshness.fresh_in(head)}
        parts = [part for child in head.children() for part in (child if isinstance(child, nn.ModuleList) else [child])]
        super().__init__(transfer, [part for part in parts if fresh.intersection(part.parameters())])

    def example(self, images: Tensor) -> Example:
        sources = self.transfer.new_graph.rows[-1].sources
        known = self._new_outputs(images, sources)
        old = _branches(samples.row_outputs(self.transfer.old, images)[-1][-1])
        targets = {name: self._at_new_levels(branch, images) for name, branch in old.items()}
        return {"maps": [known[source] for source in sources]}, targets

    def forward(self, given: Mapping[str, Any]) -> dict[str, Predictions]:
        head = self.transfer.new.model[-1]
        head.training = True  # only of the head itself, which then decodes nothing
        try:
            return _branches(head(list(given["maps"])))
        finally:
            head.training = False

    def loss(self, output: Any, target: Any) -> Tensor:
        """Scores count everywhere. Boxes, masks and keypoints count as far as the old head saw an object there."""
        weight = target["one2many"]["scores"].amax(1, keepdim=True)
        terms = []
        for name, own in output.items():
            old = target.get(name, target["one2many"])
            for key in (key for key in own if key in old and own[key].shape == old[key].shape):
                if key == "scores":
                    errors = functional.binary_cross_entropy_with_logits(own[key], old[key], reduction="none")
                    terms.append(errors.sum() / old[key].sum().clamp(min=1))
                elif own[key].ndim == 3:
                    errors = weight * functional.smooth_l1_loss(own[key], old[key], reduction="none", beta=0.1)
                    terms.append(errors.mean(1).sum() / weight.sum().clamp(min=1))
                else:
                    terms.append(functional.mse_loss(own[key], old[key]))
        return torch.stack(terms).sum()

    def _at_new_levels(self, old: Predictions, images: Tensor) -> Predictions:
        """Scores become probabilities, so that zeros say "nothing" for a level that the old head lacks."""
        transfer, area = self.transfer, images[0, 0].numel()
        old_sizes, sizes = (
            [round(area / level.shape.stride**2) for level in head.levels]
            for head in (transfer.old_head, transfer.head)
        )
        moved = {**old, "scores": old["scores"].sigmoid()}
        for key, values in moved.items():
            if values.ndim == 3:
                levels = values.split(old_sizes, 2)
                chosen = zip(transfer.levels_at_old_strides(), sizes, strict=True)
                moved[key] = torch.cat(
                    [values.new_zeros(*values.shape[:2], size) if at is None else levels[at] for at, size in chosen], 2
                )
        return moved


def _branches(predictions: Mapping[str, Any]) -> dict[str, Predictions]:
    branches = predictions if "one2many" in predictions else {"one2many": predictions}
    return {
        name: {key: next(tensors_in(value)) for key, value in branch.items() if key != "feats"}
        for name, branch in branches.items()
    }
