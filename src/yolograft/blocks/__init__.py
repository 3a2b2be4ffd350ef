"""Torch modules, one paper a file, and the registry that graphs find them in. No Ultralytics."""

from yolograft.blocks.asf import CPAM, ScalSeq, ZoomCat
from yolograft.blocks.asff import ASFF
from yolograft.blocks.bifpn import BiFPN, BiFPNAdd, BiFPNConcat
from yolograft.blocks.carafe import CARAFE
from yolograft.blocks.cbam import CBAM
from yolograft.blocks.coordinate_attention import CoordAtt
from yolograft.blocks.dappm import DAPPM
from yolograft.blocks.dbb import DiverseBranchBlock
from yolograft.blocks.dyhead import DyHead
from yolograft.blocks.dysample import DySample
from yolograft.blocks.eca import ECA
from yolograft.blocks.ema import EMA
from yolograft.blocks.fasternet import FasterBlock, PConv
from yolograft.blocks.gated_add import GatedAdd
from yolograft.blocks.gcblock import GCBlock
from yolograft.blocks.gcnet import InputNorm, ResizeAdd
from yolograft.blocks.global_context import GlobalContext
from yolograft.blocks.gsconv import GSConv, VoVGSCSP
from yolograft.blocks.hornet.gnconv import GnConv
from yolograft.blocks.hornet.horblock import HorBlock
from yolograft.blocks.hornet.stages import HorNetDownsample, HorNetStem, LayerNorm2d
from yolograft.blocks.se import SE
from yolograft.blocks.selective_kernel import SelectiveKernel
from yolograft.blocks.simam import SimAM
from yolograft.blocks.spdconv import SpaceToDepth, SPDConv
from yolograft.blocks.timm_backbone import Timm
from yolograft.blocks.yolov13.attention import A2C2f
from yolograft.blocks.yolov13.fullpad import DownsampleConv, FullPADTunnel
from yolograft.blocks.yolov13.hyperace import HyperACE
from yolograft.blocks.yolov13.separable import DSC3k2, DSConv

__all__ = [
    "ASFF",
    "CARAFE",
    "CBAM",
    "CPAM",
    "DAPPM",
    "ECA",
    "EMA",
    "SE",
    "A2C2f",
    "BiFPN",
    "BiFPNAdd",
    "BiFPNConcat",
    "CoordAtt",
    "DSC3k2",
    "DSConv",
    "DiverseBranchBlock",
    "DownsampleConv",
    "DyHead",
    "DySample",
    "FasterBlock",
    "FullPADTunnel",
    "GCBlock",
    "GSConv",
    "GatedAdd",
    "GlobalContext",
    "GnConv",
    "HorBlock",
    "HorNetDownsample",
    "HorNetStem",
    "HyperACE",
    "InputNorm",
    "LayerNorm2d",
    "PConv",
    "ResizeAdd",
    "SPDConv",
    "ScalSeq",
    "SelectiveKernel",
    "SimAM",
    "SpaceToDepth",
    "Timm",
    "VoVGSCSP",
    "ZoomCat",
]
