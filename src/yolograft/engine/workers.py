"""Teaching DDP workers our blocks and the user's, before they unpickle a model that needs them."""

from __future__ import annotations

from typing import Any

from yolograft.blocks import plugins, registry
from yolograft.engine import seams


def generate_ddp_file(trainer: Any) -> str:
    """Write the file that workers start from, as Ultralytics does, with the blocks travelling ahead of the model."""
    model = trainer.model
    blocks = [_Call(registry.add, spec) for spec in plugins.user_blocks()]
    trainer.model = _Call(_last, *blocks, model)
    try:
        with plugins.pickled_by_value():
            return str(seams.generate_ddp_file(trainer))
    finally:
        trainer.model = model


class _Call:
    """Unpickles as the result of a call. Arguments are unpickled first, from left to right."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return self.call


def _last(*values: Any) -> Any:
    return values[-1]  # finding this function is what imports yolograft in the worker
