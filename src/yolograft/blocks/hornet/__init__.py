"""The blocks of HorNet (Rao et al., NeurIPS 2022, arXiv 2207.14284), under the keys of the authors' weights."""

PAPER = "HorNet, arXiv 2207.14284"
