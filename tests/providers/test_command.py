import pytest

from nodeops.expiry import Expiry
from nodeops.model import Launch, Machine
from nodeops.providers import ProviderError, open_provider
from nodeops.settings import settings_from
from nodeops.store import Store
from tests.processes import alive
from tests.waiting import wait_for


@pytest.fixture
def command(redis_url, tmp_path):
    def command(**table):
        rack = {"type": "command", "start": ["true"], "stop": ["true"], **table}
        settings = settings_from({"cluster": "lab", "redis_url": redis_url, "providers": {"rack": rack}})
        return open_provider(settings, "rack", Store(settings).window)

    return command


def script(text, *arguments):
    return ["sh", "-c", text, "sh", *map(str, arguments)]


def start(provider, *nodes, seconds=20):
    return provider.start(Launch("k", "small", nodes), nodes, Expiry(seconds))


def test_the_name_is_given_as_an_argument_and_on_stdin_and_other_braces_are_left(command, tmp_path):
    provider = command(start=script('echo "$1 $2 $(cat)" > "$3"', "{node}.bmc", "{x} {}", tmp_path / "said"))
    assert list(start(provider, "n1").done) == ["n1"]
    assert (tmp_path / "said").read_text() == "n1.bmc {x} {} n1\n"


def test_one_nodes_failure_carries_its_output_and_spares_the_others(command):
    provider = command(stop=script('[ "$1" != n2 ] || { echo no route >&2; exit 3; }', "{node}"))
    report = provider.stop([Machine(name, name) for name in ("n1", "n2", "n3")], "", Expiry(20))
    assert sorted(report.done) == ["n1", "n3"]
    assert report.failed["n2"].message == "sh exited 3: no route"


def test_a_command_that_overruns_is_killed_with_its_children(command, tmp_path):
    provider = command(start=script('sleep 100 & echo $! > "$1"; wait', tmp_path / "pid"), timeout=1)
    assert "timed out after 1s" in start(provider, "n1").failed["n1"].message
    assert wait_for(lambda: not alive(int((tmp_path / "pid").read_text())), 5)


def test_no_command_is_sent_after_its_expiry(command, tmp_path):
    assert start(command(start=["touch", str(tmp_path / "sent")]), "n1", seconds=-1).unsent == {"n1"}
    assert not (tmp_path / "sent").exists()


def test_a_missing_program_is_named(command):
    assert "cannot run no-such-power" in start(command(start=["no-such-power"]), "n1").failed["n1"].message


def test_the_list_may_have_blank_lines_crlf_and_a_byte_order_mark(command):
    provider = command(list=["printf", "\ufeffn2\r\n\r\n n1 \nn2\n"])
    assert [machine.node for machine in provider.machines()] == ["n1", "n2"]


@pytest.mark.parametrize("program", [script("echo n1; exit 1"), ["echo", "n1 off"], ["no-such-power"]])
def test_a_list_that_fails_or_says_more_than_names_is_an_error_and_not_an_empty_list(command, program):
    with pytest.raises(ProviderError):
        command(list=program).machines()


def test_without_a_list_command_the_provider_says_that_it_cannot_list(command):
    assert command().machines() is None
