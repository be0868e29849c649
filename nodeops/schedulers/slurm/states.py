"""What a node's state and reason mean: whether it works, and who took it out of service."""

import re
from functools import lru_cache
from typing import NamedTuple

from nodeops.model import OUR_MARK

INVALID_REGISTRATION = "its machine has fewer CPUs, or less memory, disk or devices, than Slurm expects"

_WORKING = {"IDLE", "MIXED", "ALLOCATED"}
_NOT_UP = {"DOWN", "UNKNOWN", "FUTURE", "INVALID_REG", "POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}
_HARMLESS = {
    *("DRAIN", "COMPLETING", "NOT_RESPONDING", "RESERVED", "PLANNED", "BLOCKED", "PERFCTRS", "CLOUD"),
    *("DYNAMIC", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "POWER_DOWN", "POWER_UP", "REBOOT_CANCELED"),
}
_CLAIMS = {
    "FAIL": "marked as failing",
    "MAINT": "under maintenance",
    "MAINTENANCE": "under maintenance",
    "REBOOT_REQUESTED": "a reboot was requested",
    "REBOOT_ISSUED": "rebooting",
}
# The whole reason must match: "Not responding, see ticket 7" is an administrator's.
_FAULT = re.compile(
    r"(?:Not responding|Node unexpectedly rebooted(?: boot_time=.*)?|ResumeTimeout reached"
    r"|(?:Prolog|Epilog) (?:error|not responding)(?: \(.*\))?|Kill task failed(?: \(.*\))?"
    r"|batch job complete failure|Duplicate jobid|SlurmdSpoolDir is full|Header lengths are longer.*"
    r"|Low (?:RealMemory|TmpDisk|CPUs|socket\*core(?:\*thread)? count|socket count)(?:(?:,| \().*)?"
    r"|gres/\S+ (?:count|GRES) .*|Bad core count.*|Invalid argument|CoreSpec differ.*)"
    r"(?: : Not responding)?",
    re.IGNORECASE,
)


class Standing(NamedTuple):
    up: bool
    down: bool
    drained: bool
    allocated: bool
    ours: str = ""
    fault: str = ""
    claim: str = ""


@lru_cache(maxsize=4096)
def standing(state: str, reason: str) -> Standing:
    """`state` is the base state and its flags, such as `IDLE+DRAIN`."""
    flags = set(state.replace("*", "").split("+"))
    plain = Standing(
        up=bool(flags & _WORKING) and not flags & _NOT_UP,
        down="DOWN" in flags,
        drained=bool(flags & {"DRAIN", "FAIL"}),
        allocated=bool(flags & {"MIXED", "ALLOCATED", "COMPLETING"}),
    )
    if claims := sorted(flags - _WORKING - _NOT_UP - _HARMLESS):
        cause = _CLAIMS.get(claims[0], f"in a state that nodeops does not know, {claims[0]}")
        return plain._replace(claim=f"{cause}: {reason}" if is_administrators(reason) else cause)
    if not (plain.down or plain.drained):
        # A reason can linger on a node that is back in service.
        return plain._replace(fault=INVALID_REGISTRATION if "INVALID_REG" in flags else "")
    if is_administrators(reason):
        return plain._replace(claim=reason)
    if reason.startswith(OUR_MARK) and "INVALID_REG" in flags and not plain.drained:
        # A parked node has booted and been refused. Slurm kept our reason, and logged its own.
        return plain._replace(fault=INVALID_REGISTRATION)
    if reason.startswith(OUR_MARK):
        ours = reason.removeprefix(OUR_MARK).removesuffix(" : Not responding").strip()
        return plain._replace(ours=ours or "no reason given")
    if reason:
        return plain._replace(fault=reason)
    return plain._replace(claim="drained, with no reason given" if plain.drained else "")


def is_administrators(reason: str) -> bool:
    return bool(reason) and not reason.startswith(OUR_MARK) and not _FAULT.fullmatch(reason)
