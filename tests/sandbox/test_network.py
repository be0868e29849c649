"""Each case is a host of its own: new network, mount and host-name namespaces, with no way out."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

LAN = "192.0.2.77"
UNSHARE = ["unshare", "--net", "--mount", "--uts", *(["--map-root-user"] if os.geteuid() else [])]
SET_UP = """
set -e
hostname box
mount --bind hosts /etc/hosts
mount --bind nsswitch.conf /etc/nsswitch.conf
ip link set lo up
[ -z "$ADDRESS" ] || ip address add "$ADDRESS/32" dev lo
PATH=$PWD:$PATH exec "$@"
"""


def run_job_on_host(folder, name_resolves_to, *, address=LAN, may_rename=True, job="srun true"):
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    own_entry = f"{name_resolves_to} box\n" if name_resolves_to else ""
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{own_entry}")
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    if not may_rename:
        (folder / "unshare").symlink_to("/bin/false")
    script = Path(__file__).with_name("on_another_host.py")
    done = subprocess.run(
        [*UNSHARE, "sh", "-c", SET_UP, "sh", sys.executable, "-P", script, job],
        cwd=folder,
        env=os.environ | {"ADDRESS": address, "PATH": f"{os.environ['PATH']}:/usr/sbin"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name_resolves_to", ["127.0.1.1", LAN, None])
def test_slurm_stays_on_loopback_whatever_the_hosts_name_resolves_to(tmp_path, name_resolves_to):
    assert run_job_on_host(tmp_path, name_resolves_to) == {"listening": ["127.0.0.1"], "loopback_only": True}


def test_a_host_that_cannot_be_renamed_uses_its_own_loopback_address(tmp_path):
    seen = run_job_on_host(tmp_path, "127.0.1.1", may_rename=False, job="true")
    assert seen == {"listening": ["127.0.1.1"], "loopback_only": True}


@pytest.mark.parametrize("name_resolves_to", [LAN, None])
def test_as_a_last_resort_slurm_listens_everywhere_and_says_so(tmp_path, name_resolves_to):
    seen = run_job_on_host(tmp_path, name_resolves_to, may_rename=False)
    assert seen == {"listening": ["0.0.0.0"], "loopback_only": False}


def test_slurm_works_on_a_host_with_no_network(tmp_path):
    assert run_job_on_host(tmp_path, "127.0.1.1", address="")["listening"] == ["127.0.0.1"]
