import shlex

import pytest
from supervisor.options import ServerOptions

from nodeops.errors import NodeopsError
from nodeops.service.supervisor_conf import supervisor_conf


def test_awkward_paths_reach_the_program_unchanged(tmp_path, monkeypatch):
    argv = ["/opt/my env/python", "100%", "%(here)s", "a ;b", "a #b", "#", "it's", '"q"', "", "é\\"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "conf").write_text(supervisor_conf({"web": argv}, None), encoding="utf-8")
    options = ServerOptions()
    options.realize(["-c", "conf"])
    [group] = options.process_group_configs
    assert shlex.split(group.process_configs[0].command) == argv


def test_a_line_break_in_a_path_is_refused():
    with pytest.raises(NodeopsError, match="line break"):
        supervisor_conf({"web": ["/opt/a\n[program:other]"]}, None)
