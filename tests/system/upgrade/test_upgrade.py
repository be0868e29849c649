"""`make outages` has more upgrades, and shows that this test can fail."""

import pytest

from tests.system.upgrade.installation import Installation
from tests.system.upgrade.rig import released_site
from tests.system.upgrade.story import upgrade_in_mid_work


@pytest.mark.timeout(900)
def test_the_last_release_is_upgraded_in_mid_work_and_nothing_is_lost(tmp_path):
    installation = Installation(tmp_path)
    installation.install_release()
    with released_site(installation) as cluster:
        upgrade_in_mid_work(cluster, installation)
