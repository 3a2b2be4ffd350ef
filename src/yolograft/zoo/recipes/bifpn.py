"""The neck of EfficientDet (Tan et al., CVPR 2020, arXiv 1911.09070)."""

from yolograft.zoo.recipes.draft import Draft, upsampled


def bifpn(draft: Draft, *, width: int = 256, layers: int = 1, block: str = "") -> dict[int, int]:
    """Top-down and then bottom-up at one width, by weighted sums, with a skip from each level's input to its output.

    A node is the model's own container. The paper's is `block="DSConv"`, and its smallest model has three layers.
    """

    def node(*sources: int) -> int:
        return draft.add_stage(draft.add(sources, "BiFPN"), width, block)

    strides = draft.strides
    maps = {stride: draft.add(draft.backbone(stride), "Conv", (width, 1)) for stride in strides}
    for _ in range(layers):
        given, maps = maps, dict(maps)
        for stride in reversed(strides[:-1]):
            maps[stride] = node(upsampled(draft, maps[2 * stride]), given[stride])
        for stride in strides[1:]:
            pooled = draft.add(maps[stride // 2], "nn.MaxPool2d", (3, 2, 1))
            maps[stride] = node(pooled, *dict.fromkeys([given[stride], maps[stride]]))
    return {stride: draft.with_width(maps[stride], draft.width(stride)) for stride in strides}
