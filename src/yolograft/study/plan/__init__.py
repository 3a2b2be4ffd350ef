"""From a study's file to its checked variants and their jobs."""
