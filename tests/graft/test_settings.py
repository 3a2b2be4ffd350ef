"""The Set edit."""

import pytest
import torch

from yolograft import YOLO, Insert, Set, YolograftError
from yolograft.blocks import registry
from yolograft.cli.main import main
from yolograft.graft import fitting
from yolograft.graph.edits import from_mapping, parse_edit
from yolograft.graph.lineage import Lineage
from yolograft.inspect.diff import change_lines, diff, graph_changes
from yolograft.network import class_width

from support import as_if_trained, scores, write
from support.losses import MY_LOSSES, tiny
from support.studies import TINY


@pytest.fixture
def base():
    return as_if_trained(YOLO(write("tiny.yaml", TINY)))


def changed(old, new):
    return change_lines(graph_changes(old.graph, Lineage(new.graph, new.report.pairs)))["settings"]


def test_every_spelling_gives_one_graph():
    expected, model = {"name": "WIoU", "version": 1, "focaler": [0, 0.9]}, YOLO(write("tiny.yaml", TINY))
    edits = [
        Set(box_loss="wiou(focaler=[0, 0.9], alpha=1.9, version=1)"),
        parse_edit("set", "box_loss:WIoU:version=1,focaler=[0,0.9]"),
        from_mapping({"Set": {"Box_Loss": expected}}).edit(),
    ]
    graphs = [model.graft(edit).graph for edit in edits] + [tiny("box_loss: WIoU(version=1, focaler=[0, 0.9])").graph]
    assert [graph.settings["box_loss"] for graph in graphs] == [expected] * 4


def test_a_loss_is_exact_shows_in_diff_and_is_saved_also_when_folded(base, log):
    base.save("base.pt")
    assert main(["graft", "model=base.pt", "set=box_loss:NWD:constant=20", "set=class_loss:slide", "out=new.pt"]) == 0
    assert "7 rows exact" in log.text
    assert "box_loss is now NWD(constant=20). A loss changes nothing until" in log.text
    new = YOLO("new.pt")
    assert torch.equal(scores(new), scores(base))
    assert change_lines(diff(base, new, 64)) == {
        "settings": ["box_loss: CIoU -> NWD(constant=20)", "class_loss: BCE -> Slide"],
        "blocks": [],
        "wiring": [],
    }
    new.save("new.yaml")
    new.fuse().save("folded.pt")
    assert YOLO("folded.pt").graph == YOLO("new.yaml").graph == new.graph
    back = new.set(box_loss=None, class_loss="BCE")
    assert changed(base, back) == []
    assert base.set(box_loss="CIoU").report.notes == ["box_loss stays CIoU."]


def test_a_checkpoint_needs_its_users_loss_only_to_train(base, shapes, monkeypatch):
    bundled = dict(registry._BLOCKS)
    base.save("base.pt")
    YOLO("base.pt", blocks=write("mine.py", MY_LOSSES)).set(box_loss="Corners(power=1)").save("new.pt")
    monkeypatch.setattr(registry, "_BLOCKS", bundled)
    model = YOLO("new.pt").insert(2, "SE").set(class_loss="Focal")
    torch.testing.assert_close(scores(model), scores(base))
    assert model.graph.settings["box_loss"] == {"name": "Corners", "power": 1}
    with pytest.raises(YolograftError, match="no box_loss named Corners.*blocks="):
        model.train(data=shapes)
    assert model.trainer is None


def test_an_activation_keeps_the_weights_and_is_reported_as_a_change(base):
    new = base.graft(parse_edit("set", "activation:leakyrelu(0.1)"))
    assert changed(base, new) == ["activation: nn.SiLU() -> nn.LeakyReLU(0.1)"]
    assert new.model.model[0].act.negative_slope == 0.1
    torch.testing.assert_close(new.model.state_dict(), base.model.state_dict())
    assert new.report.change > 0.01
    assert new.report.rows[0].note == "keeps its weights, in another function"
    assert "parameters, 0 are newly drawn" in str(new.report)


@pytest.mark.parametrize("key", ["class_width", "head_width"])
def test_a_width_that_is_set_wins_over_the_trained_heads(base, key, shapes, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 10)
    base.model.args["imgsz"] = 64
    new = base.set(**{key: 320})
    fitting.fit_repeatably(new.model, base.model, new.report, shapes, 0)
    head = new.model.model[-1]
    assert new.graph.settings[key] == 320
    assert (class_width.width_of(head) == 320, head.cv2[0][-1].in_channels == 80) == (key[0] == "c", key[0] == "h")
    assert new.report.rows[-1].start != "exact"


def test_new_rows_fit_the_scale_that_is_set():
    model = tiny("scale: n\nscales: {n: [1, 1, 1024], s: [1, 2, 1024]}")
    new = model.graft(Insert(2, "Conv"), Set(scale="s"))
    assert (new.graph.scale, new.model.model[3].conv.out_channels) == ("s", 32)


def test_fitting_is_named_where_it_would_help(base, shapes, monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 5)
    assert "Give data=" in str(base.replace(3, "GSConv").report)
    fitted = base.set(channels=1, data=shapes)
    assert fitted.report.rows[0].start == "fitted"
    for other in (fitted, base.replace(3, "GCBlock"), base.set(nc=5)):
        assert "Give data=" not in str(other.report)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["box_los:WIoU"], "'box_los' is not a setting of a graph. Did you mean box_loss?"),
        (["box_loss:WiseIoU"], "no box_loss named WiseIoU. Did you mean WIoU?"),
        (["class_loss:NWD"], "The choices are BCE, Focal, Slide, Varifocal"),
        (["box_loss:WIoU:verison=1"], "WIoU has no option 'verison'. Did you mean version?"),
        (["box_loss:NWD:inner=0.7"], "It has constant, assigner"),
        (["box_loss:WIoU:version=4"], "version must be 1, 2 or 3"),
        (["box_loss:CIoU:inner=True"], "inner must be a number from 0.1 to 10"),
        (["box_loss:CIoU:focaler=[0.9,0.1]"], "focaler must be True, or a lower and a higher"),
        (["box_loss:CIoU:assigner=maybe"], "assigner must be True or False"),
        (["class_loss:Focal:gamma=nan"], "gamma must be a number of at least 0"),
        (["box_loss:7.5"], "box_loss must be a name like WIoU"),
        (["box_loss=WIoU"], "Write it like set=box_loss:WIoU"),
        (["box_loss:WIoU", "box_loss:NWD"], "disagree about box_loss"),
        (["activation:nn.Rellu()"], "Did you mean ReLU?"),
        (["scale:s"], "'scale' would do nothing"),
        (["nc:1000000"], "nc is over 100,000"),
    ],
)
def test_a_mistake_is_one_message(settings, message, capsys):
    assert main(["graft", f"model={write('tiny.yaml', TINY)}", *(f"set={each}" for each in settings)]) != 0
    assert message in capsys.readouterr().err


def test_a_graph_file_may_spell_its_activation_loosely():
    model = YOLO(write("relu.yaml", TINY + "activation: relu"))
    assert type(model.model.model[0].act).__name__ == "ReLU"
