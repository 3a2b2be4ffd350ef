"""The user's own blocks: sent to each run, and digested so that a change in them is noticed."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import cloudpickle
from torch import nn

from yolograft.blocks import plugins, registry
from yolograft.graph.edits import Edit
from yolograft.study.errors import StudyError

_FIRST_READ: WeakKeyDictionary[type, dict[Path, bytes]] = WeakKeyDictionary()


def pack(edits: Sequence[Edit]) -> bytes:
    """Return `edits` together with the user's blocks, which they may hold as classes."""
    with plugins.pickled_by_value():
        return bytes(cloudpickle.dumps((plugins.user_blocks(), edits)))


def unpack(packed: bytes) -> Sequence[Edit]:
    """Register the blocks in this process, and return the edits."""
    blocks, edits = cloudpickle.loads(packed)
    for spec in blocks:
        registry.add(spec)
    return list(edits)


def code_digest(network: nn.Module) -> str:
    """Digest the files that define the registered blocks in `network`, and the modules imported from beside them."""
    sources, kinds = set(), {type(part) for part in network.modules()}
    for spec in registry.registered():
        if spec.module in kinds:
            file = Path(getattr(sys.modules.get(spec.module.__module__), "__file__", None) or "")
            if file.is_file():
                sources |= {_read_unchanged(each, spec.module) for each in [file, *_imported_from(file.parent)]}
            else:  # a notebook's class has only its compiled code
                sources.add(cloudpickle.dumps(spec.module))
    return hashlib.sha256(b"\0".join(sorted(sources))).hexdigest()


def _read_unchanged(file: Path, block: type) -> bytes:
    """Python goes on running the code that it has loaded, and its results must not pass for the new file's."""
    source = file.read_bytes()
    if _FIRST_READ.setdefault(block, {}).setdefault(file, source) != source:
        raise StudyError(f"{file} has changed since this process loaded it. Start Python again, to run the new code.")
    return source


def _imported_from(folder: Path) -> list[Path]:
    def is_there(name: str, file: object) -> bool:
        stem = folder.joinpath(*name.split("."))
        return isinstance(file, str) and Path(file) in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")

    if str(folder) not in sys.path:
        return []
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return [Path(str(file)) for name, file in files.items() if is_there(name, file)]
