"""What keeps a training run whole: its checkpoints, resuming it, its optimiser, and stopping when it diverges."""
