"""What became of each row's weights in a graft or a load."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

Start = Literal["exact", "pretrained", "fitted", "fresh"]


@dataclass
class RowStart:
    row: int
    block: str
    old_row: int | None
    start: Start
    note: str = ""
    change: float | None = None  # in this row's output, with all the changes before it
    untouched: bool = False  # whether all its weights are still as they were drawn
    is_rewired: bool = False


@dataclass
class Report:
    """`str()` gives the table that is printed."""

    rows: list[RowStart]
    unused: dict[int, str] = field(default_factory=dict)  # old rows with weights that went nowhere
    notes: list[str] = field(default_factory=list)
    measured_on: str = ""
    settings: dict[str, Any] = field(default_factory=dict)  # those that the graft was asked to set
    added: dict[int, int | None] = field(default_factory=dict)  # as in Lineage
    can_fit_head: bool = False  # whether the old head predicts the same things

    @property
    def change(self) -> float | None:
        """The relative change in the model's output, or None where the two outputs cannot be compared."""
        return self.rows[-1].change

    @property
    def pairs(self) -> dict[int, int]:
        """The old row for each new one that has one."""
        return {row.row: row.old_row for row in self.rows if row.old_row is not None}

    def __str__(self) -> str:
        width = max(len(row.block) for row in self.rows)
        start = max(len(each) for each in ("fitted", *(row.start for row in self.rows)))
        lines = [f"{'row':>4} {'was':>4}  {'block':<{width}}  {'start':<{start}} {'change':>8}"]
        for row in self.rows:
            was = "new" if row.old_row is None else row.old_row
            line = f"{row.row:>4} {was:>4}  {row.block:<{width}}  {row.start:<{start}} {_percent(row.change):>8}"
            lines.append(f"{line}  {row.note}".rstrip())
        counts = Counter(row.start for row in self.rows)
        pretrained = f"{counts['pretrained']} pretrained, " if counts["pretrained"] else ""
        lines.append(f"{counts['exact']} rows exact, {pretrained}{counts['fitted']} fitted, {counts['fresh']} fresh.")
        if self.unused:
            lines.append(f"Unused weights: old {', '.join(f'row {i} ({block})' for i, block in self.unused.items())}.")
        if self.change is not None:
            lines.append(f"The model's output changed by {_percent(self.change)}, measured on {self.measured_on}.")
        return "\n".join([*lines, *self.notes])


def _percent(change: float | None) -> str:
    return "-" if change is None else f"{change:.3%}" if change < 1 else f"{change:.0%}"
