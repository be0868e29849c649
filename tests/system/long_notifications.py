"""The administrators hear of a frozen process, even of the one that was sending. Run by `make outages`."""

import os
import signal

import psutil
import pytest

from tests.notify.endpoints import Webhook
from tests.system.test_notifications import times_told


@pytest.mark.parametrize(
    ("frozen", "words"),
    [
        (["beat"], "beat or the planner worker has not run"),
        (["planner"], "beat or the planner worker has not run"),
        (["providers", "web"], "the providers worker has not run"),
        (["providers", "beat"], "the providers worker has not run"),
    ],
)
def test_a_frozen_process_is_told_once_and_so_is_its_recovery(make_cluster, frozen, words):
    with Webhook() as chat:
        cluster = make_cluster(settings={"policy.notify_after": 3, "policy.notify_ended_after": 3})
        cluster.reconfigure({"notify.chat": {"url": chat.url, "min_interval": 1}})
        cluster.wait(lambda: cluster.store.notifications.get().looked_at)

        def told(verb):
            return times_told([message["message"] for message in chat.messages], verb, words)

        parents = [psutil.Process(cluster.pids()[role]) for role in frozen]
        pids = [each.pid for parent in parents for each in (parent, *parent.children())]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        try:
            cluster.wait(lambda: told("Started"), 120)
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
        cluster.wait(lambda: told("Ended"))
        cluster.wait_passes()
        assert (told("Started"), told("Ended")) == (1, 1)
