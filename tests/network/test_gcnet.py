"""GCNet's graphs, and its authors' weights."""

from pathlib import Path

import pytest
import torch
import ultralytics
from torch import nn

from yolograft import YOLO, YolograftError, zoo
from yolograft.blocks import GCBlock, InputNorm
from yolograft.export import exports
from yolograft.graft.grafting import edit_graph
from yolograft.inspect.check import check
from yolograft.losses.ohem import ohem_cross_entropy
from yolograft.network.graphs import load_graph
from yolograft.study.plan.file import read_study
from yolograft.study.plan.recipes import recipes_of

from support import QUICK, ROOT, as_if_trained, count, error, images, scores, write
from support.gcnet import authors_case, narrow_gcnet
from support.shapes import draw_data_set


@torch.no_grad()
def error_on_the_case(model):
    case = authors_case()
    return error(model.model.double().eval()(case.input), case.expected["eval"])


def test_matches_the_authors_before_and_after_folding():
    model = YOLO("gcnet-s.yaml").load(authors_case().state)
    assert error_on_the_case(model) < 1e-6
    assert error_on_the_case(model.fuse(verbose=False)) < 1e-6
    assert not any(isinstance(part, nn.BatchNorm2d) for part in model.model.modules())
    # The count with only the GCBlocks folded, less one number for each channel of the other eight Convs.
    assert count(model.model) == 9_169_971 - (32 + 32 + 64 + 128 + 64 + 128 + 256 + 64)


def stripped(state):
    return {key: value for key, value in state.items() if "aux_" not in key and "num_batches_tracked" not in key}


def test_the_authors_deploy_form_loads_and_cannot_be_trained():
    state = dict(authors_case().state)
    for name in {key.partition(".path_")[0] for key in state if ".path_" in key}:
        own = {key.removeprefix(f"{name}."): state.pop(key) for key in list(state) if key.startswith(f"{name}.")}
        outputs, inputs = own["path_3x3_1.conv1.conv.weight"].shape[:2]
        block = GCBlock(inputs, outputs, stride=1 if "path_residual.bias" in own else 2).double()
        block.load_state_dict(own)
        block.reparameterize()
        state |= block.state_dict(prefix=f"{name}.")
    model = YOLO("gcnet-s.yaml").load(stripped(state))
    assert error_on_the_case(model) < 1e-3  # the folded kernels are rounded to float32
    with pytest.raises(YolograftError, match="saved folded"):
        model.insert(3, "SimAM")
    with pytest.raises(YolograftError, match="saved folded"):
        YOLO(narrow_gcnet()).insert(3, "SimAM").load(state)


def test_the_authors_weights_need_no_auxiliary_head_and_no_batch_counts(log):
    assert error_on_the_case(YOLO("gcnet-s.yaml").load(stripped(authors_case().state))) < 1e-6
    assert "no auxiliary head" in log.text


def test_our_keys_need_neither_and_start_a_grafted_graph_through_their_own():
    source = as_if_trained(YOLO(narrow_gcnet()))
    own = YOLO(narrow_gcnet()).load(stripped(source.model.state_dict()))
    assert error(scores(YOLO(narrow_gcnet()).insert(5, "SimAM", gate=True).load(own)), scores(source)) < 1e-5


def test_folded_tensors_under_our_keys_cannot_start_a_training():
    torch.save(YOLO(narrow_gcnet()).fuse(verbose=False).model.state_dict(), "folded.pth")
    with pytest.raises(YolograftError, match="saved folded.*cannot be trained"):
        YOLO(narrow_gcnet()).train(data=draw_data_set(Path("data"), "semantic"), pretrained="folded.pth", **QUICK)


def test_a_pth_of_tensors_is_refused_at_once_and_one_of_a_model_predicts():
    model = YOLO(narrow_gcnet())
    torch.save({"state_dict": model.model.state_dict()}, "weight.pth")
    with pytest.raises(YolograftError, match=r"no graph.*YOLO\('gcnet-s.yaml'\).load\('weight.pth'\)"):
        YOLO("weight.pth")
    model.save("whole.pt")
    result = YOLO(Path("whole.pt").rename("whole.pth"), task="semantic").predict(images(), verbose=False)[0]
    assert result.semantic_mask.data.shape == (128, 128)


def test_a_dynamic_export_at_the_smallest_size_runs_at_others():
    runtime = pytest.importorskip("onnxruntime")
    network, x = as_if_trained(YOLO(narrow_gcnet())).fuse(verbose=False).model, torch.rand(1, 3, 192, 256)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {2: "height", 3: "width"}}}
    torch.onnx.export(network, (x[..., :64, :64],), "small.onnx", dynamo=False, **axes)
    exported = runtime.InferenceSession("small.onnx").run(None, {"x": x.numpy()})[0]
    assert error(torch.from_numpy(exported), network(x)) < 1e-3


def test_the_authors_weights_start_a_grafted_graph():
    model = YOLO("gcnet-s.yaml").replace(3, "GCBlock", paths=3).insert(5, "SimAM", gate=True).load(authors_case().state)
    assert error_on_the_case(model) < 1e-3


