import shlex
import sys
from unittest.mock import Mock

import pytest
from supervisor.options import ServerOptions

from nodeops.errors import NodeopsError
from nodeops.service.supervisor_conf import supervisor_conf


def options_for(argv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "conf").write_text(supervisor_conf({"web": argv}, None), encoding="utf-8")
    options = ServerOptions()
    options.realize(["-c", "conf"])
    return options


def test_awkward_paths_reach_the_program_unchanged(tmp_path, monkeypatch):
    argv = ["/opt/my env/python", "100%", "%(here)s", "a ;b", "a #b", "#", "it's", '"q"', "", "é\\"]
    [group] = options_for(argv, tmp_path, monkeypatch).process_group_configs
    assert shlex.split(group.process_configs[0].command) == argv


def test_a_process_that_cannot_be_forked_is_not_given_up(tmp_path, monkeypatch):
    options = options_for([sys.executable], tmp_path, monkeypatch)
    options.logger = Mock()
    options.fork = Mock(side_effect=BlockingIOError(11, "Resource temporarily unavailable"))
    process = options.process_group_configs[0].make_group().processes["web"]
    for _ in range(20):
        process.delay = 0  # its backoff is over
        process.transition()
    assert options.fork.call_count == 20


def test_a_line_break_in_a_path_is_refused():
    with pytest.raises(NodeopsError, match="line break"):
        supervisor_conf({"web": ["/opt/a\n[program:other]"]}, None)
