"""Adapters for batch schedulers."""
