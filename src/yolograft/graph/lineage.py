"""An edited graph, and where each of its rows comes from."""

from __future__ import annotations

from dataclasses import dataclass, field

from yolograft.graph.alignment import is_rewired
from yolograft.graph.value import IMAGE, Graph


@dataclass(frozen=True)
class Lineage:
    """A row that is in neither mapping was inserted, and carries on its input."""

    graph: Graph
    pairs: dict[int, int]  # the old row that a row is, or replaces
    added: dict[int, int | None] = field(
        default_factory=dict
    )  # of a new part, with the old row that one takes over from
    notes: list[str] = field(default_factory=list)

    def behind(self, index: int) -> int | None:
        """Return the old row whose output row `index` should give. A row inside a new part has none."""
        while index != IMAGE and index not in self.pairs and index not in self.added:
            index = self.graph.rows[index].sources[0]
        return self.added[index] if index in self.added else self.pairs.get(index, IMAGE)

    def is_rewired(self, old: Graph, index: int) -> bool:
        """Whether paired row `index` reads something else than its old row did, or than what took over from that."""
        stand_ins = {row: was for row, was in self.added.items() if was is not None}
        reads_new_level = any(self.added.get(source, source) is None for source in self.graph.rows[index].sources)
        return reads_new_level or is_rewired(old, self.graph, self.pairs | stand_ins, index)

    def then(self, later: Lineage) -> Lineage:
        """Return the lineage through both steps, where `later` is an edit of this one's graph."""
        added = {row: self.added[was] for row, was in later.pairs.items() if was in self.added}
        added |= {row: None if was is None else self.behind(was) for row, was in later.added.items()}
        pairs = {row: self.pairs[was] for row, was in later.pairs.items() if was in self.pairs}
        return Lineage(later.graph, pairs, dict(sorted(added.items())), self.notes + later.notes)
