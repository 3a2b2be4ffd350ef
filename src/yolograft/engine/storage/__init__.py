"""Opening and writing checkpoints: ours, stock ones, forks' and plain state dicts."""
