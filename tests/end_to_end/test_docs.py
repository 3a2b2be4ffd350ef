"""The examples in the README and the manual, run as they are written but for less training on smaller images."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch

import yolograft
from yolograft import YOLO, plan_study
from yolograft.cli.main import main
from yolograft.export import exports
from yolograft.graft import fitting
from yolograft.network import graphs, samples
from yolograft.study.plan.file import read_study
from yolograft.study.plan.recipes import recipes_of

from support import CLEAN, MIXED, QUICK, ROOT, SMALL, as_if_trained, interrupted, write
from support.gcnet import authors_case, narrow_gcnet
from support.shapes import draw_data_set, film
from support.studies import TINY

# What each page's examples must leave behind, or print.
OUTCOMES = {
    "README.md": ["runs/detect/train/weights/best.onnx", "results/report.html", "grafted.pt", "No faults in wiring"],
    "docs/checking.md": ["No faults in wiring", "its input moved from 10 to 21"],
    "docs/data.md": ["No faults in images, labels"],
    "docs/export.md": ["best.onnx", "runs/detect/predict/0.jpg", "images/s"],
    "docs/gcnet.md": ["gcnet-s.pt", "best.onnx", "grafted.pt", "runs/semantic/predict/0.jpg"],
    "docs/grafting.md": ["grafted.pt"],
    "docs/losses.md": ["wiou.pt", "blend.pt", "runs/detect/train/weights/best.pt"],
    "docs/migrating.md": ["No faults in wiring", "Wiring"],
    "docs/models.md": ["runs/detect/train-2/weights/best.pt", "runs/detect/track/*"],
    "docs/own-blocks.md": ["blurred.pt", "Blur {kernel_size: 5}"],
    "docs/parts.md": ["new.pt", "levels P3, P4, P5 -> P2, P3, P4, P5", "in the head"],
    "docs/runs.md": ["runs/detect/train/weights/best.pt"],
    "docs/studies.md": ["study-results/report.html", "results/report.html"],
}
# These would change this environment, need a cluster, or are planned below and take an hour.
NOT_RUN = re.compile(r"yolograft (enable|ablate examples/|.* ray=)")
SMALLER = {"check": ["imgsz=64"], "diff": ["imgsz=64"], "bench": ["imgsz=64", "rounds=4"], "ablate": ["jobs=1"]}
BRIEF_STUDY = {"seeds": 1, "train": {"epochs": 1, "imgsz": 64, "batch": 4}}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """Return the words of each `yolograft` command, without its [optional] ones."""
    lines = [line for example in examples(page, "sh") for line in example.splitlines()]
    ours = [line for line in lines if line.startswith("yolograft ") and not NOT_RUN.match(line)]
    return [shlex.split(re.sub(r" \[.*\]", "", line), comments=True)[1:] for line in ours]


def save_trained(graph, name):
    model = YOLO(graph)
    as_if_trained(model.model, samples.photographs())
    model.overrides["imgsz"] = 64
    model.save(name)


def light_yolo26(name):
    """YOLO26n's rows and strides, with a plain Conv for every container but the first."""
    first, rest = graphs.locate("yolo26n.yaml").read_text(encoding="utf-8").split("C3k2", 1)
    rest = re.sub(r"\d, (?:C3k2|SPPF|C2PSA), \[(\d+)[^]]*\]", r"1, Conv, [\1]", rest)
    return write(name, f"{first}C3k2{rest}".replace("end2end: True", "scale: n"))


def stand_in_for_bundled_graphs(page, text):
    """A local file wins over a bundled one. docs/models.md and the tests of the zoo use the real ones."""
    for name in set(re.findall(r"[\w-]+\.yaml", text)) if page in ("README.md", "docs/gcnet.md") else ():
        if graphs.locate(name) and not Path(name).exists():
            shutil.copyfile(narrow_gcnet() if "gcnet" in name else light_yolo26("light.yaml"), name)


