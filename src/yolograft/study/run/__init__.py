"""Training a study's jobs, each in a process of its own, on this machine or on Ray."""
