import os
import stat
import subprocess
import sys

import pytest

from nodeops.hooks import HOOKS
from nodeops.hooks import settings as hook_settings
from nodeops.settings import Settings, load
from nodeops.settings.pools import Pool
from nodeops.state_dir.trigger_pipe import TRIGGER_PIPE
from nodeops.store.triggers import TriggerPipe

JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "s1,c[1-2]"}


@pytest.fixture
def trigger_pipe(site):
    trigger_pipe = TriggerPipe(site.folder)
    assert not trigger_pipe.take_trigger()
    return trigger_pipe


@pytest.mark.parametrize(
    ("words", "variables", "triggers"),
    [
        ("resume s1,c[1-2]", {}, True),
        ("resume c1 knl,flat", {}, True),
        ("resume-fail c1", {}, True),
        ("suspend -d x2 7", {}, True),
        ("suspend x2 --debug", {}, True),
        ("suspend", JOB, True),
        ("epilog", JOB, True),
        ("suspend s1", JOB, False),
        ("resume s[1-2],stranger", {}, False),
        ("suspend", {}, False),
        ("epilog", {"SLURM_JOB_NODELIST": ""}, False),
        ("prolog", JOB | {"SLURM_JOB_NODELIST": "s1"}, False),
    ],
)
def test_a_hook_triggers_one_poll_if_any_of_its_nodes_is_ours(site, trigger_pipe, words, variables, triggers):
    site.run(*words.split(), **variables)
    assert (trigger_pipe.take_trigger(), trigger_pipe.take_trigger(), site.log()) == (triggers, False, "")


@pytest.mark.parametrize("hook", ["wake", "sleep"])
def test_oar_names_its_nodes_on_standard_input(site, trigger_pipe, hook):
    (site.folder / "names").write_text("s1\nc2\n")
    with (site.folder / "names").open() as names:
        site.run(hook, stdin=names)
    assert trigger_pipe.take_trigger()


def test_settings_saved_on_windows_are_read(site, trigger_pipe):
    site.config.write_text(site.config.read_text(), encoding="utf-8-sig", newline="\r\n")
    site.run("resume", "c1")
    assert trigger_pipe.take_trigger()


@pytest.mark.parametrize("content", [None, b"cluster = ", b"\xff", b'cluster = "lab"\npools = 3'])
def test_bad_settings_are_logged_and_fail_no_job(site, content):
    site.config.write_bytes(content) if content else site.config.unlink()
    site.run("prolog", **JOB)
    assert ("has a mistake" if content else "cannot read") in site.log()


def test_a_bad_hostlist_is_logged(site):
    site.run("resume", "c[1-")
    assert "unmatched brackets" in site.log()


def test_a_stopped_service_is_logged(site):
    site.run("resume", "c1")
    assert "nodeops is not running" in site.log()


def test_a_hook_ends_a_wait_for_the_pipe_only_until_its_trigger_is_taken(site, trigger_pipe):
    site.start("resume", "c1")
    assert trigger_pipe.wait(60) and trigger_pipe.take_trigger()
    site.started[-1].wait(20)
    assert not trigger_pipe.wait(0.01)


def test_a_full_pipe_holds_up_no_hook(site, trigger_pipe):
    with (site.folder / TRIGGER_PIPE).open("wb", buffering=0) as pipe:
        os.set_blocking(pipe.fileno(), False)
        while pipe.write(b"\n" * 4096):
            pass
    site.run("resume", "c1")
    assert (trigger_pipe.take_trigger(), trigger_pipe.take_trigger(), site.log()) == (True, False, "")


def test_any_user_may_trigger_a_poll_even_after_the_pipe_was_deleted(site, trigger_pipe):
    (site.folder / TRIGGER_PIPE).unlink()
    assert not trigger_pipe.take_trigger()
    # By its released name, which the hooks of an earlier release use.
    assert stat.filemode((site.folder / "bell").stat().st_mode) == "prw--w--w-"
    site.run("resume", "c1")
    assert trigger_pipe.take_trigger()


def test_a_file_in_place_of_the_pipe_is_left_alone(site, caplog):
    (site.folder / TRIGGER_PIPE).write_text("notes")
    site.run("resume", "c1")
    assert not TriggerPipe(site.folder).take_trigger()
    assert "not a named pipe" in site.log() and "not a named pipe" in caplog.text
    assert (site.folder / TRIGGER_PIPE).read_text() == "notes"


def test_hooks_load_only_the_standard_library(site, trigger_pipe):
    script = """
import sys
before = set(sys.modules)
from nodeops.__main__ import main
main()
import nodeops.hooks.prolog, nodeops.hooks.node_poller, nodeops.hooks.redis_client
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    argv = [sys.executable, "-c", script, f"--config={site.config}", "hook", "resume", "c1"]
    assert subprocess.check_output(argv, text=True).split() == ["nodeops"]
    assert trigger_pipe.take_trigger()


def test_hooks_and_the_service_have_the_same_defaults():
    assert hook_settings.DEFAULT_PATH == load.DEFAULT_PATH
    assert str(Settings.model_fields["state_dir"].default) == hook_settings.DEFAULT_STATE_DIR
    assert Pool.model_fields["boot_timeout"].default.seconds == (hook_settings.DEFAULT_BOOT_TIMEOUT,)


def test_the_help_lists_every_hook():
    text = subprocess.check_output([sys.executable, "-m", "nodeops", "hook", "--help"], text=True)
    assert {line.split()[0] for line in text.partition("Commands:\n")[2].splitlines()} == set(HOOKS)
