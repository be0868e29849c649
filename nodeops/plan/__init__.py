"""The planner: no I/O, no clock, no randomness. The service, the dry run and the simulator all call `plan`."""

from nodeops.plan.planner import plan

__all__ = ["plan"]
