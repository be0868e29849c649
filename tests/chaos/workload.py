"""The jobs: streams that ask for more than the limits allow, and a few that tempt nodeops to waste money."""

from tests.chaos.pools import BUDGET_POOLS, POOLS
from tests.chaos.site import BARRED_ACCOUNT

_TEMPTING = "tempting"


def _submit(site, pool, script, *options):
    """The job's output, which Slurm names after it, says where and when it began, and that it ended."""
    script = f'echo "began $SLURM_JOB_NODELIST $(date +%s.%N)"; {script}; echo ended'
    output = ("-o", "job-%j.out", "--open-mode=append")
    return site.slurm("sbatch", "--parsable", "-p", pool, *output, *options, "--wrap", script)


def submit(site, pool, script, *options):
    """A job that must run to its end."""
    job = _submit(site, pool, script, *options)
    site.submitted.add(job)
    return job


def has_begun(site, job):
    output = site.cluster.slurm.dir / f"job-{job}.out"
    return output.exists() and output.stat().st_size > 0


def waiting_jobs(site, *pools):
    """Those of the streams that have not ended."""
    rows = map(str.split, site.slurm("squeue", "-h", "-p", ",".join(pools), "-o", "%i %j").splitlines())
    return [job for job, name in rows if name != _TEMPTING]


def stream_jobs(site, rng, pool, enough):
    """Bursts, the first of them over the pool's limit, with lulls about as long as the idle timer."""
    most = POOLS[pool].max_nodes
    count = most + 1
    # A budget lets no job start without a time limit. A minute is the least that Slurm takes.
    options = ["--time=1"] if pool in BUDGET_POOLS else []
    while not enough.is_set():
        for _ in range(count):
            nodes = min(rng.choice((1, 1, 1, 1, 2)), most)
            submit(site, pool, f"sleep {rng.uniform(0.2, 3):.1f}", f"-N{nodes}", *options)
        site.within(600, lambda: not waiting_jobs(site, pool), every=2)
        enough.wait(rng.uniform(0, 6))
        site.pause(0)
        count = rng.randint(1, most + 2)


def submit_tempting_jobs(site):
    name = f"--job-name={_TEMPTING}"
    # A whole node's memory is over the account's limit, but Slurm says so only while the node is up.
    _submit(site, "loop", "true", name, "--mem=0", f"--account={BARRED_ACCOUNT}")
    # It begins again once its machine has gone; see `people.retry_a_failing_job`.
    _submit(site, "loop-saver", "scontrol requeue $SLURM_JOB_ID; sleep 60", name)
    # The budget could never pay for these, but Slurm would start them on any node that is on.
    for pool in BUDGET_POOLS:
        _submit(site, pool, "true", name, "--time=1-0", "--nice")


def cancel_tempting_jobs(site):
    site.slurm("scancel", f"--name={_TEMPTING}")
