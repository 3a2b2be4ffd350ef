from yolograft import YOLO
from yolograft.inspect.diff import diff

from support import CLEAN, write


def test_the_published_gnconv_recipe_also_moves_an_input():
    result = diff(YOLO("yolov13n.yaml"), YOLO("yolov13n-GnConv.yaml"), 64)
    assert [(each["row"], each["after"]) for each in result["blocks"]] == [(22, "GnConv")]
    assert result["wiring"] == [{"row": 22, "old_row": 22, "before": [10], "after": [21]}]
    assert result["cost"]["parameters"]["change"] == 13_200


def test_renumbering_is_not_a_change():
    base = YOLO("yolo26n.yaml")
    result = diff(base, base.insert(4, "GnConv").remove("C2PSA"), 64)
    changes = [(each["change"], each["row"], each["old_row"]) for each in result["blocks"]]
    assert (changes, result["wiring"]) == ([("inserted", 5, None), ("removed", None, 10)], [])


def test_spelling_is_not_a_change():
    text = CLEAN.read_text(encoding="utf-8").replace("[256, False]", "{out_channels: 256}")
    result = diff(YOLO(CLEAN), YOLO(write("named.yaml", text)), 64)
    assert (result["blocks"], result["wiring"], result["settings"]) == ([], [], {})


def test_another_scale_changes_only_the_settings():
    result = diff(YOLO("yolov13n.yaml"), YOLO("yolov13s.yaml"), 64)
    assert (result["blocks"], result["wiring"], list(result["settings"])) == ([], [], ["scale", "width"])


def test_gcblock_costs_nothing_once_folded():
    cost = diff(YOLO("yolo26n.yaml"), YOLO("yolo26n-GCBlock.yaml"), 64)["cost"]
    assert (cost["folded_parameters"]["change"], cost["folded_flops"]["change"]) == (0, 0)
    assert cost["parameters"]["change"] == 3_645_368 - 2_572_280
