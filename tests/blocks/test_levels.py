"""The blocks of necks and heads, which move maps between levels: their rows, starts, and exports of any size."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import deform_conv2d

from yolograft import YOLO, YolograftError, blocks
from yolograft.blocks.deformable import deformed
from yolograft.compat.openvino_core import FLOAT32, shared_core
from yolograft.export.exporter import to_onnx, to_openvino
from yolograft.network.builder import Builder
from yolograft.network.graphs import load_graph
from yolograft.network.tensors import relative_change

from support import as_if_trained, error, scores, write


def graph_with(row):
    """Rows 0 to 3 have 8, 16, 24 and 24 channels, at strides 4, 8, 16 and 32."""
    stem = "".join(f"  - [-1, 1, Conv, {args}]\n" for args in ([32, 3, 4], [64, 3, 2], [96, 3, 2], [96, 3, 2]))
    return write(
        "one.yaml", f"nc: 2\nwidth_multiple: 0.25\nbackbone:\n{stem}head:\n  - {row}\n  - [[4], 1, Detect, [nc]]"
    )


@pytest.mark.parametrize(
    ("row", "shape"),
    [
        ("[-1, 3, VoVGSCSP, [96, False, 1, 0.3]]", (24, 32)),
        ("[[0, 2, 3], 1, Zoom_cat, [512]]", (56, 16)),
        ("[[0, 1, 2, 3], 1, ScalSeq, [128]]", (32, 4)),
        ("[[3, 3], 1, attention_model, [256]]", (24, 32)),
        ("[-1, 1, CARAFE, [3, 5]]", (24, 16)),
        ("[[2, 0, 3], 1, ASFF, []]", (24, 16)),
        ("[[3, 0, 1, 2], 1, ASFF, {strides: [32, 4, 8, 16]}]", (24, 32)),
    ],
)
def test_a_row_gives_its_shape(row, shape):
    assert Builder(load_graph(graph_with(row))).build()[4].shape == shape


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("[-1, 1, VoVGSCSP, {expansion: 0.1}]", "bottleneck_expansion must leave at least 2 of 2 channels"),
        ("[[3, 1, 0], 1, Zoom_cat, []]", "finest map first"),
        ("[[3, 1, 0], 1, ScalSeq, []]", "finest map first"),
        ("[-1, 1, CARAFE, [512, 3, 2]]", "encoder_kernel must be odd"),
        ("[[2, 3], 1, ASFF, {strides: [16]}]", "each of the 2 rows"),
        ("[[1, 2, 3], 1, ASFF, {strides: [32, 16, 8]}]", "in the order of its 'from'"),
        ("[[1, 2], 1, DyHead, []]", "one width"),
    ],
)
def test_a_wrong_row_gets_a_message(row, message):
    with pytest.raises(YolograftError, match=f"row 4.*{message}"):
        YOLO(graph_with(row))


@pytest.mark.parametrize(("mode", "start"), [("nearest", "exact"), ("bilinear", "fresh")])
def test_carafe_starts_as_nearest_upsampling_only(mode, start):
    base = as_if_trained(YOLO(graph_with(f"[-1, 1, nn.Upsample, [None, 2, {mode}]]")))
    new = base.replace("nn.Upsample", "CARAFE")
    assert (new.report.rows[4].start, new.model.model[4].blend.item()) == (start, float(start == "fresh"))
    assert (error(scores(new), scores(base)) < 1e-5) == (start == "exact")


def test_carafe_learns_its_kernels_after_that_start():
    block, x = blocks.CARAFE(4, compressed_channels=4), torch.randn(4, 4, 6, 6)
    assert block.start_from(nn.Upsample(scale_factor=2), x)
    target, optimizer = (
        functional.interpolate(x, scale_factor=2, mode="bilinear"),
        torch.optim.Adam(block.parameters(), 0.1),
    )
    before = error(block(x), target)
    for _ in range(40):
        optimizer.zero_grad()
        functional.mse_loss(block(x), target).backward()
        optimizer.step()
    assert error(block(x), target) < before / 3


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_the_deformable_convolution_and_its_gradients_are_torchvisions(stride):
    conv, x = nn.Conv2d(3, 5, 3).double(), torch.randn(2, 3, 3 * stride, 5 * stride).double().requires_grad_()
    offsets, masks = ((2 * torch.randn(2, count, 3, 5)).double().requires_grad_() for count in (18, 9))
    outputs = (
        deformed(conv, x, offsets, masks, stride),
        deform_conv2d(x, offsets, conv.weight, conv.bias, stride, 1, mask=masks),
    )
    ours, theirs = ([y, *torch.autograd.grad(y.square().sum(), [x, offsets, masks, conv.weight])] for y in outputs)
    assert relative_change(theirs, ours) < 1e-6


def test_the_deformable_convolution_keeps_its_positions_in_bfloat16():
    conv, inputs = nn.Conv2d(4, 4, 3), [torch.randn(1, count, 2, 640) for count in (4, 18, 9)]
    with torch.autocast("cpu", torch.bfloat16):
        halved = deformed(conv, *(each.bfloat16() for each in inputs), 1)
    assert error(halved, deformed(conv, *inputs, 1)) < 0.02


class Neck(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.zoom, self.scales = blocks.CARAFE(8), blocks.ZoomCat([8] * 3), blocks.ScalSeq([8] * 3, 8)
        self.attention, self.head = blocks.CPAM([8, 8], reduction=2), blocks.DyHead([8, 8])
        self.fusion = blocks.ASFF([8, 8, 24], strides=[4, 1, 2])
        for conv in (self.up.content_encoder, self.head.blocks[0].offsets):  # they start at or near zero
            nn.init.normal_(conv.weight, std=0.2)

    def forward(self, x):
        levels = [x, functional.avg_pool2d(x, 2), functional.avg_pool2d(x, 4)]
        fine = self.attention([self.up(levels[1]), self.scales(levels)])
        return self.head([fine, self.fusion([levels[2], x, self.zoom(levels)])])


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
@torch.no_grad()
def test_an_export_matches_at_a_shape_that_was_not_traced(runtime):
    package = pytest.importorskip(runtime)
    traced_on, x = torch.randn(1, 8, 8, 8), torch.randn(2, 8, 12, 20)
    neck = as_if_trained(Neck(), x)
    if runtime == "openvino":
        outputs = shared_core().compile_model(to_openvino(neck, traced_on, True), "CPU", FLOAT32)(x.numpy()).values()
    else:
        outputs = package.InferenceSession(to_onnx(neck, traced_on, True).getvalue()).run(None, {"images": x.numpy()})
    assert relative_change(neck(x), [torch.from_numpy(each) for each in outputs]) < 1e-4
