"""What the workers do. A step reads the store, may call an adapter, and records the result.

No step sends a message: it returns the work that follows, and `tasks` sends that.

The loop
    poll                reads the scheduler and the providers into the store
    silent_bmcs         what a poll believes of a server whose BMC does not answer
    ended_machines      adds to a list the machines that ended unasked between two polls
    unfinished_creates  leaves out of a list the machines that the cloud may yet take back
    pacing              when the next poll may run
    stopwatch           measures what a poll costs, for the pacing
    reconcile           one pass: runs the planner, stores its decisions, and returns them as orders
    orders              sorts those orders into batches
    tell_users          after a pass: the nodes' reasons, the jobs' comments, and the terminals of srun and salloc
    booking             how usage gets into the ledger

Carrying out an order
    batch               the nodes of one order; read this first
    start_machines      asks a provider for machines
    readiness           runs a pool's readiness check
    shutdown            the first two tasks of the shutdown chain: drain, and wait until drained
    destroy             the last task: checks each node once more, and stops its machine
    evidence            stores what is known of a failed machine, before it is stopped
    stop_results        records what the provider said to a stop
    stray_machines      destroys machines that have our tag but belong to no node
    reservations        makes and deletes our reservations in the scheduler
    scheduler_writes    every other change in the scheduler
    provider_calls      throttling, and each provider's share of the worker

After Redis has lost data
    recovery            keeps the mirror in `state_dir`, and restores from it
    out_of_date         discards what an out-of-date Redis says of the machines
    operator_state      copies holds and the blacklist out of the node records, and back
    saved_learning      keeps a copy of the forecasts and boot times in `state_dir`, and restores from it

Every step takes a `context.Context`. Its adapters are wrapped by `read_only`, so a dry run changes nothing.
"""
