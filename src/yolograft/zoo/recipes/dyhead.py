"""Dynamic Head (Dai et al., CVPR 2021, arXiv 2106.08322)."""

from yolograft.zoo.recipes.draft import Draft


def dyhead(draft: Draft, *, width: int = 256, layers: int = 2) -> dict[int, int]:
    """All levels go to one width, through blocks that they share, and back. The paper has up to six layers."""
    sources = [draft.with_width(row, width) for row in draft.levels.values()]
    shared = draft.add(sources, "DyHead", repeats=draft.exactly(layers))
    maps = {stride: draft.add(shared, "Index", (width, number)) for number, stride in enumerate(draft.levels)}
    return {stride: draft.with_width(row, draft.width(stride)) for stride, row in maps.items()}
