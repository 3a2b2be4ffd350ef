"""GCNet for tests: the authors' case, and a narrow one that is quick to run."""

from functools import cache

from yolograft import zoo

from support import DATA, write
from support.cases import load_case


@cache
def authors_case():
    return load_case(DATA / "reference/gcnet-s.npz")


def narrow_gcnet():
    text = (zoo.GRAPHS / "gcnet-s.yaml").read_text(encoding="utf-8")
    return write("narrow.yaml", "width_multiple: 0.125\n" + text.replace("[128, 128]", "[128, 16]"))
