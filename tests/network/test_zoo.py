import pytest

from yolograft import YOLO, zoo
from yolograft.network.graphs import load_graph

from support import count, images


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("yolov13n", 2_494_151),
        ("yolov13s", 9_055_527),
        ("yolov13l", 27_627_783),
        ("yolov13x", 64_057_511),
        ("yolov13n-GnConv", 2_507_351),
        ("yolov13n-GnConv-guided", 2_515_671),
        ("yolo26n-GCBlock", 3_645_368),
        ("gcnet-s", 20_695_430),
        ("gcnet-m", 80_052_710),
        ("gcnet-l", 106_206_566),
    ],
)
def test_published_parameter_counts(name, parameters):
    assert count(YOLO(f"{name}.yaml").model) == parameters


@pytest.mark.parametrize("scale", "nm")  # the blocks change form at m
def test_yolo26_gcblock_is_yolo26_with_seven_blocks_and_folds_to_its_size(scale):
    ours, stock = YOLO(f"yolo26{scale}-GCBlock.yaml"), YOLO(f"yolo26{scale}.yaml")
    rows = zip(ours.graph.rows, stock.graph.rows, strict=True)
    assert [index for index, (a, b) in enumerate(rows) if a != b] == [0, 1, 3, 5, 7, 17, 20]
    assert ours.graph.settings == stock.graph.settings
    assert count(ours.fuse(verbose=False).model) == count(stock.fuse(verbose=False).model)


@pytest.mark.parametrize(
    ("variant", "task", "strides"),
    [
        ("seg", "segment", [8, 16, 32]),
        ("pose", "pose", [8, 16, 32]),
        ("obb", "obb", [8, 16, 32]),
        ("p2", "detect", [4, 8, 16, 32]),
        ("GnConv-guided", "detect", [8, 16, 32]),
    ],
)
@pytest.mark.parametrize("scale", "nl")
def test_yolov13_variants(variant, task, strides, scale):
    model = YOLO(f"yolov13{scale}-{variant}.yaml")
    assert (model.task, model.model.stride.tolist()) == (task, strides)
    assert model.model(images()[..., :64, :96])["scores"].isfinite().all()


@pytest.mark.parametrize("path", zoo.bundled_graphs(), ids=lambda path: path.stem)
def test_no_bundled_graph_has_a_dead_row(path):
    assert load_graph(path).dead_rows() == []
