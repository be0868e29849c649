"""After a change of `launch`: boots one new machine, to learn whether it works before any outdated one goes."""

from collections.abc import Container

from msgspec.structs import replace

from nodeops.model import NodeRecord
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.resize.why_no_boot import why_no_spare_boots
from nodeops.plan.state.replaceable import OutdatedByPool, can_replace_now, is_left_alone
from nodeops.rules.recycling import OUTDATED_REASON, is_outdated, replacement_cause

_REASON = "trying the new launch settings"


def try_new_launches(
    scaler: Scaler, awaiting_trial: OutdatedByPool, for_jobs: Container[str], may_boot: bool
) -> Needed:
    cluster, needed = scaler.cluster, {}
    for name, outdated in awaiting_trial.items():
        if all(is_left_alone(cluster, record) for record in outdated):
            continue
        replaceable = [each for each in outdated if can_replace_now(cluster, cluster.records[each.name])]
        if trial := _booting_node(scaler, name) or (may_boot and _boot_one(scaler, name)):
            needed[trial] = _REASON
            waits_for = f"{trial} to join with the new launch"
        else:
            waits_for = f"a machine to join with the new launch, but {why_no_spare_boots(scaler, name)}"
            if may_boot and _must_make_room(scaler, name):
                _make_room(scaler, name, [each for each in replaceable if each.name not in for_jobs])
                if not replaceable and cluster.settings.pools[name].replace == "idle":
                    waits_for += '; replace = "drain" would make room'
        staying = [each.name for each in replaceable if scaler.is_on(each.name)]
        cluster.messages.note_roll_out(name, staying, waits_for)
    return needed


def _booting_node(scaler: Scaler, name: str) -> str | None:
    """Any boot with the new launch will do."""
    records, pool = scaler.cluster.records, scaler.cluster.settings.pools[name]
    return next((node for node in scaler.pools[name].booting if not is_outdated(records[node], pool)), None)


def _boot_one(scaler: Scaler, name: str) -> str | None:
    node = next(scaler.unreserved_off_nodes(name), None)
    if node and scaler.caps.allow_a_spare_boot(name) and scaler.add_node(node, _REASON):
        return node
    return None


def _must_make_room(scaler: Scaler, name: str) -> bool:
    """A full pool gives up one machine for the trial. It gives up no second, however often the trial fails."""
    cluster, nodes = scaler.cluster, scaler.pools[name]
    if not (scaler.headroom.pools[name].eased_by_stopping and scaler.caps.allow_a_spare_boot(name)):
        return False
    # Each of these leaves room soon, or joins and is then outdated like the rest.
    is_room_coming = nodes.booting or nodes.draining
    if is_room_coming or any(not cluster.nodes[node].busy for node in nodes.shutting_down):
        return False
    return nodes.on >= max(cluster.roll_outs[name].size_before_trial, cluster.settings.pools[name].min_nodes)


def _make_room(scaler: Scaler, name: str, replaceable: list[NodeRecord]) -> None:
    cluster = scaler.cluster
    if first := next((record.name for record in replaceable if scaler.is_on(record.name)), None):
        cluster.roll_outs[name] = replace(cluster.roll_outs[name], size_before_trial=scaler.pools[name].on)
        cause = replacement_cause(cluster.settings.pools[name])
        scaler.shut_down(cluster.records[first], cause, f"{OUTDATED_REASON}; it makes room for a trial boot")
