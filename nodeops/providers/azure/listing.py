"""This cluster's machines, joined from three lists: VMs, their run states, and network interfaces."""

from msgspec.structs import replace

from nodeops.model import Machine
from nodeops.providers.adoption import ADOPTED
from nodeops.providers.azure.api import COMPUTE_VERSION, NICS, VMS, Api, link
from nodeops.providers.azure.errors import reading
from nodeops.providers.azure.names import life_and_attempt
from nodeops.providers.azure.vm import Vm, look_at, read_vm, tags_in
from nodeops.providers.cloud import CLUSTER_TAG, LAUNCH_TAG


def list_vms(api: Api, cluster: str) -> list[Vm]:
    # Only the list of the whole subscription has run states, and it then lacks the tags.
    states = link(f"{api.subscription}/providers/{VMS}", COMPUTE_VERSION, {"statusOnly": "true"})
    found = []
    with reading():
        views = {
            each["id"].lower(): each.get("properties", {}).get("instanceView") for each in api.every(states)
        }
        for resource in api.every(api.in_group(VMS)):
            if tags_in(resource).get(CLUSTER_TAG) != cluster:
                continue
            vm = read_vm(resource, views.get(resource["id"].lower()))
            # One that failed between the two lists has not told us why.
            unexplained = vm.state == "failed" and not vm.failure and not vm.has_host
            if current := look_at(api, vm.name) if unexplained else vm:
                found.append(current)
    return found


def discarded(vms: list[Vm]) -> set[str]:
    """The names of those that found no room, or whose node has moved on to another zone."""
    # The number at the end of an adopted one's name is no attempt.
    vms = [vm for vm in vms if vm.tags.get(LAUNCH_TAG) != ADOPTED]
    latest: dict[str, int] = {}
    for life, attempt in (life_and_attempt(vm.name) for vm in vms):
        latest[life] = max(attempt, latest.get(life, 0))

    def is_superseded(vm: Vm) -> bool:
        life, attempt = life_and_attempt(vm.name)
        return attempt < latest[life] and vm.state in ("failed", "deleting") and not vm.has_host

    return {vm.name for vm in vms if vm.was_refused or is_superseded(vm)}


def list_machines(api: Api, cluster: str) -> list[Machine]:
    """The planner takes the first machine that it sees for the node's own, so one that may yet be refused,
    or has been, is left out. If it lingers it is listed after all, a discarded one under no node.
    """
    vms = list_vms(api, cluster)
    addresses = addresses_of_vms(api) if vms else {}
    unwanted = discarded(vms)
    machines = []
    for vm in vms:
        machine = vm.machine(addresses.get(vm.id, ""))
        unplaced = vm.state in ("creating", "deleting") and not vm.has_host
        if not (vm.young and (unplaced or vm.name in unwanted)):
            machines.append(replace(machine, node="") if vm.name in unwanted else machine)
    return machines


def addresses_of_vms(api: Api) -> dict[str, str]:
    found = {}
    with reading():
        for interface in (each["properties"] for each in api.every(api.in_group(NICS))):
            owner = (interface.get("virtualMachine") or {}).get("id", "").lower()
            for address in (each["properties"] for each in interface.get("ipConfigurations") or ()):
                if interface.get("primary", True) and address.get("primary", True):
                    found[owner] = address.get("privateIPAddress", "")
    return found
