"""Adaptively spatial feature fusion (Liu et al., arXiv 1911.09516)."""

from yolograft.zoo.recipes.draft import Draft


def asff(draft: Draft) -> dict[int, int]:
    """Each level is a mix of all of them, by weights that are predicted for each pixel."""
    maps = {}
    for stride in draft.levels:
        strides = [stride, *(other for other in draft.levels if other != stride)]
        maps[stride] = draft.add([draft.levels[each] for each in strides], "ASFF", {"strides": tuple(strides)})
    return maps
