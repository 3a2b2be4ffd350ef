import numpy as np

from yolograft.cli.main import main
from yolograft.data.survey import Sample
from yolograft.inspect.levels import boxes_by_level

from support import CLEAN


def test_a_box_falls_to_a_level_by_its_size_in_the_resized_image():
    # At imgsz=640 this image is 640×320, so the boxes are 16×16, 64×32 and 640×320 pixels.
    boxes = np.array([[0.5, 0.5, 0.025, 0.05], [0.5, 0.5, 0.1, 0.1], [0.5, 0.5, 1, 1]])
    levels = boxes_by_level([Sample("a.jpg", (100, 200), "", {"bboxes": boxes})], [8, 16, 32], 640)
    assert [(each["level"], each["boxes"], each["in_head"]) for each in levels] == [
        ("P2", 1, False),
        ("P3", 1, True),
        ("P4", 0, True),
        ("P5", 0, True),
        ("P6", 1, False),
    ]


def test_check_prints_them_for_a_model_with_data(shapes, capsys):
    assert main(["check", f"model={CLEAN}", f"data={shapes}", "imgsz=64", "export=none"]) == 0
    assert ["P2", "4", "0", "to", "32", "8", "100%", "no"] in [
        line.split() for line in capsys.readouterr().out.splitlines()
    ]
