"""Compares the nodes that `plan()` chooses with what a real Slurm needs, on random clusters and jobs."""
