"""Bugs that nodeops once had, put in again to show that the stories can find them."""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest.mock import patch

from msgspec.structs import replace

from nodeops.plan.resize.scaler import Scaler
from nodeops.rules.joining import has_registered, joined_state

_offers = Scaler.offers


def _cancel_as_if_joined(cluster, record, node, pool):
    if has_registered(record, node):
        record = replace(record.with_machine(joined=True), state=joined_state(node)[0], deadline=0)
    cluster.put(record)


def _offers_without_nodes_at_old_provider(scaler, queue=None):
    return [
        offer
        for offer in _offers(scaler, queue)
        if offer.node.name not in scaler.cluster.lists.at_old_provider
    ]


_NOTHING_NOTICES_A_RESTORE = {
    "nodeops.store.last_write.LastWrite._save": lambda self, saved: None,
    "nodeops.steps.recovery.discard_stale_state": lambda *arguments: None,
}
_A_FORCE_ENDS_ANY_JOB = {
    "nodeops.rules.shutdowns.spared_jobs": lambda record, node: [],
    "nodeops.rules.shutdowns.is_for_earlier_machine": lambda record, node: False,
}


class Mutation(NamedTuple):
    replacements: dict
    verdict: str  # that counts as catching it


MUTATIONS = {
    # A node whose failed boot is not stopped after all goes into service.
    "no-readiness-after-cancel": Mutation(
        {"nodeops.plan.observe.shutdowns._apply_cancel": _cancel_as_if_joined}, "not ready"
    ),
    # A node whose machine is at its pool's old provider does not count as a node of the cluster.
    "no-displaced-nodes": Mutation(
        {"nodeops.plan.resize.scaler.Scaler.offers": _offers_without_nodes_at_old_provider}, "job cancelled"
    ),
    "no-restore-check": Mutation(_NOTHING_NOTICES_A_RESTORE, "operator state lost"),
    "no-limit-on-a-force": Mutation(_NOTHING_NOTICES_A_RESTORE | _A_FORCE_ENDS_ANY_JOB, "job killed"),
}


@contextmanager
def mutated(name):
    with ExitStack() as stack:
        for target, replacement in MUTATIONS[name].replacements.items():
            stack.enter_context(patch(target, replacement))
        yield
