"""Each shell runs the script that `nodeops completion` prints."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BASH = """
eval "$(nodeops completion bash)"
COMP_WORDS=(nodeops "$@"); COMP_CWORD=$#
read -r -a spec < <(complete -p nodeops)
"${spec[-2]}" nodeops
echo "${COMPREPLY[@]}"
"""


def offered(lab, *argv):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "NODEOPS_CONFIG": str(lab.file), "HOME": str(lab.file.parent)}
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("shut", "shutdown"),
        ("shutdown --w", "--wait"),
        ("shutdown n2 g", "gpu1 gpu2"),
        ("blacklist add n2,g", "n2,gpu1 n2,gpu2"),
        ("--config ~/nodeops.toml pause s", "small"),
        ("usage --pool ", "small gpu"),
        ("--config missing.toml why n", ""),
    ],
)
def test_bash_completes(lab, line, expected):
    assert offered(lab, "bash", "-c", BASH, "bash", *line.split(" ")) == expected.split()


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish_completes(lab):
    script = "nodeops completion fish | source; complete -C 'nodeops hold g'"
    assert offered(lab, "fish", "--no-config", "-c", script) == ["gpu1", "gpu2"]
