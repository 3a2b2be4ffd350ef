"""A classifier's weights in a detector's backbone: timm's, and those of HorNet's authors."""

from copy import deepcopy
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub import constants, try_to_load_from_cache
from safetensors.torch import save_file
from torch import nn

from yolograft import YOLO
from yolograft.blocks import HorBlock, HorNetDownsample, HorNetStem, InputNorm
from yolograft.blocks.timm_backbone import Timm
from yolograft.checkpoints import backbones
from yolograft.errors import CheckpointError, YolograftError
from yolograft.graft import freshness
from yolograft.network.samples import row_outputs

from support import SMALL, Payload, as_if_trained, error, images, write
from support.timm_graphs import detector, distance

RESNET = "resnet18.a1_in1k"
HORNET = """\
nc: 2
channels: {channels}
backbone:
  - [-1, 1, {first}]
  - [-1, 1, HorNetStem, [{width}]]
  - [-1, {depth}, HorBlock, {{order: 2, s: {s}}}]
  - [-1, 1, HorNetDownsample, []]
  - [-1, 1, HorBlock, {{order: 3, s: 1/3, global_filter: {spectral}, h: 7, w: 4}}]
  - [-1, 1, LayerNorm2d, []]
head:
  - [-1, 1, HorBlock, {{order: 2}}]
  - [[6], 1, Detect, [nc]]
"""


