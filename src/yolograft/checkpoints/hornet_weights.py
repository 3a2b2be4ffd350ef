"""The ImageNet classifiers of HorNet's authors (github.com/raoyongming/HorNet), placed in a graph's backbone."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from yolograft.blocks.algebra import Affine, precise
from yolograft.blocks.gcnet import InputNorm
from yolograft.blocks.hornet.horblock import HorBlock
from yolograft.blocks.hornet.stages import HorNetDownsample, HorNetStem
from yolograft.errors import CheckpointError
from yolograft.network import networks
from yolograft.network.networks import Network
from yolograft.network.tensors import shapes_of

_STEM = "downsample_layers.0.0.weight"
_GATE_CONSTANT = 1 / 3  # in each of their models, and not in their files


def are_the_authors(tensors: Mapping[str, Tensor]) -> bool:
    return _STEM in tensors and "stages.0.0.gnconv.proj_in.weight" in tensors


def placements(network: Network, tensors: Mapping[str, Tensor]) -> list[tuple[int, nn.Module, dict[str, Tensor]]]:
    """Return each HorNet module of the backbone, with its row and its state. Refuse if any does not fit."""
    graph, placed = networks.graph_of(network), []
    stages = list(_stages(network))
    if not stages:
        raise CheckpointError(
            f"These are HorNet's ImageNet weights, and {graph.name} has no HorNetStem in its backbone. Load them "
            "into a graph like yolo26n-HorNet.yaml."
        )

    def refusal(row: int, cause: str) -> CheckpointError:
        return CheckpointError(f"{graph.locate(row)}: these HorNet weights do not fit. {cause}")

    for number, ((first_row, opener), *blocks) in enumerate(stages):
        depth = len({key.partition(".")[0] for key in _under(tensors, f"stages.{number}.")})
        if depth != len(blocks):
            cause = f"They have {depth} HorBlocks in stage {number + 1}, and the graph has {len(blocks)}."
            raise refusal(blocks[0][0] if blocks else first_row, cause)
        parts = [(first_row, opener, f"downsample_layers.{number}.")]
        parts += [(row, part, f"stages.{number}.{index}.") for index, (row, part) in enumerate(blocks)]
        for row, part, prefix in parts:
            state = _under(tensors, prefix)
            if isinstance(part, HorNetStem) and "0.bias" in state:
                state |= _stem_for(network, row, part, Affine(precise(state["0.weight"]), precise(state["0.bias"])))
            if cause := _misfit(part, state, prefix):
                raise refusal(row, cause)
            placed.append((row, part, state))
    return placed


def _stages(network: Network) -> Iterator[list[tuple[int, nn.Module]]]:
    """Yield the rows and modules of each stage: its stem or downsampling, and then its HorBlocks."""
    stage: list[tuple[int, nn.Module]] = []
    for row in range(len(network.yaml["backbone"])):
        for part in network.model[row].modules():
            if stage and isinstance(part, HorNetDownsample):
                yield stage
                stage = [(row, part)]
            elif isinstance(part, HorBlock if stage else HorNetStem):
                stage.append((row, part))
    if stage:
        yield stage


def _under(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): each for key, each in tensors.items() if key.startswith(prefix)}


def _stem_for(network: Network, row: int, stem: HorNetStem, conv: Affine) -> dict[str, Tensor]:
    """Their images were normalised. The stem has no padding, so its kernel and bias can do that exactly."""
    mean, std = _mean_and_std(InputNorm(3))
    kernel, bias = _after(conv, 1 / std, -mean / std)
    channels = stem.get_parameter("0.weight").shape[1]
    if channels < 3:  # as for a grey image
        kernel = kernel.sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
    conv = Affine(nn.functional.pad(kernel, (0, 0, 0, 0, 0, max(channels - 3, 0))), bias)
    for earlier in reversed([part for part in network.model[:row].modules() if isinstance(part, InputNorm)]):
        mean, std = _mean_and_std(earlier)
        conv = _after(conv, std, mean)
    return {"0.weight": conv.kernel, "0.bias": conv.bias}


def _mean_and_std(norm: InputNorm) -> tuple[Tensor, ...]:
    return torch.unbind(precise(norm.millionths) / 1e6)


def _after(conv: Affine, gain: Tensor, shift: Tensor) -> Affine:
    return Affine(conv.kernel * gain, conv.bias + (conv.kernel * shift).sum((1, 2, 3)))


def _misfit(part: nn.Module, state: Mapping[str, Tensor], prefix: str) -> str:
    """Return why `state` is not that of `part`, or nothing if it is."""
    found, wanted = shapes_of(state), shapes_of(part.state_dict())
    if isinstance(part, HorNetStem) and (width := found["0.weight"][0]) != wanted["0.weight"][0]:
        return f"They are of a HorNet {width} channels wide. Write HorNetStem, [{width}] in a copy of the graph."
    if isinstance(part, HorBlock):
        needed = _arguments(found)
        if needed != _arguments(wanted) or not math.isclose(part.gnconv.s, _GATE_CONSTANT, rel_tol=1e-3):
            return f"Give this row the arguments {needed} in a copy of the graph."
    for key in wanted | found:
        if found.get(key) != wanted.get(key):
            return f"{prefix}{key} is {found.get(key, 'missing')}, and the graph has {wanted.get(key, 'none')}."
    return ""


def _arguments(shapes: Mapping[str, tuple[int, ...]]) -> str:
    order = 1 + sum(key.startswith("gnconv.pws.") and key.endswith(".weight") for key in shapes)
    spectrum = shapes.get("gnconv.dwconv.complex_weight")
    global_filter = f", global_filter: True, h: {spectrum[1]}, w: {spectrum[2]}" if spectrum else ""
    return f"{{order: {order}, s: 1/3{global_filter}}}"
