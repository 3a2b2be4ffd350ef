"""Stock Ultralytics' own versions of the functions that `hooks` replaces."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pkgutil import resolve_name
from typing import Any

import ultralytics

from yolograft.errors import YolograftError

TESTED_RELEASE = "8.4.190"


def _find(name: str) -> Any:
    try:
        return resolve_name(f"ultralytics.{name}")
    except (ImportError, AttributeError):
        raise YolograftError(
            f"yolograft needs ultralytics.{name.replace(':', '.')}, which Ultralytics {ultralytics.__version__} lacks. "
            f"Run 'pip install ultralytics=={TESTED_RELEASE}', or 'yolograft disable' to use Ultralytics without it."
        ) from None


yaml_model_load = _find("nn.tasks:yaml_model_load")
parse_model = _find("nn.tasks:parse_model")
torch_safe_load = _find("nn.tasks:torch_safe_load")
load_checkpoint = _find("nn.tasks:load_checkpoint")
fuse = _find("nn.tasks:BaseModel.fuse")
is_fused = _find("nn.tasks:BaseModel.is_fused")
load = _find("nn.tasks:BaseModel.load")
generate_ddp_file = _find("utils.dist:generate_ddp_file")
_find("nn.tasks:_SafeLoad")  # without it, torch_safe_load cannot be restricted

_IN_CHARGE = ContextVar("in_charge", default=False)


def is_in_charge() -> bool:
    """Whether the call came through yolograft.YOLO. If not, the hooks leave stock models alone."""
    return _IN_CHARGE.get()


@contextmanager
def in_charge() -> Iterator[None]:
    token = _IN_CHARGE.set(True)
    try:
        yield
    finally:
        _IN_CHARGE.reset(token)
