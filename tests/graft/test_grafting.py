from copy import deepcopy
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from yolograft import YOLO, Insert, Remove, Replace, Rewire, YolograftError
from yolograft.blocks import A2C2f, GCBlock, GnConv
from yolograft.export import exports
from yolograft.graft import fitting
from yolograft.network.graphs import load_graph
from yolograft.network.tensors import shapes_of

from support import CLEAN, MIXED, QUICK, SMALL, as_if_trained, count, error, images, scores, write

FAMILIES = ["yolov8n", "yolo11n-seg", "yolo12n-pose", "yolov13n-obb", "yolo26n", "yolo26n-cls", "yolo26n-sem"]


@cache
def trained(name):
    return as_if_trained(YOLO(CLEAN if name == "clean" else f"{name}.yaml"))


def starts(model):
    return {row.row: row.start for row in model.report.rows if row.start != "exact"}


@pytest.mark.parametrize("name", FAMILIES)
def test_exact_grafts_keep_the_output_in_every_family_and_task(name):
    base = trained(name)
    before = deepcopy(base.model.state_dict())
    new = base.graft(Replace("stride-2 Conv", "GCBlock", paths=3), Insert([2, 4], "GnConv", order=3), Insert(6, "C2f"))
    new.save("new.pt")
    assert starts(new) == {}
    assert new.report.change < 1e-3
    assert error(scores(YOLO("new.pt")), scores(base)) < 1e-3
    assert (new.task, new.names) == (base.task, base.names)
    torch.testing.assert_close(base.model.state_dict(), before, rtol=0, atol=0)


def test_an_exact_start_holds_in_training_mode():
    base = trained("yolo26n")
    new = base.replace("stride-2 Conv", "GCBlock").insert(4, "GnConv")
    old_output, new_output = (deepcopy(each.model).train()(images().flip(3))["one2many"] for each in (base, new))
    assert error(new_output["boxes"], old_output["boxes"]) < 1e-2


@pytest.mark.parametrize(("name", "kind"), [("yolov8n-rtdetr", "RTDETR"), ("yolov8n-worldv2", "YOLOWorld")])
def test_models_that_ultralytics_gives_another_class_graft_too(name, kind):
    YOLO(f"{name}.yaml").save("base.pt")
    YOLO("base.pt").replace(1, "GCBlock").save("new.pt")
    new = YOLO("new.pt")
    assert (type(new).__name__, new.graph.rows[1].block) == (kind, "GCBlock")
    assert len(new.predict(torch.rand(1, 3, 160, 160), imgsz=160)) == 1


def test_a_decoder_in_place_of_the_head_trains_and_predicts_as_rtdetr_and_back(shapes):
    base = as_if_trained(YOLO(SMALL))
    new = base.replace("Detect", "RTDETRDecoder", hd=32, nq=10, ndl=1, d_ffn=32)
    new.train(data=shapes, **QUICK)
    assert len(new.predict(torch.rand(1, 3, 64, 64), conf=1e-6)[0]) == 10
    used = new.trainer, new.trainer.validator, new.predictor
    assert [type(each).__name__ for each in used] == ["RTDETRTrainer", "RTDETRValidator", "RTDETRPredictor"]
    assert (type(base), type(new.replace("RTDETRDecoder", "Detect"))) == (YOLO, YOLO)


def test_a_new_head_brings_its_task_classes_and_keypoints():
    trained("clean").replace("Detect", "Pose", nc=7, kpt_shape=[5, 3]).save("pose.pt")
    new = YOLO("pose.pt")
    assert (new.task, len(new.names), new.model.model[-1].nc, list(new.model.kpt_shape)) == ("pose", 7, 7, [5, 3])


def test_the_gcblock_graft_is_the_bundled_model():
    new = YOLO("yolo26n.yaml").replace([0, 1, 3, 5, 7, 17, 20], "GCBlock")
    assert shapes_of(new.model.state_dict()) == shapes_of(YOLO("yolo26n-GCBlock.yaml").model.state_dict())


@pytest.mark.parametrize("paths", [1, 5])
def test_changing_the_number_of_paths_is_exact(paths):
    base = as_if_trained(YOLO(write("mixed.yaml", MIXED)))
    new = base.replace("GCBlock", "GCBlock", paths=paths)
    assert len(new.model.model[3].paths()) == paths + 1
    assert error(scores(new), scores(base)) < 1e-4


