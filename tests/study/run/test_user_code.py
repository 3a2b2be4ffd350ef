import os
import sys
from importlib import invalidate_caches

import pytest

from yolograft.blocks import registry
from yolograft.study.run.user_code import code_digest

from support import python, write

BLOCK = """
@yolograft.block
class Mine(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return act(x)
"""
HEAD = "import yolograft\nfrom torch import nn\n"
SCRIPT = """\
import dataclasses, functools, torch, yolograft
from torch import nn

KINDS, TABLE, SEEDS = {"a", "b", "c", "d"}, torch.tensor([0.25]), 1

@dataclasses.dataclass
class Options:
    gain: int = 11

OPTIONS = Options(12)

@functools.cache
def factorial(n):
    return n * factorial(n - 1) if n else 13

def times(k):
    return lambda x: k * x

scaled = times(14)

class Base(nn.Module):
    @property
    def shift(self):
        return 15

@yolograft.block(inputs=1)
class Mine(Base):
    power = 16

    def __init__(self, channels, k=17):
        super().__init__()

    @torch.no_grad()
    def forward(self, x):
        parts = [factorial(3) for kind in KINDS if kind in {"a", "b", "e"}]
        return scaled(x) * TABLE + OPTIONS.gain + self.shift + sum(parts)
"""


@pytest.fixture
def digest_of(tmp_path, monkeypatch):
    """Return a function that runs a script as if in a new process, and digests its block."""
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        registry._BLOCKS.pop("mine", None)
        for name in [name for name in sys.modules if name.startswith(("my_models", "my_tools"))]:
            del sys.modules[name]

    def digest(script):
        forget()
        invalidate_caches()
        exec(compile(script, "script.py", "exec", dont_inherit=True), {"__name__": "__main__"})
        return code_digest(registry.find("Mine").module(8))

    yield digest
    forget()


@pytest.mark.parametrize(
    "script", ["import my_models.blocks", f"{HEAD}from my_models.ops import act\n{BLOCK}"], ids=["package", "script"]
)
def test_a_change_in_an_imported_helper_is_noticed(digest_of, script):
    write("my_models/blocks.py", f"{HEAD}from my_models.ops import act\n{BLOCK}")
    write("my_models/ops.py", "from my_models.sizes import K\nfrom my_tools.maths import twice\nact = lambda x: x")
    seen = set()
    for size, factor in [(1, 2), (10, 2), (10, 20), (1, 2)]:
        write("my_models/sizes.py", f"K = {size}")
        write("my_tools/maths.py", f"def twice(x): return {factor} * x")
        seen.add(digest_of(script))
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((str(number), "99") for number in range(11, 18)),
        *[("0.25", "0.5"), ('"d"', '"f"'), ('"e"', '"f"'), ("* TABLE", "/ TABLE"), ("inputs=1", "inputs=2")],
    ],
)
def test_all_that_a_scripts_block_depends_on_is_noticed(digest_of, old, new):
    assert digest_of(SCRIPT) == digest_of(SCRIPT) != digest_of(SCRIPT.replace(old, new))


def test_a_scripts_block_is_found_again_by_another_process_whatever_else_has_changed(digest_of):
    report = "import copy\nfrom yolograft.study.run import user_code\nprint(user_code.code_digest(copy.copy(Mine(8))))"
    script = write("one.py", "# more seeds\n" + SCRIPT.replace("]), 1", "]), 2") + report)
    assert python(script, env={**os.environ, "PYTHONHASHSEED": "1"}).split()[-1] == digest_of(SCRIPT)
