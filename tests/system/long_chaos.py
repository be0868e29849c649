import pytest

from tests.chaos.faults import KIND_OF
from tests.chaos.runner import run


@pytest.mark.timeout(1800)
def test_every_fault_does_no_harm_and_the_cluster_empties():
    tally, violation = run(seed=1, wanted=0)
    assert violation is None
    assert set(+tally.faults) == set(KIND_OF)
