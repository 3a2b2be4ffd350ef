"""The neck of ASF-YOLO (Kang et al., Image and Vision Computing 2024, arXiv 2312.06458)."""

from yolograft.errors import GraphError
from yolograft.zoo.recipes.draft import Draft, joined


def asf(draft: Draft, *, block: str = "") -> dict[int, int]:
    """YOLOv5's neck, where each top-down step joins three sizes, and the finest level attends to the backbone."""
    strides, narrowed = draft.strides, {}
    if len(strides) < 3:
        raise GraphError(f"it joins three levels or more, and this model has {len(strides)}.")
    last = draft.backbone(strides[-1])
    for stride in reversed(strides[:-1]):
        width = draft.width(stride)
        narrowed[2 * stride] = draft.add(last, "Conv", (width, 1))
        finer = draft.add(draft.backbone(stride // 2), "Conv", (width, 1))
        three = draft.add([finer, draft.backbone(stride), narrowed[2 * stride]], "Zoom_cat")
        last = draft.add_stage(three, width, block)
    maps = {strides[0]: last}
    for stride in strides[1:]:
        down = draft.add(maps[stride // 2], "Conv", (draft.width(stride // 2), 3, 2))
        maps[stride] = draft.add_stage(joined(draft, down, narrowed[stride]), draft.width(stride), block)
    sequence = draft.add([*map(draft.backbone, strides)], "ScalSeq", (draft.width(strides[0]),))
    return {**maps, strides[0]: draft.add([last, sequence], "CPAM")}
