"""What a recipe works with."""

from collections.abc import Sequence
from typing import Protocol

from yolograft.graph.value import Arguments

Source = int | Sequence[int]


class Draft(Protocol):
    """A graph that rows are being added to. Widths are as a graph writes them, before scaling."""

    levels: dict[int, int]  # the row that the head reads at each stride, finest first

    @property
    def strides(self) -> list[int]:
        """Every stride from the head's finest to the deepest in the model."""

    def add(self, source: Source, block: str, args: Arguments = (), repeats: int = 1) -> int:
        """Add a row, and return its number."""

    def add_stage(self, source: int, width: int, block: str = "") -> int:
        """Add `block`, or else the container that the model's own neck is made of."""

    def with_width(self, source: int, width: int) -> int:
        """Return `source`, or a 1×1 Conv after it if it has another width."""

    def backbone(self, stride: int) -> int:
        """Return the row with the backbone's output at `stride`."""

    def exactly(self, repeats: int) -> int:
        """Return what a row writes to be repeated that often at this scale."""

    def width(self, stride: int) -> int:
        """Return the width that the head reads at `stride`, or would."""


def upsampled(draft: Draft, source: int) -> int:
    return draft.add(source, "nn.Upsample", (None, 2, "nearest"))


def joined(draft: Draft, *sources: int) -> int:
    return draft.add(sources, "Concat", (1,))
