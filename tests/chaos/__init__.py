"""Faults on real processes. `python -m tests.chaos` is the long run, and `test_run.py` the short one.

pools, settings       what nodeops is given to manage
site                  the cluster under test, made of the next four
service               nodeops's processes, as if on two hosts
redis_group, disks    Redis under Sentinel; small disks that can be filled
traps                 holds one call of a program, so that a fault can be aimed at it
workload, people      the jobs; an operator, an administrator and whoever pays
faults/               the faults, a file for each kind
runner, tally         plays the faults; counts them
judge/                decides whether harm was done
mutations             takes a safeguard out, to show that a run can fail
"""
