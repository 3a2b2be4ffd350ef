"""The graph as an immutable value: reading, writing, edits and comparison. No torch."""