def lay_out_what_a_reader_has(page):
    text, is_gcnet = "".join(examples(page, "python") + examples(page, "sh")), page == "docs/gcnet.md"
    draw_data_set(Path.cwd(), "semantic" if is_gcnet else "detect")
    shutil.copytree("images/val", "photos")
    shutil.copyfile(CLEAN, "my.yaml")
    film("photos/0.png", "clip.mp4")
    study = {"model": write("tiny.yaml", TINY), "data": "data.yaml", "variants": {"same": []}, **BRIEF_STUDY}
    write("study.yaml", json.dumps(study))
    best = narrow_gcnet() if is_gcnet else light_yolo26("light.yaml") if "graft(" in text else write("ours.yaml", MIXED)
    if not is_gcnet:  # its Python needs the real graph, for the authors' weights
        stand_in_for_bundled_graphs(page, text)
    published = best if page == "README.md" else "yolov13n.yaml"
    for graph, name in ((best, "best.pt"), (published, "yolov13n.pt"), (SMALL, "a.pt"), (SMALL, "b.pt")):
        if name in text:
            save_trained(graph, name)
    if "resume=" in text:
        interrupted(YOLO(SMALL), data="data.yaml")
    if is_gcnet:
        torch.save({key: value.float() for key, value in authors_case().state.items()}, "gcnet_weight.pth")


@pytest.mark.parametrize("page", OUTCOMES)
def test_the_examples_run(page, monkeypatch, capsys):
    if exports.missing_packages("onnx") or exports.missing_packages("openvino"):
        pytest.skip("needs the extra 'export'")
    lay_out_what_a_reader_has(page)
    train, ablate = YOLO.train, yolograft.ablate

    def train_briefly(self, **options):
        return train(self, **(options if options.get("resume") else {**options, **QUICK}))

    def ablate_briefly(study, out):
        return ablate({**study, **BRIEF_STUDY} if isinstance(study, dict) else study, out, device="cpu", jobs=1)

    monkeypatch.setattr(YOLO, "train", train_briefly)
    monkeypatch.setattr(yolograft, "ablate", ablate_briefly)
    monkeypatch.setattr(fitting, "STEPS", 5)
    scope = {"__name__": "example"}
    for example in examples(page, "python"):
        if file := re.match(r"# (\w+\.py)\n", example):
            write(file[1], example)
        else:
            exec(example, scope)
    stand_in_for_bundled_graphs(page, "".join(examples(page, "sh")))
    for words in commands(page):
        assert main([*words, *SMALLER.get(words[0], [])]) == 0, words
    printed = capsys.readouterr().out
    assert [each for each in OUTCOMES[page] if each not in printed and not any(Path().glob(each))] == []


def test_no_page_with_an_example_is_left_out():
    pages = [page.relative_to(ROOT).as_posix() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]]
    assert {page for page in pages if examples(page, "python") or commands(page)} == OUTCOMES.keys()


@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("bccd-yolov13-gnconv", ["baseline", "GnConv", "GnConv-guided", "GnConv (wiring only)"]),
        ("bccd-yolo26-gcblock", ["baseline", "GCBlock"]),
    ],
)
def test_the_studies_of_the_evidence_are_planned(name, variants, shapes):
    assert [each.name for each in plan_study(ROOT / f"examples/{name}.yaml", shapes).variants] == variants


@pytest.mark.parametrize(
    ("name", "count"), [("known-loss", 2), ("known-gain", 1), ("small-changes", 3), ("whole-parts", 6)]
)
def test_the_studies_from_checkpoints_are_read(name, count):
    assert len(recipes_of(read_study(ROOT / f"examples/{name}.yaml"))) == count


def test_the_example_graph_builds():
    (text,) = examples("docs/formats.md", "yaml")
    assert YOLO(write("example.yaml", text)).model.stride.tolist() == [8]


def test_the_two_readmes_have_the_same_code_and_links():
    def essence(page):
        code = [re.sub(r" *#.*", "", each) for language in ("python", "sh") for each in examples(page, language)]
        return code, re.findall(r"\(docs/[^)]*\)", (ROOT / page).read_text(encoding="utf-8"))

    assert essence("README.md") == essence("README.zh-CN.md")


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([\w./-]+\.md)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"))
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
