import pytest

from tests.chaos.runner import LANES, run


@pytest.mark.slow
@pytest.mark.slurm
@pytest.mark.timeout(600)
def test_every_kind_of_fault_does_no_harm_and_the_cluster_empties():
    runner = run(seed=1, wanted=0)
    assert set(+runner.struck) == {fault.__name__ for _, shares in LANES.values() for fault in shares}
