"""Replays a history of jobs on a virtual clock, under nodeops and under two baselines."""
