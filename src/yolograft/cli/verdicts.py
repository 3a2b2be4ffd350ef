"""Printing a study's results."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from yolograft.cli.printing import print_table
from yolograft.study.report import tables, wording
from yolograft.study.report.writing import PAGE

# Two tables, since one would not fit in 80 columns.
_COLUMNS = (("variant", "score", "difference", "95% interval", "verdict"), ("variant", "parameters", "GFLOPs", "ms"))


def print_results(results: dict[str, Any], out: Path) -> int:
    """Return the command's exit code, which is 1 if a run failed."""
    print(f"\n{wording.caption(results)}")
    rows, names = tables.summary_rows(results), {each["name"] for each in results["variants"]}
    for headers, shown in zip(_COLUMNS, (rows, [row for row in rows if row.label in names]), strict=True):
        columns = [*map(tables.HEADERS.index, headers)]
        numeric = [place for place, column in enumerate(columns) if column in tables.NUMERIC]
        print()
        print_table(headers, [[row[column] for column in columns] for row in shown], numeric)
    print("", *results["notes"], f"\nThe report is {out / PAGE}", sep="\n")
    return int(any(run["score"] is None for run in results["runs"]))
