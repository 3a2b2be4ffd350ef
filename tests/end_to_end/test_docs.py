"""The examples in the README and the manual."""

import re
from pathlib import Path

import pytest

import yolograft
from yolograft import YOLO
from yolograft.engine.grafts import fitting
from yolograft.engine.probing import exports

from support import QUICK, ROOT, as_if_trained, write


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/grafting.md", "docs/blocks.md"])
def test_python_examples_run(page, shapes, monkeypatch):
    if exports.missing_packages("onnx"):
        pytest.skip("needs the extra 'export'")
    train = YOLO.train
    monkeypatch.setattr(YOLO, "train", lambda self, **options: train(self, **{**options, **QUICK}))
    ablate, brief = yolograft.ablate, {"seeds": 1, "train": {"epochs": 1, "batch": 4}}
    monkeypatch.setattr(yolograft, "ablate", lambda study, out: ablate({**study, **brief}, out, device="cpu", jobs=1))
    monkeypatch.setattr(fitting, "STEPS", 5)
    write("data.yaml", f"path: {Path(shapes).parent}\n" + Path(shapes).read_text(encoding="utf-8"))
    for graph, name in (("yolo26n.yaml", "best.pt"), ("yolov13n.yaml", "yolov13n.pt")):
        model = as_if_trained(YOLO(graph))
        model.overrides["imgsz"] = 64
        model.save(name)
    scope = {"__name__": "example"}
    for example in examples(page, "python"):
        exec(example, scope)
    assert {"new", "Blur"} & scope.keys()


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
