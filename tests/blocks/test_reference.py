"""Our blocks against the outputs of the authors' implementations."""

import pytest
import torch
from torchvision.ops import SqueezeExcitation

from yolograft import YOLO, blocks
from yolograft.blocks import GCBlock, GnConv
from yolograft.blocks.yolov13.attention import AreaAttention
from yolograft.blocks.yolov13.hypergraph import Hypergraph
from yolograft.losses.ohem import ohem_cross_entropy
from yolograft.network.folding import fold_blocks
from yolograft.network.samples import row_outputs

from support import DATA, error
from support.cases import load_case

TOLERANCE = 1e-6
BLOCKS = {
    "gnconv": lambda: GnConv(64),
    "gnconv-order3": lambda: GnConv(32, 3, s=1 / 3),
    "gcblock-stride1": lambda: GCBlock(16, 16, activation="ReLU"),
    "gcblock-stride2": lambda: GCBlock(8, 24, 3, 2, activation="ReLU"),
    "gnconv-gf": lambda: GnConv(32, 4, s=1 / 3, global_filter=True),
    "horblock": lambda: blocks.HorBlock(32, 32, 3, s=1 / 3),
    "bifpn": lambda: blocks.BiFPN([4, 4, 4]),
    "carafe": lambda: blocks.CARAFE(4),
    "cbam": lambda: blocks.CBAM(16, 16, reduction=4),
    "coordatt": lambda: blocks.CoordAtt(16, 16),
    "dbb": lambda: blocks.DiverseBranchBlock(8, 12, 3, 2, groups=2, activation="ReLU"),
    "dbb-depthwise": lambda: blocks.DiverseBranchBlock(4, 4, 5, groups=4, activation=False),
    "dysample": lambda: blocks.DySample(16),
    "dysample-pl": lambda: blocks.DySample(18, 3, "pl", 2, True),
    "eca": lambda: blocks.ECA(16, 16, 5),
    "ema": lambda: blocks.EMA(16, 16, 4),
    "fasterblock": lambda: blocks.FasterBlock(16, 16, activation="GELU"),
    "global-context": lambda: blocks.GlobalContext(16, 16, 4),
    "gsconv": lambda: blocks.GSConv(16, 12, 3, 2, 1, "Mish"),
    "gsconv-yolov5": lambda: blocks.GSConv(16, 12, 3, 2, 1, "Mish", interleave=False),
    "pconv": lambda: blocks.PConv(16, 16),
    "selective-kernel": lambda: blocks.SelectiveKernel(64, 64, groups=32),
    "simam": lambda: blocks.SimAM(16, 16),
    "spdconv": lambda: blocks.SPDConv(4, 6),
    "vovgscsp": lambda: blocks.VoVGSCSP(6, 16),
    "vovgscsp-yolov5": lambda: blocks.VoVGSCSP(6, 16, 2, bottleneck_expansion=1.0, interleave=False),
    "yolov13-area-attention": lambda: AreaAttention(64, area=4),
    "yolov13-hypergraph": lambda: Hypergraph(32, 4),
}
OF_SEVERAL_MAPS = {
    "asff-level0": lambda: blocks.ASFF([6, 4, 4], strides=[32, 16, 8], activation="LeakyReLU(0.1)"),
    "asff-level2": lambda: blocks.ASFF([4, 6, 4], strides=[8, 32, 16], activation="LeakyReLU(0.1)"),
    "cpam": lambda: blocks.CPAM([64, 64]),
    "dyhead": lambda: blocks.DyHead([32, 32, 32], 2),
    "scalseq": lambda: blocks.ScalSeq([4, 6, 8], 4),
    "zoom-cat": lambda: blocks.ZoomCat([2, 3, 4]),
}


def loaded(module, name):
    case = load_case(DATA / f"reference/{name}.npz")
    module.double().load_state_dict(case.state)
    return module.eval(), case


def output_of(block, case):
    """A case keeps any further inputs among its outputs, and a list of outputs as one vector."""
    further = [each for key, each in sorted(case.expected.items()) if key.startswith("input.")]
    output = block([case.input, *further] if further else case.input)
    return torch.cat([each.flatten() for each in output]) if isinstance(output, list) else output


@pytest.mark.parametrize("name", BLOCKS | OF_SEVERAL_MAPS)
def test_block_matches_before_and_after_folding(name):
    block, case = loaded((BLOCKS | OF_SEVERAL_MAPS)[name](), name)
    assert error(output_of(block, case), case.expected["eval"]) < TOLERANCE
    fold_blocks(block)
    assert error(output_of(block, case), case.expected["eval"]) < TOLERANCE


def test_scalseq_trains_with_the_statistics_of_a_3d_batch_norm():
    block, case = loaded(OF_SEVERAL_MAPS["scalseq"](), "scalseq")
    assert error(output_of(block.train(), case), case.expected["train"]) < TOLERANCE


@pytest.mark.parametrize("name", ["gcblock-stride1", "gcblock-stride2", "dbb", "dbb-depthwise"])
def test_a_training_step_matches(name):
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


def test_se_matches_torchvisions():
    ours, theirs, x = blocks.SE(48, 48), SqueezeExcitation(48, 3), torch.randn(2, 48, 5, 7)
    ours.attention.load_state_dict(theirs.state_dict())
    assert error(ours(x), theirs(x)) < TOLERANCE


@torch.no_grad()
def test_hornet_backbone_matches():
    backbone, case = loaded(YOLO("yolo26n-HorNet.yaml").model.model[:8], "hornet-t")
    assert error(backbone(case.input), case.expected["eval"]) < TOLERANCE


@pytest.mark.parametrize("gain", [1, 60], ids=["many hard pixels", "few"])
def test_ohem_matches(gain):
    case = load_case(DATA / "reference/ohem.npz")
    for suffix, weights in (("", None), (".weighted", torch.tensor([0.5, 1, 2]))):
        loss = ohem_cross_entropy(gain * case.input, case.expected["masks"], weights)
        assert error(loss, case.expected[f"gain{gain}{suffix}"]) < TOLERANCE
