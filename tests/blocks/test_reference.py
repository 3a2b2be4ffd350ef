"""Our blocks against the outputs of the authors' implementations."""

import pytest
import torch

from yolograft import YOLO
from yolograft.blocks import GCBlock, GnConv
from yolograft.blocks.yolov13.attention import AreaAttention
from yolograft.blocks.yolov13.hypergraph import Hypergraph
from yolograft.engine.samples import row_outputs
from yolograft.weights.folding import fold_blocks

from support import DATA, error
from support.cases import load_case

TOLERANCE = 1e-6
BLOCKS = {
    "gnconv": lambda: GnConv(64),
    "gnconv-order3": lambda: GnConv(32, 3, s=1 / 3),
    "gcblock-stride1": lambda: GCBlock(16, 16, activation="ReLU"),
    "gcblock-stride2": lambda: GCBlock(8, 24, 3, 2, activation="ReLU"),
    "yolov13-area-attention": lambda: AreaAttention(64, area=4),
    "yolov13-hypergraph": lambda: Hypergraph(32, 4),
}


def loaded(module, name):
    case = load_case(DATA / f"reference/{name}.npz")
    module.double().load_state_dict(case.state)
    return module.eval(), case


@pytest.mark.parametrize("name", BLOCKS)
def test_block_matches_before_and_after_folding(name):
    block, case = loaded(BLOCKS[name](), name)
    assert error(block(case.input), case.expected["eval"]) < TOLERANCE
    fold_blocks(block)
    assert error(block(case.input), case.expected["eval"]) < TOLERANCE


@pytest.mark.parametrize("name", ["gcblock-stride1", "gcblock-stride2"])
def test_gcblock_training_step_matches(name):
    block, case = loaded(BLOCKS[name](), name)
    x = case.input.requires_grad_()
    output = block.train()(x)
    output.square().sum().backward()
    actual = {
        "train": output,
        "grad.input": x.grad,
        **{f"grad.{key}": parameter.grad for key, parameter in block.named_parameters()},
        **{f"after.{key}": buffer for key, buffer in block.named_buffers()},
    }
    for key in case.expected.keys() - {"eval"}:
        # A bias in front of a BatchNorm has a gradient that is only rounding.
        assert (actual[key] - case.expected[key]).norm() < TOLERANCE * case.expected[key].norm() + 1e-9, key


@pytest.mark.parametrize("name", ["yolov13n", "yolov13l", "yolov13n-GnConv"])
@torch.no_grad()
def test_network_matches_row_by_row(name):
    network, case = loaded(YOLO(f"{name}.yaml").model, name)
    *rows, (output, _) = row_outputs(network, case.input)
    means = torch.stack([row.abs().mean() for row in rows])
    assert (means / case.expected["layers"] - 1).abs().max() < TOLERANCE
    assert error(output, case.expected["eval"]) < TOLERANCE
    assert error(network.fuse(verbose=False)(case.input)[0], case.expected["eval"]) < TOLERANCE
