"""Keeps the turn of a wide job (one that needs several nodes), so that later jobs cannot overtake it for ever.

Slurm holds later jobs back for a job only if it would fit the nodes that are up. Say that a job needs all 4 nodes of a
pool. Two are off, and two run jobs that may take another hour. Slurm sees no time at which it could start, and gives
each node that falls free to a later job. The packing, left to itself, would boot the off ones for later jobs too.

So we do what Slurm's backfill would do if all the nodes were up. The job's turn comes in an hour, on those 4 nodes.
A later job may use them only if its time limit ends before that. The planner has Slurm reserve them meanwhile.

    taken_nodes  the nodes that the jobs ahead of it are about to take
    empty_times  when each node will be empty for a job
    node_choice  on which nodes it could then start soonest
    turns        runs those for the first jobs that wait for busy nodes, and finds the nodes closed to later jobs
    hold_back    the queue and the offers, changed so that the packing lets no later job delay those
    result       the `WideJob`s of the answer; also those that have their nodes, and wait only for boots
"""
