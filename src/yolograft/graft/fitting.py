"""Fitting new layers to the outputs of the layers that they replace."""

from __future__ import annotations

import math
import random
import time
from copy import deepcopy
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.swa_utils import update_bn

from yolograft.data import locating, paths
from yolograft.errors import YolograftError
from yolograft.graft import freshness
from yolograft.graft.carry import start_as_identity
from yolograft.graft.report import Report, RowStart
from yolograft.graft.students import Example, HeadStudent, Student
from yolograft.graft.transfer import Transfer
from yolograft.graph.lineage import Lineage
from yolograft.network import networks, samples
from yolograft.network.networks import Network
from yolograft.network.tensors import suits_channels_last

SECONDS = 45  # for all rows together
STEPS = 600  # for each group of rows, unless time runs out first
_IMAGES, _HELD_OUT, _BATCH = 64, 4, 4
_MAX_SIZE = 320
_LEARNING_RATE = 1e-2
_NEVER = 1e12  # seconds


class Images(NamedTuple):
    for_fitting: Tensor
    held_out: Tensor


def training_images(data: str | Path, network: Network, seed: int = 0) -> Images:
    """Return a sample of a data set's training images, or of a folder. Labels play no part."""
    files = _image_files(data)
    if len(files) < 2:
        raise YolograftError(f"data={data} has {len(files)} training images, and fitting needs at least 2.")
    files = random.Random(seed).sample(files, min(len(files), _IMAGES + _HELD_OUT))
    trained_at = dict(getattr(network, "args", {})).get("imgsz", _MAX_SIZE)
    stride = networks.input_stride(network)
    size = max(min(*torch.tensor(trained_at).flatten().tolist(), _MAX_SIZE) // stride, 2) * stride
    images = samples.read_images(files, networks.input_channels(network), size)
    held_out = min(_HELD_OUT, len(files) // 2)
    return Images(images[held_out:], images[:held_out])


def fit_repeatably(new: Network, old: Network, report: Report, data: str | Path, seed: int) -> None:
    """Fit `new`, which `report` has started from `old`, without a time limit. Then any machine takes the same steps."""
    images = training_images(data, old, seed)
    with networks.seeded(seed):
        fit(_transfer(new, old, report, images), report, images.for_fitting, _NEVER)


def estimate_seconds(new: Network, old: Network, report: Report, data: str | Path) -> float:
    """Return how long `fit_repeatably` would take, from one batch for each group of rows."""
    images = training_images(data, old)
    transfer, seconds = _transfer(new, old, report, images), 0.0
    for rows in groups_to_fit(new, report):
        student, began = _student(transfer, rows), time.perf_counter()
        if not student.layers:
            continue
        ((x, target),) = _examples(student, images.for_fitting[:_BATCH], math.inf)
        seconds += (time.perf_counter() - began) * len(images.for_fitting) / _BATCH
        for _ in range(2):  # the first also prepares the kernels
            began = time.perf_counter()
            _find_gradients(student.requires_grad_(), x, target)
        seconds += (time.perf_counter() - began) * STEPS
        student.zero_grad()
    return seconds


def fit(transfer: Transfer, report: Report, images: Tensor, seconds: float) -> None:
    """Fit each group of rows that does not give what the old model did there, from the first to the last."""
    deadline = time.monotonic() + seconds
    groups = groups_to_fit(transfer.new, report)
    for done, rows in enumerate(groups):
        share = (deadline - time.monotonic()) / (len(groups) - done)
        until = time.monotonic() + share
        student = _student(transfer, rows)
        if student.layers and _fit(student, _examples(student, images, until - 0.7 * share), until):
            for row in rows:
                row.start, row.untouched = "fitted", False
                if row.row not in report.added:
                    row.note = "reads another input" if row.is_rewired else ""
    last_fitted = max((row.row for row in report.rows if row.start == "fitted"), default=0)
    for row in report.rows[:last_fitted]:
        if row.start == "fresh":  # a later row has been fitted to what it gives, so it must not be drawn again
            freshness.record(transfer.new.model[row.row], ())
    transfer.measure(report)


def groups_to_fit(network: Network, report: Report) -> list[list[RowStart]]:
    """A row of a new part has no old output to aim at. It is fitted with the rows that it serves, or with the head."""
    *rows, head = report.rows
    graph, loose = networks.graph_of(network), [row for row in rows if row.start == "fresh" or row.is_rewired]
    serving = {row.row for row in loose if row.change is not None}
    for row in reversed(loose):
        if row.row in serving and row.row in report.added:
            serving |= report.added.keys() & graph.rows[row.row].sources
    part_of = [*accumulate(int(not {row.row - 1, row.row} <= report.added.keys()) for row in rows)]  # or a lone row
    groups = [[row for row in part if row.row in serving] for _, part in groupby(loose, lambda row: part_of[row.row])]
    groups = [group for group in groups if any([*network.model[row.row].parameters()] for row in group)]
    if report.can_fit_head and (head.start == "fresh" or (head.is_rewired and freshness.fresh_in(network.model[-1]))):
        groups.append([*(row for row in loose if row.row in report.added and row.row not in serving), head])
    return groups


def _transfer(new: Network, old: Network, report: Report, images: Images) -> Transfer:
    lineage = Lineage(networks.graph_of(new), report.pairs, report.added)
    return Transfer(freshness.copy_of(old), new.eval(), images.held_out, lineage, report.settings)


def _student(transfer: Transfer, rows: list[RowStart]) -> Student:
    *before, last = numbers = [row.row for row in rows]
    return HeadStudent(transfer, before) if last == len(transfer.new.model) - 1 else Student(transfer, numbers)


def _image_files(data: str | Path) -> list[str]:
    named = locating.local_path(data)
    if named.is_dir():
        sources = paths.find(named, "train") or paths.find(named, "images/train") or named
        return paths.list_images(sources)[0]
    return paths.list_images(locating.open_data_file(data, split="train")["train"])[0]


@torch.no_grad()
def _examples(student: Student, images: Tensor, until: float) -> list[Example]:
    examples: list[Example] = []
    for batch in images.split(_BATCH):
        if examples and time.monotonic() > until:
            break
        examples.append(student.example(batch))
    return examples


def _fit(student: Student, examples: list[Example], until: float) -> bool:
    """Minimise the student's loss, and return whether that helped. If not, its layers are left as they were."""
    layers = student.layers
    before, error_before = deepcopy(layers.state_dict()), _error(student, examples)
    if len(layers) == 1 and start_as_identity(layers[0]) and _error(student, examples) > error_before:
        layers.load_state_dict(before)
    optimizer = torch.optim.Adam(layers.requires_grad_().parameters(), betas=(0.9, 0.99))
    if suits_channels_last(layers):
        layers.to(memory_format=torch.channels_last)
    began = time.monotonic()
    student.train()
    for step in range(STEPS):
        progress = max((step + 0.5) / STEPS, (time.monotonic() - began) / max(0.9 * (until - began), 1e-3))
        if progress >= 1:
            break
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(progress / 0.05, (1 - progress) / 0.95)
        optimizer.zero_grad()
        _find_gradients(student, *examples[step % len(examples)])
        optimizer.step()
    optimizer.zero_grad()
    update_bn(examples, student)
    student.eval().to(memory_format=torch.contiguous_format)
    helped = _error(student, examples) < error_before
    if not helped:
        layers.load_state_dict(before)
    return helped


@torch.enable_grad()
def _find_gradients(student: Student, x: Any, target: Any) -> None:
    student.loss(student(x), target).backward(inputs=list(student.parameters()))


@torch.no_grad()
def _error(student: Student, examples: list[Example]) -> float:
    return sum(student.loss(student.eval()(x), target).item() for x, target in examples[:2])
