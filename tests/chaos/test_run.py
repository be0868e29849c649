import pytest

from tests.chaos.runner import run


@pytest.mark.slow
@pytest.mark.slurm
@pytest.mark.timeout(900)
def test_a_few_faults_do_no_harm_and_the_cluster_empties():
    """`tests/system/long_chaos.py` plays them all."""
    few = {
        "kill_child",
        "restart_redis",
        "lose_ledger",
        "fill_state_dir",
        "freeze_slurmctld",
        "change_policy",
    }
    tally, violation = run(seed=1, wanted=0, only=few)
    assert violation is None
    assert set(+tally.faults) == few and tally.facts["jobs"] and tally.facts["machine-seconds booked"]
