"""What every registered block must do. A new block is tested here just by being registered."""

from copy import copy, deepcopy
from functools import cache

import pytest
import torch
from torch import nn

from yolograft import YOLO
from yolograft.accel import cpu
from yolograft.accel.compatibility import suits_fast_paths
from yolograft.accel.packed import packed_convolutions
from yolograft.accel.precision import in_bfloat16
from yolograft.blocks import registry
from yolograft.export import exports
from yolograft.inspect.check import check
from yolograft.network import stock_blocks
from yolograft.network.builder import inputs_of
from yolograft.network.folding import fold_blocks
from yolograft.network.networks import graph_of
from yolograft.network.samples import row_outputs
from yolograft.network.tensors import relative_change, tensors_in

from support import as_if_trained, images, scores, write

ROW = 5
SOURCES = {1: "3", 2: "[3, 3]", 3: "[2, 3, 4]"}
# For blocks that need several levels, or arguments, to show what they do.
ROWS = {
    "ASFF": "[[3, 1, 4], 1, ASFF, {strides: [16, 4, 32]}]",
    "DyHead": "[[3, 4], 1, DyHead, []]\n  - [5, 1, Index, [64, 0]]\n  - [5, 1, Index, [64, 1]]",
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
# Heads and the backbone of timm have suites of their own.
BLOCKS = [spec for spec in registry.registered() if not stock_blocks.is_head(spec.module) and spec.name != "Timm"]
pytestmark = pytest.mark.parametrize("spec", BLOCKS, ids=lambda spec: spec.name)


@cache
def built(spec):
    torch.manual_seed(0)
    stem = "".join(f"  - [-1, 1, Conv, [{width}, 3, 2]]\n" for width in (8, 16, 32, 64, 64))
    rows = ROWS.get(spec.name, f"[{SOURCES[spec.inputs]}, 1, {spec.name}, []]")
    head = f"  - {rows}\n  - [{[6, 7] if 'Index' in rows else [ROW, 4]}, 1, Detect, [nc]]\n"
    return as_if_trained(YOLO(write("one.yaml", f"nc: 2\nbackbone:\n{stem}head:\n{head}")))


@pytest.fixture
def model(spec):
    model = copy(built(spec))
    vars(model)["_modules"] = {"model": deepcopy(model.model)}
    return model


@torch.no_grad()
def block_and_input(model, device="cpu"):
    network, batch = model.model.to(device), images().to(device)
    return network.model[ROW], inputs_of(model.graph.rows[ROW], row_outputs(network, batch), batch)


def half(x):
    return [each.half() for each in x] if isinstance(x, list) else x.half()


def test_check_finds_no_fault_in_gradients_precision_folding_or_export(spec, model):
    formats = [name for name in ("torchscript", "onnx") if exports.can_export(name)]
    assert spec.paper
    assert check(model, 64, formats)["faults"] == []


def test_folding_is_exact_complete_and_repeatable(model):
    block, x = block_and_input(model)
    expected = block(x)
    for _ in range(2):
        fold_blocks(block)
        assert relative_change(expected, block(x)) < 1e-5
    assert not any(isinstance(part, nn.BatchNorm2d) for part in block.modules())


@pytest.mark.parametrize("device", DEVICES)
def test_folding_works_in_half_precision(model, device):
    block, x = block_and_input(model, device)
    folded = deepcopy(block).half()
    fold_blocks(folded)
    assert all(parameter.dtype == torch.float16 for parameter in folded.parameters())
    assert relative_change(block(x), folded(half(x))) < 2e-2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_trains_under_autocast(model, device, precision):
    block, x = block_and_input(model, device)
    inputs = [each.requires_grad_() for each in (x if isinstance(x, list) else [x])]
    with torch.autocast(device, precision):
        output = block(x)
    sum(each.float().square().mean() for each in tensors_in(output)).backward()
    assert relative_change(block(x), output) < 0.1
    assert all(parameter.grad.isfinite().all() for parameter in [*inputs, *block.parameters()])


@pytest.mark.skipif(not cpu.has_bfloat16(torch.device("cpu")), reason="needs a CPU with bfloat16 instructions")
@pytest.mark.parametrize("folded", [False, True])
@torch.no_grad()
def test_takes_the_fast_path(model, folded):
    network = (model.fuse(verbose=False) if folded else model).model.to(memory_format=torch.channels_last)
    x = inputs_of(graph_of(network).rows[ROW], row_outputs(network, images()), images())
    expected = network.model[ROW](deepcopy(x))
    assert suits_fast_paths(network)
    with in_bfloat16(network, packed_convolutions(network)), torch.autocast("cpu", torch.bfloat16):
        assert relative_change(expected, network.model[ROW](x)) < 0.1


def test_survives_saving(model):
    model.save("one.pt")
    assert torch.equal(scores(YOLO("one.pt")), scores(model))
