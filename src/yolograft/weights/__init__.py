"""Tensors: folding them, carrying them between layers, and reading them from files. No Ultralytics."""
