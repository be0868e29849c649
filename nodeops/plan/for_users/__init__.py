"""What the cluster's users are told. Anyone can read it, so it quotes no provider, no operator's note and no spending.

causes        the one part that runs in `plan()`; it only gathers what the resizing has found
after_pass    the cluster as the pass has left it, which the next two read
job_notices   what to tell each waiting job
node_reasons  the nodes whose reason in the scheduler is out of date
"""
