"""What Azure says about one VM."""

import re
import time
from dataclasses import dataclass
from typing import Any

from nodeops.model import PREEMPTED, Failure, FailureKind, Machine, Status
from nodeops.providers.azure.api import VMS, Api
from nodeops.providers.azure.errors import failure_of_operation, reading
from nodeops.providers.cloud import LAUNCH_TAG, NODE_TAG, POOL_TAG
from nodeops.providers.timestamps import timestamp

# Azure finds a VM a host, or gives up, well within this many seconds.
_PLACEMENT_SECONDS = 900


@dataclass(frozen=True)
class Vm:
    name: str
    id: str
    tags: dict[str, str]
    zone: str
    spot: bool
    created_at: float
    state: str  # of its provisioning: creating, succeeded, failed, deleting...
    power: str  # empty if Azure does not say
    failure: Failure | None
    image: str
    size: str

    @property
    def is_recent(self) -> bool:
        return time.time() - self.created_at < _PLACEMENT_SECONDS

    @property
    def has_host(self) -> bool:
        return self.power in ("running", "stopping", "stopped")

    @property
    def was_refused(self) -> bool:
        """Its create was accepted, and then failed for capacity or quota.

        An older VM with such a failure may have failed to restart instead, so it does not count.
        """
        refusals = (FailureKind.OUT_OF_CAPACITY, FailureKind.OVER_QUOTA)
        return (
            self.state == "failed"
            and self.failure is not None
            and self.failure.kind in refusals
            and not self.has_host
            and (self.is_recent or not self.power)
        )

    def machine(self, address: str = "") -> Machine:
        status, detail = self._status()
        node, pool, launch = (self.tags.get(tag, "") for tag in (NODE_TAG, POOL_TAG, LAUNCH_TAG))
        return Machine(
            id=self.name,
            node=node,
            pool=pool,
            status=status,
            launch=launch,
            address=address,
            zone=self.zone,
            detail=detail,
            created_at=self.created_at,
            image=self.image,
            type=self.size,
        )

    def _status(self) -> tuple[Status, str]:
        failed = f"failed ({self.failure.message})" if self.failure else ""
        if self.state == "deleting":
            return Status.DYING, "being deleted"
        # A failed extension, update or delete marks a VM as failed while its jobs run on.
        if self.power == "running":
            return Status.RUNNING, failed
        if self.power in ("stopped", "deallocated") and self.state != "creating":
            evicted = self.spot and self.power == "deallocated"
            return Status.STOPPED, failed or (PREEMPTED if evicted else self.power)
        is_being_evicted = self.spot and self.power == "deallocating"
        return Status.PENDING, failed or (PREEMPTED if is_being_evicted else self.power)


def tags_in(resource: Any) -> dict[str, str]:
    """Azure ignores the case of a tag's name, and may change it."""
    return {key.lower(): value for key, value in (resource.get("tags") or {}).items()}


def read_vm(resource: Any, view: Any) -> Vm:
    properties, power, failure = resource["properties"], "", None
    state = properties["provisioningState"].lower()
    for status in (view or {}).get("statuses") or ():
        subject, value, code = [*status.get("code", "").split("/", 2), "", ""][:3]
        if subject.lower() == "powerstate":
            power = value.lower()
        elif (subject.lower(), value.lower(), state) == ("provisioningstate", "failed", "failed"):
            failure = failure_of_operation({"code": code or "Failed", "message": status.get("message", "")})
    return Vm(
        name=resource["name"],
        id=resource["id"].lower(),
        tags=tags_in(resource),
        zone=",".join(resource.get("zones") or ()),
        spot=properties.get("priority") == "Spot",
        created_at=timestamp(properties.get("timeCreated")),
        state=state,
        power=power,
        failure=failure,
        image=_image((properties.get("storageProfile") or {}).get("imageReference") or {}),
        size=(properties.get("hardwareProfile") or {}).get("vmSize", ""),
    )


def _image(reference: dict[str, str]) -> str:
    """As the settings name an image, but with the version that Azure chose in place of `latest` or of none."""
    version = reference.get("exactVersion")
    if reference.get("publisher"):
        parts = [reference.get(key) or "" for key in ("publisher", "offer", "sku")]
        return ":".join([*parts, version or reference.get("version") or ""])
    id = (
        reference.get("id")
        or reference.get("sharedGalleryImageId")
        or reference.get("communityGalleryImageId")
    )
    if not (id and version):
        return id or ""
    return re.sub(r"(?i)/versions/[^/]*$", "", id) + f"/versions/{version}"


def get_vm(api: Api, name: str) -> Vm | None:
    """One VM as it is now; unlike a list, this does not lag."""
    reply = api.find("GET", api.in_group(VMS, name, {"$expand": "instanceView"}))
    with reading():
        return read_vm(reply.body, reply.body["properties"].get("instanceView")) if reply else None
