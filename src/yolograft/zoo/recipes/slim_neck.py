"""Slim-neck (Li et al., arXiv 2206.02424)."""

from yolograft.zoo.recipes.draft import Draft, joined, upsampled


def slim_neck(draft: Draft, *, repeats: int = 1) -> dict[int, int]:
    """YOLOv5's neck, with GSConv for each Conv and VoVGSCSP for each container."""

    def stage(stride: int, *sources: int) -> int:
        return draft.add(joined(draft, *sources), "VoVGSCSP", (draft.width(stride),), draft.exactly(repeats))

    strides, narrowed = draft.strides, {}
    last = draft.backbone(strides[-1])
    for stride in reversed(strides[:-1]):
        narrowed[2 * stride] = draft.add(last, "GSConv", (draft.width(stride), 1, 1))
        last = stage(stride, upsampled(draft, narrowed[2 * stride]), draft.backbone(stride))
    maps = {strides[0]: last}
    for stride in strides[1:]:
        down = draft.add(maps[stride // 2], "GSConv", (draft.width(stride // 2), 3, 2))
        maps[stride] = stage(stride, down, narrowed[stride])
    return maps
