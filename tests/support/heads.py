"""Small graphs that end in any head, and what a head gives at each stride."""

import torch

from yolograft import YOLO

from support import as_if_trained, images, write

TWO_BRANCHES = "end2end: True\nreg_max: 1\n"
_STEM = "".join(f"  - [-1, 1, Conv, [{width}, 3, 2]]\n" for width in (16, 32, 160, 96))


def ending_in(head, settings="", rows="[2, 3]", nc=2):
    """Rows 1, 2 and 3 have strides 4, 8 and 16, and half the written widths."""
    text = f"nc: {nc}\nkpt_shape: [1, 3]\nwidth_multiple: 0.5\n{settings}backbone:\n{_STEM}head:\n"
    return write("head.yaml", f"{text}  - [{rows}, 1, {head}]\n")


def trained(*arguments, **options):
    return as_if_trained(YOLO(ending_in(*arguments, **options)))


@torch.no_grad()
def raw_outputs(network):
    """Return the head's outputs by branch, name and stride. Prototypes have the stride 0."""
    raw, strides, found = network.eval()(images())[1], network.stride.tolist(), {}
    for branch, outputs in (raw if "one2one" in raw else {"one2many": raw}).items():
        for name in outputs.keys() - {"feats"}:
            sizes = [int(128 / stride) ** 2 for stride in strides]
            parts = {0: outputs[name]} if name == "proto" else zip(strides, outputs[name].split(sizes, -1), strict=True)
            found |= {(branch, name, stride): part for stride, part in dict(parts).items()}
    return found


def assert_kept(new, old, but=()):
    """Each level that both have gives the same, but for the outputs named. Any other detects nothing."""
    before, after = raw_outputs(old), raw_outputs(new)
    assert {key[:2] for key in after} == {key[:2] for key in before}
    for key, each in after.items():
        if key in before:
            assert torch.allclose(each, before[key], rtol=1e-4, atol=1e-4) == (key[1] not in but), key
        elif key[1] == "scores":
            assert each.sigmoid().max() < 0.001
