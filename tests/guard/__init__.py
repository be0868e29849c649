"""Keeps tests on loopback. This folder goes on PYTHONPATH, to reach the Python processes they start."""
