"""Slurm, 22.05 and later, through its own client commands."""

from nodeops.schedulers.slurm.adapter import Slurm

__all__ = ["Slurm"]
