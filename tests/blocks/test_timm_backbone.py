"""The Timm block. timm's own test_* models are the small ones of their families."""

from copy import deepcopy

import pytest
import timm
import torch
from torch import nn

from yolograft import YOLO
from yolograft.blocks.dataflow import normalised_convs
from yolograft.blocks.timm_backbone import Timm
from yolograft.errors import BlockError, GraphError
from yolograft.inspect.check import check
from yolograft.network import limits
from yolograft.network.builder import Builder
from yolograft.network.folding import fold_blocks

from support import QUICK, as_if_trained, count, error, images, scores
from support.timm_graphs import detector


def batch_norms(module):
    return [part for part in module.modules() if isinstance(part, nn.BatchNorm2d)]


@pytest.fixture
def small_swin(monkeypatch):
    stock, small = timm.create_model, {"embed_dim": 24, "depths": (2, 2, 2, 1)}
    monkeypatch.setattr(
        timm, "create_model", lambda name, **options: stock(name, **options, **(small if "swin" in name else {}))
    )


@pytest.mark.parametrize(
    ("name", "channels", "maps", "strides"),
    [
        ("swin_tiny_patch4_window7_224", 3, None, [4, 8, 16, 32]),
        ("efficientvit_m0", 1, 2, [16, 32]),
        ("test_vit", 4, None, [16, 16, 16]),
        ("test_efficientnet", 3, 3, [2, 4, 8]),
        ("hrnet_w18_small", 3, 2, [2, 4]),  # it keeps layers that feed no map
    ],
)
@pytest.mark.usefixtures("small_swin")
def test_gives_its_maps_at_any_size_and_trains_every_parameter(name, channels, maps, strides):
    block = Timm(channels, name, maps)
    for height, width in [(64, 128), (96, 32)]:
        outputs = block(torch.rand(2, channels, height, width))
        assert [each.shape[2:] for each in outputs] == [(height // each, width // each) for each in strides]
    sum(each.sum() for each in outputs).backward()
    assert all(parameter.grad is not None for parameter in block.parameters())


def test_maps_drops_the_later_stages():
    def size(maps):
        return sum(each.numel() for each in Timm(3, "test_efficientnet", maps).state_dict().values())

    assert size(3) < size(None) / 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["resnet18.a1_in1"], "Did you mean resnet18.a1_in1k?"),
        (["mobilenetv4_conv_smal"], "Did you mean mobilenetv4_conv_small?"),
        (["hf-hub:timm/resnet18.a1_in1k"], "must not download"),
        (["local-dir:weights"], "must not download"),
        (["test_resnet", 6], "maps is 1 to 5"),
        (["levit_conv_128s", 1], "does not run at every image size"),
        (["crossvit_9_240"], "resizes every image"),
    ],
)
def test_refuses(arguments, message):
    with pytest.raises(BlockError, match=message):
        Timm(3, *arguments)


def test_refuses_a_model_without_features_by_its_row(monkeypatch):
    def classifier_only(*_, **__):
        raise RuntimeError("features_only not implemented for Vision Transformer models.")

    monkeypatch.setattr(timm, "create_model", classifier_only)
    with pytest.raises(GraphError, match="row 0.*cannot be a backbone"):
        detector()


@pytest.mark.parametrize(
    ("name", "maps", "left"),
    [
        ("test_efficientnet", 3, 0),
        ("fastvit_t8", 1, 0),
        ("repghostnet_050", 3, 1),  # its first map is taken between a convolution and its BatchNorm
    ],
)
@torch.no_grad()
def test_folding_is_exact_complete_and_repeatable(name, maps, left):
    block = as_if_trained(Timm(3, name, maps), images())
    expected = block(images())
    for _ in range(2):
        fold_blocks(block)
        assert max(map(error, block(images()), expected)) < 1e-4
    assert len(batch_norms(block)) == left


def test_a_batch_norm_is_not_folded_into_a_convolution_that_has_another_use():
    class Uses(nn.Module):
        def __init__(self):
            super().__init__()
            self.convs = nn.ModuleList(nn.Conv2d(3, 3, 1) for _ in range(5))
            self.norms = nn.ModuleList(nn.BatchNorm2d(3) for _ in range(5))

        def forward(self, x):
            alone, added, returned, changed, twice = (conv(x) for conv in self.convs)
            read = alone, added, returned, changed.relu_(), twice
            return [norm(each) for norm, each in zip(self.norms, read, strict=True)], added + self.convs[4](x), returned

    module = Uses().eval()
    assert normalised_convs(module, images(), [nn.Conv2d], [nn.BatchNorm2d]) == [(module.convs[0], "norms.0")]


def test_one_image_trains_a_batch_norm_on_pooled_maps():
    assert Timm(3, "skresnet18", 2)(images()[:1])[-1].isfinite().all()


def test_a_checkpoint_keeps_its_normalisation_and_timm_s_settings(monkeypatch, log):
    model = as_if_trained(detector("efficientvit_b0", width=128))
    model.save("timm.pt")
    assert "left out" not in log.text
    stock = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **options: stock(name, **options, pretrained_cfg_overlay={"mean": (0,) * 3})
    )
    opened = YOLO("timm.pt")
    assert torch.equal(scores(opened), scores(model))
    block = opened.model.model[0].requires_grad_()
    assert {norm.eps for norm in batch_norms(block)} == {1e-5}
    block(images())[-1].sum().backward()  # its attention fails here if an activation works in place


def test_a_folded_model_reopens_where_predict_opens_it():
    model = as_if_trained(detector())
    expected = scores(model)
    model.fuse(verbose=False).save("folded.pt")
    with torch.inference_mode():
        opened = YOLO("folded.pt")
    assert not batch_norms(opened.model)
    assert error(scores(opened), expected) < 1e-4


def test_check_finds_no_fault():
    assert check(detector(), 64, ["torchscript"])["faults"] == []


def test_a_backbone_counts_towards_the_limits(monkeypatch):
    model = detector()
    assert count(Builder(model.graph, large=1000).build()[0].layer) == count(model.model.model[0])
    monkeypatch.setitem(limits.LIMITS, limits.PARAMETERS, 100_000)
    with pytest.raises(limits.LimitError, match="row 0"):
        Builder(model.graph, large=1000).build()


def test_trains(shapes):
    model = detector()
    before = deepcopy(model.model.model[0].state_dict())
    model.train(data=shapes, **{**QUICK, "imgsz": 128})
    after = model.model.model[0].state_dict()
    assert not torch.allclose(after["features.layer1.0.bn1.running_mean"], before["features.layer1.0.bn1.running_mean"])
    assert torch.equal(after["normalise.millionths"], before["normalise.millionths"])