def test_every_reader_of_a_row_reads_what_is_inserted_after_it():
    graph = YOLO(CLEAN).graft(Insert(3, "GnConv"), Insert(4, "GnConv"), Replace(5, "GCBlock")).graph
    assert [row.block for row in graph.rows[3:8]] == ["C3k2", "GnConv", "Conv", "GnConv", "GCBlock"]
    assert [graph.rows[index].sources for index in (4, 5, 9, 11)] == [(3,), (4,), (8, 6), (4, 10, 7)]
    assert graph.backbone_length == 8


def test_the_bare_form_has_no_gate():
    base = trained("clean")
    gnconv, gcblock = (base.insert(3, block, gate=False) for block in ("GnConv", "GCBlock"))
    assert (type(gnconv.model.model[4]), starts(gnconv)) == (GnConv, {})
    assert (type(gcblock.model.model[4]), starts(gcblock)) == (GCBlock, {4: "fresh"})
    assert gcblock.report.change > 0.01


def test_a_gate_opens_and_what_is_behind_it_learns():
    network = trained("clean").insert(3, "GnConv").model.train()
    gated, optimizer = network.model[4], torch.optim.SGD(network.parameters(), 1e-3)
    for _ in range(2):
        optimizer.zero_grad()
        network(images())["one2many"]["boxes"].square().mean().backward()
        optimizer.step()
    assert all(parameter.grad.any() for parameter in gated.parameters())


def test_a_gate_is_safe_from_a_block_that_works_in_place():
    base = trained("clean")
    base.insert(3, "nn.ReLU").save("new.pt")
    assert torch.equal(scores(YOLO("new.pt")), scores(base))


def test_a_width_that_disagrees_is_adapted_and_the_wiring_kept():
    base = trained("yolov13n")
    new = base.replace(22, "GnConv")
    assert new.graph.rows == load_graph("yolov13n-GnConv-guided.yaml").rows
    assert "Row 22 (GnConv) keeps its wiring and reads 128 channels" in str(new.report)
    assert error(scores(new), scores(base)) < 1e-4


def test_the_published_recipe_and_its_control():
    base = YOLO("yolov13n.yaml")
    assert base.graft(Rewire(22, 21), Replace(22, "GnConv")).graph.rows == load_graph("yolov13n-GnConv.yaml").rows
    assert count(base.rewire(22, 21).model) == 2_490_055


def test_a_stride_follows_too():
    new = trained("clean").replace(4, "GnConv")
    assert (new.graph.rows[4].adapt, new.model.stride.tolist()) == ((512, 3, 2), [8, 16, 32])


def test_removing_a_row_adapts_a_reader_that_needs_equal_widths():
    new = trained("yolov13n").remove(22)
    assert (new.graph.rows[22].sources, new.graph.rows[22].adapt) == ((21, 10), True)
    assert (starts(new), new.report.unused) == ({22: "fresh"}, {22: "Conv"})


def test_rows_that_an_edit_leaves_unread_go_and_it_says_so():
    new = trained("yolov13n").remove(23)
    assert (len(new.graph.rows), new.graph.dead_rows()) == (31, [])
    assert "Old row 22 (Conv) is removed" in str(new.report)


def test_an_edit_changes_neither_the_head_nor_the_attention():
    base = YOLO("yolo11n.yaml")
    base.replace("C3k2", "C2f").save("c2f.yaml")
    assert count(YOLO("c2f.yaml").model.model[-1]) == count(base.model.model[-1])
    YOLO("yolov13n.yaml").remove("FullPAD_Tunnel").save("plain.yaml")
    assert "HyperACE" not in [row.block for row in load_graph("plain.yaml").rows]
    assert type(YOLO("plain.yaml").model.model[6]) is A2C2f
    assert type(YOLO("yolo12n.yaml").insert(6, "DSC3k2").model.model[6]) is not A2C2f


