"""Faults on real processes. `python -m tests.chaos` is the long run, and `test_run.py` the short one."""
