"""The `yolograft` command: argument parsing and printing only."""
