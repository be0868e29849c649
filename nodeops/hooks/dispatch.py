"""Runs the hook that a command line names. A hook that fails could cost a job, so each logs its error and exits 0."""

import os
import sys
from collections.abc import Sequence

from nodeops.formats import hostlist
from nodeops.hooks import HOOKS, trigger
from nodeops.hooks.process import log_error, open_standard_streams
from nodeops.hooks.settings import read_hook_settings
from nodeops.input_limits import MAX_HOSTLIST_CHARACTERS, MAX_NAMES


def run_if_hook(arguments: Sequence[str]) -> bool:
    """False if this is another command, or a call for help. It is parsed by hand, because click is slow to load."""
    config, words = None, list(arguments)
    if len(words) > 1 and words[0] == "--config":
        config, words = words[1], words[2:]
    elif words and words[0].startswith("--config="):
        config, words = words[0].partition("=")[2], words[1:]
    if len(words) < 2 or words[0] != "hook" or words[1] not in HOOKS or {"-h", "--help"} & set(words):
        return False
    run(config, words[1], words[2:])
    return True


def run(config: str | None, hook: str, arguments: Sequence[str]) -> None:
    try:
        open_standard_streams()
        nodes = hostlist.expand(_named_nodes(hook, arguments))
        settings = read_hook_settings(config)
        pools = settings.pools_of(nodes)
        if not pools or settings.is_read_only():
            return
        if hook == "prolog":
            from nodeops.hooks import prolog

            prolog.wait_for_nodes(settings, nodes, pools)
        else:
            trigger.request_poll(settings)
    except Exception as error:
        log_error(f"{hook}: {error}")


def _named_nodes(hook: str, arguments: Sequence[str]) -> str:
    """A hostlist. OAR gives it on standard input, and Slurm as an argument or, for a job, in the environment."""
    if hook in ("wake", "sleep"):
        text = sys.stdin.read(MAX_HOSTLIST_CHARACTERS + 1) if sys.stdin else ""
        if len(text) > MAX_HOSTLIST_CHARACTERS:
            raise ValueError(f"its standard input has over {MAX_HOSTLIST_CHARACTERS:,} characters")
        return ",".join(text.split(maxsplit=MAX_NAMES + 1))
    # What follows the nodes is a job's id or a reboot's features. The poll finds both.
    given = [word for word in arguments if word not in ("-d", "--debug")]
    return given[0] if given and hook != "prolog" else os.environ.get("SLURM_JOB_NODELIST", "")
