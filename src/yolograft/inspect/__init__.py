"""Looking at a model: its cost, its faults, and how it differs from another."""
