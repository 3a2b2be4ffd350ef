"""Trained models on real data."""

import json
import shutil
from functools import cache
from pathlib import Path

import pytest
from ultralytics.utils import YAML

from yolograft import YOLO, Replace, Rewire
from yolograft.export import exports
from yolograft.graft import fitting

from support import YOLO26_BCCD, YOLOV13_BCCD, write

pytestmark = pytest.mark.shared
PUBLISHED = {YOLOV13_BCCD: 0.539, YOLO26_BCCD: 0.562}


@pytest.fixture
def score(bccd):
    return lambda model, **options: model.val(data=bccd, imgsz=320, batch=8, plots=False, **options).box.map


@pytest.fixture(scope="module")
def brief_score(bccd):
    """The score on 12 images. It serves to compare a model with one whose whole score is known."""
    folder = Path(bccd).parent
    write(folder / "few.txt", "\n".join(map(str, sorted(folder.glob("images/val/*"))[:12])))
    data = write(folder / "few.yaml", json.dumps({**YAML.load(bccd), "val": "few.txt"}))
    return lambda model: model.val(data=data, imgsz=320, batch=6, rect=False, plots=False, device="cpu").box.map


@pytest.fixture(scope="module")
def original(brief_score):
    return cache(lambda checkpoint: brief_score(YOLO(checkpoint)))


def test_the_authors_checkpoint_keeps_its_score(score):
    assert score(YOLO(YOLOV13_BCCD), device="cpu") == pytest.approx(PUBLISHED[YOLOV13_BCCD], abs=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "torchscript"},
        {"format": "onnx", "dynamic": True},
        {"format": "openvino"},
    ],
    ids=str,
)
def test_so_do_its_exports(brief_score, original, options):
    if not exports.can_export(options["format"]):
        pytest.skip("needs the extra 'export', or a torch with TorchScript")
    export = YOLO(shutil.copyfile(YOLOV13_BCCD, "v13.pt")).export(imgsz=320, **options)
    assert brief_score(YOLO(export)) == pytest.approx(original(YOLOV13_BCCD), abs=0.001)
    assert original(YOLOV13_BCCD) > 0.4


@pytest.mark.gpu
@pytest.mark.parametrize("checkpoint", PUBLISHED, ids=lambda path: path.stem)
def test_a_graft_keeps_its_score_in_half_precision_on_a_gpu(score, checkpoint):
    new = YOLO(checkpoint).cuda().replace("stride-2 Conv", "GCBlock").insert(4, "GnConv")
    assert score(new, device=0, quantize=16) == pytest.approx(PUBLISHED[checkpoint], abs=0.005)


def test_the_gcblock_graft_keeps_its_score_also_after_saving(score, brief_score):
    new = YOLO(YOLO26_BCCD).replace([0, 1, 3, 5, 7, 17, 20], "GCBlock")
    new.save("new.pt")
    assert score(new) == pytest.approx(PUBLISHED[YOLO26_BCCD], abs=0.002)
    assert brief_score(YOLO("new.pt")) == pytest.approx(brief_score(new), abs=0.001)


@pytest.mark.parametrize("checkpoint", PUBLISHED, ids=lambda path: path.stem)
def test_gnconv_after_every_backbone_row_keeps_the_score(brief_score, original, checkpoint):
    YOLO(checkpoint).insert("backbone", "GnConv").save("new.pt")
    assert brief_score(YOLO("new.pt")) == pytest.approx(original(checkpoint), abs=0.001)


def test_gnconv_in_row_22_starts_at_the_score_with_either_wiring(score, brief_score, original, bccd, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 150)
    base = YOLO(YOLOV13_BCCD)
    guided = base.replace(22, "GnConv", data=bccd)
    published = base.graft(Rewire(22, 21), Replace(22, "GnConv"), data=bccd)
    assert [new.report.rows[22].start for new in (guided, published)] == ["exact", "fitted"]
    assert published.report.rows[22].change < 0.7
    assert brief_score(guided) == pytest.approx(original(YOLOV13_BCCD), abs=0.001)
    assert score(published) == pytest.approx(PUBLISHED[YOLOV13_BCCD], abs=0.01)
