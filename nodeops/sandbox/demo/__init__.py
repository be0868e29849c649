"""The demo: the real service around a private Slurm."""

from nodeops.sandbox.demo.show import run_demo

__all__ = ["run_demo"]