@pytest.fixture(autouse=True)
def _hub_offline(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def classifier(name="test_resnet", **options):
    return as_if_trained(timm.create_model(name, **options), images())


def fresh_rows(model):
    return {int(name.split(".")[1]) for name in freshness.fresh_names(model.model)}


def assert_refused(model, tensors, message):
    before = deepcopy(model.model.state_dict())
    with pytest.raises(CheckpointError, match=message):
        backbones.load(model.model, tensors)
    assert all(torch.equal(tensor, before[key]) for key, tensor in model.model.state_dict().items())


def test_published_weights_give_timm_s_features_also_reopened_and_folded(monkeypatch, tmp_path):
    if not isinstance(try_to_load_from_cache(f"timm/{RESNET}", "model.safetensors"), str):
        pytest.skip(f"needs timm/{RESNET} in the local Hugging Face cache")
    model, own = detector(RESNET), timm.create_model(RESNET, pretrained=True)
    assert backbones.load(model.model, backbones.published(RESNET, 3)) == [0]
    model.save("resnet.pt")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    opened = YOLO("resnet.pt")
    assert distance(opened, own) < 1e-5
    assert distance(opened.fuse(verbose=False), own) < 1e-4


@pytest.mark.parametrize(
    ("name", "cause"), [("test_resnet", "could not be downloaded"), ("starnet_s050", "no pretrained weights")]
)
def test_weights_that_cannot_be_had_name_the_fix(name, cause, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    with pytest.raises(YolograftError, match=f"{cause}.*pretrained=False.*pretrained=FILE"):
        backbones.published(name, 3)


@pytest.mark.parametrize("file", ["model.safetensors", "model.pth", "pytorch_model.bin"])
def test_a_file_gives_timm_s_features(file):
    own, model = classifier(num_classes=5), detector()
    if file.endswith(".safetensors"):
        save_file(own.state_dict(), file)
    else:
        wrapped = {"model": {f"module.{key}": each for key, each in own.state_dict().items()}, "epoch": 3}
        torch.save(wrapped if file.endswith(".pth") else own.state_dict(), file)
    assert backbones.from_file(file).keys() == own.state_dict().keys()
    model.load(file)
    assert distance(model, own) < 1e-5
    assert fresh_rows(model) == {2, 3}


@pytest.mark.parametrize("name", ["test_convnext", "test_vit", "test_efficientnet"])
def test_finds_the_keys_that_features_only_renames_and_adapts_to_grey(name):
    own, network = timm.create_model(name), nn.Module()
    network.model, network.yaml = nn.Sequential(Timm(1, name, 2)), {}
    network.model.is_ours = True
    assert backbones.load(network, own.state_dict()) == [0]
    first, wanted = (next(each for each in part.parameters() if each.ndim == 4) for part in (network, own))
    assert torch.allclose(first, wanted.sum(1, keepdim=True))


def test_refuses_the_weights_of_another_model():
    model, tensors = detector(), classifier().state_dict()
    assert_refused(model, {**tensors, "layer4.0.conv1.weight": torch.zeros(1)}, r"layer4.0.conv1.weight is \[1\]")
    assert_refused(model, classifier(layers=[1, 1, 2, 1]).state_dict(), "they have layer3.1.conv1.weight")
    del tensors["layer4.0.bn2.running_var"]
    assert_refused(model, tensors, "no layer4.0.bn2.running_var")
    assert_refused(YOLO(SMALL), tensors, "has no Timm row")
    assert_refused(model.fuse(verbose=False), tensors, "is folded")


def test_refuses_files_that_hold_no_state_dict():
    torch.save({"model": Payload()}, "code.pth")
    write("cut.safetensors", "cut")
    detector().save("whole.pt")
    causes = {"code.pth": "run code", "cut.safetensors": "cut short", "whole.pt": "whole model", "no.pth": "not exist"}
    for file, cause in causes.items():
        with pytest.raises(YolograftError, match=f"{file}.*{cause}"):
            backbones.from_file(file)
    assert not Path("ran").exists()


def hornet(**changes):
    usual = {"channels": 3, "first": "nn.Identity, []", "width": 8, "depth": 2, "s": "1/3", "spectral": True}
    return YOLO(write("hornet.yaml", HORNET.format(**usual | changes)))


@pytest.fixture
def authors():
    """Two stages, under the authors' keys. test_reference.py compares these blocks with their code."""
    spectral = HorBlock(16, 16, 3, s=1 / 3, global_filter=True, h=7, w=4)
    model = nn.Module()
    model.downsample_layers = nn.ModuleList([HorNetStem(3, 8), HorNetDownsample(8)])
    model.stages = nn.ModuleList(
        [nn.Sequential(*(HorBlock(8, 8, 2, s=1 / 3) for _ in range(2))), nn.Sequential(spectral)]
    )
    model.norm, model.head = nn.LayerNorm(16), nn.Linear(16, 10)
    return as_if_trained(model, images())


@pytest.mark.parametrize(
    "changes", [{}, {"first": "InputNorm, [[0.5, 0.4, 0.3], [0.1, 0.2, 0.3]]"}, {"channels": 1}, {"channels": 4}]
)
@torch.no_grad()
def test_hornet_s_weights_give_their_features_of_a_normalised_image(authors, changes):
    torch.save({"model": authors.state_dict()}, "hornet.pth")
    model = hornet(**changes).load("hornet.pth")
    x = torch.rand(1, changes.get("channels", 3), 32, 64)
    expected = InputNorm(3)(x[:, :3].expand(-1, 3, -1, -1))
    for downsample, stage in zip(authors.downsample_layers, authors.stages, strict=True):
        expected = stage(downsample(expected))
    assert error(row_outputs(model.model.eval(), x, 5)[-1], expected) < 1e-5
    assert fresh_rows(model) == {5, 6, 7}
    assert "loaded into rows 1, 2, 3, 4." in str(model.report)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"width": 16}, r"row 1.*HorNetStem, \[8\]"),
        ({"depth": 3}, "row 2.*2 HorBlocks in stage 1, and the graph has 3"),
        ({"s": 1}, "row 2.*{order: 2, s: 1/3}"),
        ({"spectral": False}, "row 4.*global_filter: True, h: 7, w: 4"),
    ],
)
def test_another_hornet_is_refused_with_the_fix(authors, changes, cause):
    assert_refused(hornet(**changes), authors.state_dict(), cause)


def test_hornet_s_weights_need_a_hornet(authors):
    assert_refused(YOLO(SMALL), authors.state_dict(), "no HorNetStem")
