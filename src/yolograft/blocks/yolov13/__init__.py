"""The blocks of YOLOv13 (Lei et al., arXiv 2506.17733), under the keys of the authors' weights."""

PAPER = "YOLOv13, arXiv 2506.17733"
LARGE_SCALES = ("l", "x")
