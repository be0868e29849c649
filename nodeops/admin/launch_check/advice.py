"""What a newcomer can do about each failure of a launch check."""

from nodeops.model import Failure, FailureKind, MachineRecord
from nodeops.settings import Settings
from nodeops.settings.providers import type_name_of

SERVICE = "see `nodeops status`, and the logs in state_dir"
UNMANAGED = "put the node back, and the service destroys its machine; or destroy that yourself"
OTHER_SETTINGS = "put these settings in the service's file, or stop the service for the check"
JOB = (
    "the machine must be able to connect back to this host, on any port or those of SrunPortRange; "
    "it must have your user, with the same uid; and its slurmd must answer at the address in `scontrol show node`"
)
NAMES = (
    "the startup_script must start `slurmd -N {{node}}`, and the image must not start a slurmd before that; "
    "if both hold, the cloud does not number the machines of a request as nodeops expects, so please report it"
)
NETWORK = "let the machines connect to each other on every port, in their security group or firewall rules"
LEFTOVERS = "delete them by hand, since they may cost money; then look in `launch` and its template for what keeps them"

_OF_REFUSAL = {
    FailureKind.OVER_QUOTA: "ask the cloud for a higher quota, or choose a smaller instance type",
    FailureKind.OUT_OF_CAPACITY: "try again later, or give `launch` more zones or another instance type",
    FailureKind.DENIED: "give the credentials the permissions in {page}",
    FailureKind.NOT_FOUND: "correct the name of the image, subnet or template in `launch`; see {page}",
}


def on_refusal(settings: Settings, pool: str, failure: Failure) -> str:
    """For a cloud."""
    page = f"docs/{type_name_of(settings.provider_of(pool))}.md"
    fix = _OF_REFUSAL.get(failure.kind, "correct `launch` as the cloud's message says; see {page}")
    return fix.format(page=page)


def on_boot(settings: Settings, pool: str, node: str, machine: MachineRecord | None) -> str:
    """For a boot that the provider refused, or that failed."""
    provider = settings.provider_of(pool)
    if machine is None or not (machine.failure or machine.boot_error):
        return f"see `nodeops events {node}`"
    if provider.is_hardware:
        fix = "watch its console while it boots, and see that it starts the scheduler's daemon"
        first = "try the provider's power-on by hand" if machine.failure else fix
        return f"{first}; then run `nodeops blacklist remove {node}`"
    if machine.failure and not provider.is_cloud:
        return "try the provider's `start` command by hand"
    if machine.failure:
        return on_refusal(settings, pool, machine.failure)
    if machine.unready:
        return "try the pool's `ready` command by hand"
    return (
        "usually the startup_script has failed, the image lacks slurmd or the cluster's MUNGE key, or a firewall is "
        f"between the machine and the controller; to log in to one, set keep_failed and run `nodeops start {node}`"
    )
