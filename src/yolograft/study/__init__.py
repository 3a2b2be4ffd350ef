"""Ablation studies: planning, running, statistics and the report."""