@pytest.mark.parametrize(("name", "row", "units"), [("yolov8n", 4, 2), ("yolo26n", 6, 2), ("yolov13n", 2, 1)])
def test_the_units_of_a_container_are_replaced_and_the_rest_is_kept(name, row, units):
    base = trained(name)
    new = base.replace(row, "GCBlock", inside=True, paths=1)
    container = new.model.model[row]
    assert type(container) is type(base.model.model[row])
    assert sum(isinstance(part, GCBlock) for part in container.modules()) == units
    assert torch.equal(container.cv2.conv.weight, base.model.model[row].cv2.conv.weight)
    assert starts(new) == {row: "fresh"}


def test_fitting_brings_a_new_layer_close_to_the_old(shapes, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 200)
    base = trained("clean")
    fresh, fitted = base.replace(2, "DSConv"), base.replace(2, "DSConv", data=shapes)
    assert (starts(fresh), starts(fitted)) == ({2: "fresh"}, {2: "fitted"})
    assert fitted.report.rows[2].change < 0.8 * fresh.report.rows[2].change
    assert (fitted.model.model[2].bn.running_var != 1).all()
    assert torch.equal(fitted.model.model[3].cv1.bn.running_mean, base.model.model[3].cv1.bn.running_mean)


def test_a_graft_is_the_same_each_time_and_exports_under_its_own_name():
    trained("clean").save("best.pt")
    first, second = (YOLO("best.pt").replace(1, "GCBlock") for _ in range(2))
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    assert first.export(format=exports.usual_format(), imgsz=64) == f"best-grafted.{exports.usual_format()}"


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([Remove(9)], r"row 9 \(Detect\): this is the head"),
        ([Remove(6)], r"row 7 \(Concat\): after the edits, it cannot join"),
        ([Rewire(3, 5)], r"row 3 .*only read the rows before it"),
        ([Replace(3, "GnConv"), Remove(3)], r"row 3 .*disagree"),
        ([Insert(0, "GnConv", order=6)], r"row 0 .*GnConv cannot be inserted.*order 1 to 5"),
        ([Replace(1, "GCBlock", path=2)], r"row 1 .*Did you mean paths"),
        ([Replace(1, "GCBlock", inside=True)], r"row 1 .*no units"),
        ([Insert(1, nn.ReLU())], r"row 1 .*by its name or class"),
        ([], "nothing to graft"),
    ],
)
def test_an_impossible_edit_names_the_row(edits, message):
    with pytest.raises(YolograftError, match=message):
        trained("clean").graft(*edits)


BLOCKS = st.sampled_from(["GCBlock", "GnConv", "Conv", "C2f", "DSC3k2", "SPPF", "DSConv", "ADown", "FullPAD_Tunnel"])


def edits_for(rows):
    row = st.integers(0, rows - 1)
    return st.one_of(
        st.builds(Replace, row, BLOCKS, inside=st.sampled_from([False, False, False, True])),
        st.builds(Insert, row, BLOCKS, gate=st.sampled_from([None, False])),
        st.builds(Remove, row),
        st.builds(Rewire, row, st.integers(-3, -1)),
    )


def test_a_head_whose_inputs_change_stride_gets_anchors_of_its_own():
    new = trained("yolo26n").rewire(21, 19)
    assert new.model.stride.tolist() == [8, 16, 16]
    assert new.model(torch.zeros(1, 3, 256, 256))[0].shape[-1] == 32**2 + 2 * 16**2


@pytest.mark.parametrize(("name", "examples"), [("clean", 15), ("yolov8n-seg", 5), ("yolo26n", 5), ("yolov13n", 5)])
def test_random_edits_build_run_and_round_trip_or_name_their_row(name, examples):
    @settings(max_examples=examples)
    @given(st.data())
    def test(data):
        edit_at_random(name, data)

    test()


def edit_at_random(name, data):
    base, refusal = trained(name), None
    try:
        new = base.graft(*data.draw(st.lists(edits_for(len(base.graph.rows)), min_size=1, max_size=3)))
    except YolograftError as error_:
        refusal = error_
    if refusal:
        assert f"row {refusal.row} ({base.graph.rows[refusal.row].block})" in str(refusal)
        return
    new.save("edited.yaml")
    again = YOLO("edited.yaml")
    again.model.load_state_dict(new.model.state_dict())
    assert (again.graph, again.graph.dead_rows()) == (new.graph, [])
    torch.testing.assert_close(scores(again), scores(new), equal_nan=True)
