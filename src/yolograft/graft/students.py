"""What is fitted at one time, and what it aims at: rows at the old rows' outputs, or a head at the old predictions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from yolograft.graft import freshness, head_targets
from yolograft.graft.transfer import Transfer
from yolograft.graph.value import IMAGE
from yolograft.network import samples
from yolograft.network.tensors import tensors_in

Example = tuple[dict[int, Any], Any]  # the outputs of earlier rows, and the target for them


class Student(nn.Module):
    """`layers` are those that learn. The inputs come from the new network, so they make up for earlier errors too."""

    def __init__(self, transfer: Transfer, rows: Sequence[int]) -> None:
        super().__init__()
        self.transfer, self.rows, graph = transfer, list[int](), transfer.new_graph
        for index in rows:  # what comes before the first weights is computed only once
            if [*transfer.new.model[index].parameters()] or set(graph.rows[index].sources) & set(self.rows):
                self.rows.append(index)
        self.layers = nn.ModuleList(transfer.new.model[index] for index in self.rows)
        self.aims = {index: old for index in self.rows if (old := transfer.lineage.behind(index)) is not None}

    def example(self, images: Tensor) -> Example:
        old = [*samples.row_outputs(self.transfer.old, images, max(self.aims.values()) + 1), images]
        return self._inputs(images, self.rows), [old[row] for row in self.aims.values()]

    def forward(self, given: Mapping[int, Any]) -> Any:
        outputs = self._outputs(given)
        return [outputs[index] for index in self.aims]

    def loss(self, output: Any, target: Any) -> Tensor:
        """Each output counts alike, whatever its size."""
        pairs = zip(tensors_in(output), tensors_in(target), strict=True)
        return torch.stack([functional.mse_loss(own, old) / (old.square().mean() + 1e-12) for own, old in pairs]).sum()

    def _inputs(self, images: Tensor, readers: Iterable[int]) -> dict[int, Any]:
        graph = self.transfer.new_graph
        rows = {source for index in readers for source in graph.rows[index].sources} - set(self.rows)
        images = samples.with_channels(images, graph.channels)
        outputs = samples.row_outputs(self.transfer.new, images, max(rows) + 1)
        return {row: images if row == IMAGE else outputs[row] for row in rows}

    def _outputs(self, given: Mapping[int, Any]) -> dict[int, Any]:
        outputs = dict(given)
        for index in self.rows:
            layer, source = self.transfer.new.model[index], self.transfer.new_graph.rows[index].source
            outputs[index] = layer([outputs[at] for at in source] if isinstance(source, tuple) else outputs[source])
        return outputs


class HeadStudent(Student):
    """`rows` serve only a new level. Only the head's parts with fresh weights learn, so kept levels stay."""

    def __init__(self, transfer: Transfer, rows: Sequence[int]) -> None:
        super().__init__(transfer, rows)
        head = transfer.new.model[-1]
        fresh = {head.get_parameter(name) for name in freshness.fresh_in(head)} - {*head.dfl.parameters()}
        own, old = (getattr(each, "proto", nn.Identity()) for each in (head, transfer.old.model[-1]))
        if own.state_dict().keys() != old.state_dict().keys():  # the prototypes have lost a level
            fresh.update(own.parameters())
        parts = [part for child in head.children() for part in (child if isinstance(child, nn.ModuleList) else [child])]
        self.layers.extend(part for part in parts if fresh.intersection(part.parameters()))

    def example(self, images: Tensor) -> Example:
        old, strides = self.transfer.old, [level.shape.stride for level in self.transfer.head.levels]
        predictions = head_targets.by_branch(old.model[-1], old(images)[-1])
        targets = head_targets.at_strides(predictions, old.stride.tolist(), strides, images.shape[2:])
        return self._inputs(images, [*self.rows, -1]), targets

    def forward(self, given: Mapping[int, Any]) -> Any:
        head, outputs = self.transfer.new.model[-1], self._outputs(given)
        head.training = True  # only of the head itself, which then decodes nothing
        try:
            return head_targets.by_branch(head, head([outputs[at] for at in self.transfer.new_graph.rows[-1].sources]))
        finally:
            head.training = False

    def loss(self, output: Any, target: Any) -> Tensor:
        return head_targets.loss(output, target)
