"""Torch modules, one paper a file, and the registry that graphs find them in. No Ultralytics."""

from yolograft.blocks.cbam import CBAM
from yolograft.blocks.dappm import DAPPM
from yolograft.blocks.gcblock import GCBlock
from yolograft.blocks.gcnet import InputNorm, ResizeAdd
from yolograft.blocks.gnconv import GnConv
from yolograft.blocks.yolov13.attention import A2C2f
from yolograft.blocks.yolov13.fullpad import DownsampleConv, FullPADTunnel
from yolograft.blocks.yolov13.hyperace import HyperACE
from yolograft.blocks.yolov13.separable import DSC3k2, DSConv

__all__ = [
    "CBAM",
    "DAPPM",
    "A2C2f",
    "DSC3k2",
    "DSConv",
    "DownsampleConv",
    "FullPADTunnel",
    "GCBlock",
    "GnConv",
    "HyperACE",
    "InputNorm",
    "ResizeAdd",
]
