"""The catalogue beyond the authors' numbers: published rows, starts, odd inputs and the page."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from ultralytics.nn.modules import Conv

from yolograft import YOLO, Replace, YolograftError, blocks
from yolograft.blocks.hornet.global_filter import filter_by_fft, filter_by_products
from yolograft.graft.grafting import edit_graph
from yolograft.graph.edits import parse_edit
from yolograft.inspect.check import check
from yolograft.inspect.listing import catalogue_page, list_blocks
from yolograft.network.builder import Builder
from yolograft.network.folding import fold_blocks
from yolograft.network.graphs import load_graph

from support import CLEAN, ROOT, as_if_trained, count, error, scores, write


def graph_with(row, width=256):
    """Row 1 is at stride 4, and has a quarter of the `width` that is written."""
    stem = f"  - [-1, 1, Conv, [64, 3, 2]]\n  - [-1, 1, Conv, [{width}, 3, 2]]\n"
    rows = f"{stem}head:\n  - {row}\n  - [[2], 1, Detect, [nc]]\n"
    return write("one.yaml", f"nc: 2\nwidth_multiple: 0.25\nbackbone:\n{rows}")


@pytest.mark.parametrize(
    ("row", "channels", "stride", "parameters"),
    [
        ("[-1, 1, SEAttention, [256, 8]]", 64, 4, 2 * 64 * 8 + 8 + 64),
        ("[-1, 1, gnconv, [256]]", 64, 4, 21_520),
        ("[-1, 1, gnconv, [32, 32, 1]]", 64, 4, 64 * 128 + 128 + 50 * 64 + 64 * 64 + 64),
        ("[-1, 1, ECA, [256, 5]]", 64, 4, 5),
        ("[-1, 1, SimAM, [256, 1e-4]]", 64, 4, 0),
        ("[-1, 1, EMA, [256, 8]]", 64, 4, 16 + 72 + 584),
        ("[-1, 1, SEAttention, [8]]", 64, 4, 2 * 64 * 8 + 8 + 64),
        ("[-1, 1, SEAttention, [16]]", 64, 4, 2 * 64 * 4 + 4 + 64),
        ("[-1, 1, SE, [64]]", 64, 4, 2 * 64 * 4 + 4 + 64),
        ("[-1, 1, SE, [1024, 8]]", 64, 4, 2 * 64 * 8 + 8 + 64),
        ("[-1, 1, SE, [256, 256]]", 64, 4, 2 * 64 * 4 + 4 + 64),
        ("[-1, 1, ECA, [5]]", 64, 4, 5),
        ("[-1, 1, EMA, [8]]", 64, 4, 16 + 72 + 584),
        ("[-1, 1, EMA, [32]]", 64, 4, 4 + 6 + 38),
        ("[-1, 1, CBAM, [3]]", 64, 4, 2 * 64 * 4 + 2 * 9 + 2),
        ("[-1, 1, CBAM, [256, 8, 3]]", 64, 4, 2 * 64 * 8 + 2 * 9 + 2),
        ("[-1, 1, CBAM, [8, 3]]", 64, 4, 2 * 64 * 8 + 2 * 9 + 2),
        ("[-1, 1, PConv, [256]]", 64, 4, 16 * 16 * 9),
        ("[-1, 1, GSConv, [512, 3, 2]]", 128, 8, 64 * 64 * 9 + 64 * 25 + 4 * 64),
        ("[-1, 1, SPDConv, [512]]", 128, 8, 256 * 128 * 9 + 256),
        ("[-1, 1, space_to_depth, [1]]", 256, 8, 0),
        ("[-1, 1, DySample, [2, 'lp']]", 64, 2, 65 * 32),
        ("[[-1, 1], 1, BiFPN_Add2, [64, 64]]", 64, 4, 2 + 65 * 64),
        ("[[-1, 1, 1], 1, BiFPN_Concat3, [1]]", 192, 4, 3),
    ],
)
def test_rows_as_they_are_published(row, channels, stride, parameters):
    built = Builder(load_graph(graph_with(row))).build()[2]
    assert (built.shape, count(built.layer)) == ((channels, stride), parameters)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("[-1, 1, SE, {out_channels: 512}]", "keeps its input's 64 channels"),
        ("[-1, 1, SE, [32, 32]]", "32 could be its width or its reduction"),
        ("[-1, 1, SE, [0.5]]", "reduction must be a whole number"),
        ("[-1, 1, SE, [256, 16, 7]]", "3 arguments in a list"),
        ("[-1, 1, GSConv, [512, 1, 1, None]]", "groups must be a number, and not None"),
        ("[-1, 1, SE, {reduction: 0}]", "reduction must be at least 1"),
        ("[-1, 1, ECA, {kernel_size: 4}]", "must be odd"),
        ("[-1, 1, EMA, {factor: 5}]", "factor must divide its 64 channels"),
        ("[-1, 1, SKAttention, [256, 16]]", "kernel_sizes lists two or more"),
        ("[-1, 1, DySample, [256]]", "scale, its first argument"),
        ("[-1, 1, DBB, [256, 3, 1, 0]]", "padding 1"),
        ("[-1, 1, GnConv, {order: 7, global_filter: True}]", r"divides by 2\^order"),
        ("[[-1], 1, BiFPN, []]", "reads 2 rows or more"),
    ],
)
def test_a_wrong_row_gets_a_message(row, message):
    with pytest.raises(YolograftError, match=f"row 2.*{message}"):
        YOLO(graph_with(row))


def layer_of(row, width=256):
    return Builder(load_graph(graph_with(f"[-1, 1, {row}]", width))).build()[2].layer


def test_a_fraction_is_simams_own_argument_and_a_whole_number_its_width():
    assert [layer_of(f"SimAM, [{first}]").e_lambda for first in ("1e-2", 24)] == [1e-2, 1e-4]


def test_a_width_written_twice_leaves_the_reduction_alone():
    assert layer_of("CoordAtt, [2048, 2048]", 2048).attention.conv1.out_channels == 512 // 32


def test_a_small_number_that_is_the_real_width_is_refused_only_if_that_matters():
    assert layer_of("EMA, [32]", 128).width == 1
    assert count(layer_of("CBAM, [32]", 128)) == 2 * 32 * 2 + 2 * 49 + 2
    with pytest.raises(YolograftError, match="32 could be its width or its reduction"):
        layer_of("SE, [32]", 128)


def test_a_restated_width_may_lie_above_max_channels():
    stem = "  - [-1, 1, Conv, [64, 3, 2]]\n  - [[-1, -1], 1, Concat, [1]]\n  - [-1, 1, CBAM, [128]]\n"
    text = f"nc: 2\nscale: x\nscales: {{x: [1, 1.25, 64]}}\nbackbone:\n{stem}head:\n  - [[2], 1, Detect, [nc]]\n"
    assert Builder(load_graph(write("capped.yaml", text))).build()[2].shape.channels == 160


@pytest.mark.parametrize(
    ("written", "width", "edit", "hidden"),
    [
        (32, 32, Replace(1, "Conv", out_channels=256), 64 // 16),
        (32, 256, Replace(1, "Conv", out_channels=128), 32 // 32),
        (8, 256, Replace(2, "SE", repeats=1), 64 // 8),
    ],
)
def test_a_graft_does_not_change_what_a_small_number_means(written, width, edit, hidden):
    graph = edit_graph(load_graph(graph_with(f"[-1, 1, SE, [{written}]]", width)), [edit]).graph
    assert Builder(graph).build()[2].layer.attention.fc1.out_channels == hidden


@pytest.mark.parametrize("name", ["yolo26n.yaml", "yolov13n.yaml"])
def test_each_example_grafts(name, monkeypatch):
    examples = {block["name"]: block["example"] for block in list_blocks() if block["example"]}
    assert len(examples) > 20
    graph = load_graph(name)
    given = Builder(graph)
    given.build()
    given.build = lambda: None  # each graft would measure the same graph again
    monkeypatch.setattr("yolograft.graft.planning.Builder", lambda _: given)
    for block, example in examples.items():
        edited = edit_graph(graph, [parse_edit(*edit.split("=", 1)) for edit in example.split()]).graph
        assert block in [(row.unit or row).block for row in edited.rows]


def test_the_page_is_what_the_registry_writes():
    assert (ROOT / "docs/catalogue.md").read_text(encoding="utf-8") == catalogue_page(list_blocks()) + "\n"


@pytest.mark.parametrize("block", ["DBB", "SPDConv"])
def test_a_graft_for_every_strided_conv_is_exact(block):
    base = as_if_trained(YOLO(CLEAN))
    new = base.replace("stride-2 Conv", block)
    assert {row.start for row in new.report.rows} == {"exact"}
    assert error(scores(new), scores(base)) < 1e-4


@settings(max_examples=25)
@given(st.sampled_from([1, 3, 5]), st.sampled_from([1, 2, 4]), st.sampled_from(["DiverseBranchBlock", "SPDConv"]))
def test_a_start_from_a_conv_holds_in_training_too(size, groups, name):
    x = torch.randn(3, 4, 8, 10)
    old = as_if_trained(Conv(4, 8, size, 2, g=groups), x)
    new = getattr(blocks, name)(4, 8, size, 2)
    assert new.start_from(old, x)
    for training in (False, True):
        assert error(new.train(training)(x), old.train(training)(x)) < 1e-5


@settings(max_examples=30)
@given(st.sampled_from([1, 3, 5]), st.integers(1, 3), st.sampled_from([1, 2, 8]), st.integers(2, 7), st.integers(4, 7))
def test_dbb_folds_exactly_up_to_the_border(size, stride, groups, height, width):
    x = torch.randn(2, 8, height, width, dtype=torch.float64)
    block = as_if_trained(blocks.DiverseBranchBlock(8, 8, size, stride, groups=groups).double(), x)
    folded = deepcopy(block)
    fold_blocks(folded)
    assert count(folded) == 8 * 8 // groups * size**2 + 8
    assert error(folded(x), block(x)) < 1e-10


@pytest.mark.parametrize("block", ["HorBlock", "PConv", "FasterBlock", "GlobalContext"])
def test_a_bare_insert_starts_as_the_identity(block):
    base = as_if_trained(YOLO(CLEAN))
    assert error(scores(base.insert(3, block, gate=False)), scores(base)) < 1e-5


@settings(max_examples=30)
@given(st.integers(1, 12), st.integers(1, 12))
def test_the_global_filter_is_the_same_by_matrix_products(height, width):
    x, gains = torch.randn(2, 3, height, width).double(), torch.randn(2, 3, height, width // 2 + 1).double()
    assert error(filter_by_products(x, *gains), filter_by_fft(x, *gains)) < 1e-12


def test_the_global_filter_exports():
    pytest.importorskip("onnxruntime")
    model = YOLO(CLEAN).insert(3, "GnConv", order=2, global_filter=True, gate=False)
    assert check(model, 64, ["onnx"])["faults"] == []


def test_dysample_keeps_its_positions_in_bfloat16():
    block, x = blocks.DySample(4), torch.randn(1, 4, 2, 640)
    with torch.autocast("cpu", torch.bfloat16):
        halved = block(x.bfloat16())
    assert error(halved, block(x)) < 0.01


def test_simam_takes_one_pixel_and_values_whose_squares_outgrow_float16():
    block, x = blocks.SimAM(4, 4), 1000 * torch.randn(1, 4, 6, 6)
    assert error(block(x.half()), block(x)) < 1e-2
    assert block(x[..., :1, :1]).isfinite().all()


@pytest.mark.parametrize("name", ["SelectiveKernel", "DAPPM"])
def test_a_last_batch_of_one_image_trains(name):
    block = getattr(blocks, name)(8, 8).train()
    block(torch.randn(1, 8, 4, 4)).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in block.parameters())