def test_weights_of_another_size_or_with_a_tensor_missing_get_a_message():
    state = authors_case().state
    with pytest.raises(YolograftError, match="weights of gcnet-m.yaml, and not of gcnet-s.yaml"):
        YOLO("gcnet-s.yaml").load({**state, "decode_head.conv_seg.weight": torch.zeros(19, 128, 1, 1)})
    with pytest.raises(YolograftError, match="fits neither narrow.yaml nor a bundled"):
        YOLO(narrow_gcnet()).load({key: value for key, value in state.items() if ".stem.9." not in key})
    with pytest.raises(YolograftError, match="cannot be loaded into mine.yaml.*aux_head.1.weight is missing"):
        YOLO(write("mine.yaml", (zoo.GRAPHS / "gcnet-s.yaml").read_text(encoding="utf-8"))).load(
            {key: value for key, value in state.items() if "aux_cls" not in key}
        )


@pytest.mark.parametrize("folded", [False, True])
def test_a_plain_state_dict_loads_with_its_classes(folded):
    source = as_if_trained(YOLO(narrow_gcnet()).replace(31, "GCNetSemanticSegment", nc=3))
    expected = scores(source)
    state = (source.fuse(verbose=False) if folded else source).model.state_dict()
    assert error(scores(YOLO(narrow_gcnet()).load(state)), expected) < 1e-3


@pytest.mark.parametrize("interface", [YOLO, ultralytics.YOLO])
def test_the_graph_fixes_task_and_batch_norm_and_a_checkpoint_changes_nothing(interface):
    model = as_if_trained(interface(narrow_gcnet()))
    norms = {(part.eps, part.momentum) for part in model.model.modules() if isinstance(part, nn.BatchNorm2d)}
    assert (model.task, norms) == ("semantic", {(1e-5, 0.1)})
    YOLO(model).save("saved.pt")
    # Ultralytics makes every ReLU of a checkpoint work in place, and one reads what the auxiliary head does.
    for before, after in zip(*(each.model.train()(images()) for each in (model, interface("saved.pt"))), strict=True):
        assert torch.equal(before, after)


def test_any_image_size_gives_an_eighth_rounded_up():
    assert YOLO(narrow_gcnet()).model.eval()(images()[..., :65, :99]).shape == (2, 19, 9, 13)


def test_check_finds_no_fault():
    formats = [] if exports.missing_packages("onnx") else ["onnx"]
    assert check(YOLO(narrow_gcnet()), 64, formats)["faults"] == []


@pytest.mark.parametrize("options", [{"paths": 4}, {"paths": 1}, {"pointwise_depth": 0}])
def test_the_papers_ablations_are_exact_grafts(options):
    new = as_if_trained(YOLO(narrow_gcnet())).replace("GCBlock", "GCBlock", **options)
    assert {row.start for row in new.report.rows} == {"exact"}
    assert isinstance(new.model.model[29].act, nn.Identity)


def test_yolo26_sem_takes_our_blocks_and_gcnets_head():
    base = as_if_trained(YOLO("yolo26n-sem.yaml"))
    new = base.replace("stride-2 Conv", "GCBlock").insert(10, "HorBlock")
    assert error(scores(new.fuse(verbose=False)), scores(base)) < 1e-3
    assert base.replace(17, "GCNetSemanticSegment").task == "semantic"


def test_a_grey_image_gets_the_average_mean_and_spread():
    assert InputNorm(1)(torch.ones(1, 1, 1, 1)).item() == pytest.approx((1 - 0.449) / 0.226)


def test_ohem_takes_one_class_and_a_batch_with_no_labels():
    logits, masks = torch.zeros(2, 1, 2, 2, requires_grad=True), torch.ones(2, 16, 16)
    assert ohem_cross_entropy(logits - 1, masks).item() == pytest.approx(torch.tensor(1.0).exp().log1p().item())
    loss = ohem_cross_entropy(logits, 255 * masks)
    loss.backward()
    assert (loss.item(), logits.grad.any()) == (0, False)


def test_a_wrong_batch_norm_setting_gets_a_message():
    with pytest.raises(YolograftError, match="line 2: batch_norm must be two numbers"):
        YOLO(write("bad.yaml", "nc: 2\nbatch_norm: {eps: 0}\n"))


@pytest.mark.parametrize(
    ("name", "option", "values"),
    [("paths", "paths", [1, 3, 4, 5, 10]), ("pointwise-depth", "pointwise_depth", [0, 1, 3, 4])],
)
def test_an_example_study_sweeps_every_gcblock(name, option, values):
    recipes = recipes_of(read_study(ROOT / f"examples/gcnet-{name}.yaml"))
    graphs = [edit_graph(load_graph(narrow_gcnet()), recipe.edits).graph for recipe in recipes]
    swept = [{row.args[option] for row in graph.rows if row.block == "GCBlock"} for graph in graphs]
    assert swept == [{value} for value in values]
