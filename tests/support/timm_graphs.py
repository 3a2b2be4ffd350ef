"""A small detector on a timm backbone."""

import torch

from yolograft import YOLO

from support import error, images, write

GRAPH = """\
nc: 2
channels: {channels}
backbone:
  - [-1, 1, Timm, {{name: {name}}}]
  - [0, 1, Index, [{width}, -1]]
head:
  - [-1, 1, Conv, [16, 1, 1]]
  - [[2], 1, Detect, [nc]]
"""
WIDTHS = {"test_resnet": 96, "resnet18": 512}  # of the last map


def detector(name="test_resnet", channels=3, width=None):
    width = width or WIDTHS[name.partition(".")[0]]
    return YOLO(write("timm.yaml", GRAPH.format(name=name, channels=channels, width=width)))


@torch.no_grad()
def distance(model, classifier):
    """How far the maps of the model's backbone are from those that timm gives for the normalised photographs."""
    mean, std = (torch.tensor(classifier.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = classifier.eval().forward_intermediates((images() - mean) / std, intermediates_only=True)
    maps = model.model.eval().model[0](images())
    return max(error(*pair) for pair in zip(maps, expected, strict=True))
