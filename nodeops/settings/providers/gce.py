"""`type = "gce"`: Google Compute Engine."""

import builtins
import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from nodeops.settings.providers.cloud import CloudLaunch, CloudSettings
from nodeops.settings.providers.extra import check_extra
from nodeops.settings.values import FilePath, Section, like

# An instance's name has 63 characters, of which a dash and this much of the launch's key come last.
KEY_DIGITS = 12
_LONGEST_STEM = 63 - 1 - KEY_DIGITS
_MOST_LABELS = 60
_MOST_LOCAL_DISKS = 32
# For each placement distance. At 2, most machine types allow only 150.
_LARGEST_GROUP = {1: 22, 2: 256, 3: 1500}

_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_PROJECT = rf"(?:[-a-z0-9.]+:)?(?:{_NAME}|[0-9]{{1,19}})"
REGION = r"[a-z]+-[a-z]+[0-9]+"

_ENCRYPTION_KEYS = (
    "disks.diskEncryptionKey",
    "disks.initializeParams.sourceImageEncryptionKey",
    "disks.initializeParams.sourceSnapshotEncryptionKey",
)
_RESERVED_FIELDS = {
    "use machine_type": ["machineType"],
    "use tags": ["labels"],
    "use network_tags": ["tags"],
    "use spot": ["scheduling.provisioningModel", "scheduling.preemptible"],
    "nodeops deletes a machine once it has stopped": ["scheduling.instanceTerminationAction"],
    "a disk that is made with a machine is deleted with it": ["disks.autoDelete"],
    "each machine's disks are named after it": ["disks.initializeParams.diskName"],
    "a launch is stored in Redis, so it must hold no key; use kmsKeyName": [
        f"{key}.{field}" for key in _ENCRYPTION_KEYS for field in ("rawKey", "rsaEncryptedKey")
    ],
}
_RESERVED_IN_BOOT_DISK = {
    "the first disk is the boot disk; use image": [
        "disks.initializeParams.sourceImage",
        "disks.initializeParams.sourceSnapshot",
    ]
}


def stem_of(node: str) -> str:
    """A node's name in what an instance's name allows: any other byte becomes `z` and three octal digits."""
    return re.sub(
        r"^[^a-y]|[^a-y0-9-]", lambda found: "".join(f"z{byte:03o}" for byte in found[0].encode()), node
    )


def _link(path: str, example: str) -> AfterValidator:
    """A bare name, or a path from `projects/`."""
    return like(rf"(?:projects/{_PROJECT}/{path}/)?{_NAME}", f"NAME or projects/PROJECT/{example}/NAME")


Name = Annotated[str, like(_NAME, "a name of lower-case letters, digits and dashes")]
Zone = Annotated[str, like(rf"{REGION}-[a-z0-9]+", "europe-west4-a")]
Image = Annotated[str, _link("global/images(?:/family)?", "global/images[/family]")]
Template = Annotated[str, _link(f"(?:global|regions/{REGION})/instanceTemplates", "global/instanceTemplates")]
Network = Annotated[str, _link("global/networks", "global/networks")]
Subnetwork = Annotated[str, _link(f"regions/{REGION}/subnetworks", "regions/REGION/subnetworks")]
Reservation = Annotated[str, _link("reservations", "reservations")]


class GceLaunch(CloudLaunch):
    type_key = "machine_type"
    reserved_fields = _RESERVED_FIELDS

    zones: list[Zone] = []
    region: Annotated[str, like(REGION, "europe-west4")] | None = None
    machine_type: Name | None = None
    image: Image | None = None
    template: Template | None = None
    disk_type: Name | None = None
    network: Network | None = None
    subnetwork: Subnetwork | None = None
    network_tags: list[Name] = []
    public_address: bool | None = None
    service_account: Annotated[str, like(r"default|[^@\s]+@[^@\s]+", "an email address")] | None = None
    placement_group_size: Annotated[int, Field(ge=2)] | None = None
    placement_distance: Annotated[int, Field(ge=1, le=3)] | None = None
    gvnic: bool = False
    tier_1_networking: bool = False
    gpus: Annotated[int, Field(ge=0)] = 0
    gpu_type: Name | None = None
    local_disks: Annotated[int, Field(ge=0, le=_MOST_LOCAL_DISKS)] = 0
    label_disks: bool = False
    reservation: Reservation | None = None

    @field_validator("tags")
    @classmethod
    def _are_labels(cls, tags: dict[str, str]) -> dict[str, str]:
        if len(tags) > _MOST_LABELS:
            raise ValueError(f"GCE has room for only {_MOST_LABELS}")
        for key, value in tags.items():
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}", key) or not re.fullmatch(
                r"[a-z0-9_-]{0,63}", value
            ):
                raise ValueError(
                    f"{key!r} = {value!r} is not a GCE label: each side takes up to 63 lower-case letters, "
                    "digits, '_' and '-', and the key starts with a letter"
                )
        return tags

    @field_validator("extra")
    @classmethod
    def _leaves_the_image(cls, extra: dict[str, Any]) -> dict[str, Any]:
        if isinstance(disks := extra.get("disks"), list):
            check_extra({"disks": disks[:1]}, _RESERVED_IN_BOOT_DISK)
        return extra

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.zones) == bool(self.region):
            raise ValueError("give either zones, which are tried in order, or a region, where GCE chooses")
        if len({zone.rpartition("-")[0] for zone in self.zones}) > 1:
            raise ValueError("zones must be in one region; make a pool for each region")
        if not self.template and not (self.machine_type and self.image):
            raise ValueError("give machine_type and image, or a template")
        return self

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if bool(self.gpus) != bool(self.gpu_type):
            raise ValueError(
                "give both gpus and gpu_type, or neither if the machine type has GPUs of its own"
            )
        if self.reservation and len(self.zones) != 1:
            raise ValueError("a reservation is in one zone, so give only that zone in zones")
        if self.reservation and self.spot:
            raise ValueError("spot machines cannot use a reservation")
        if distance := self.placement_distance:
            if not self.placement_group_size:
                raise ValueError("placement_distance needs placement_group_size")
            if self.placement_group_size > (largest := _LARGEST_GROUP[distance]):
                raise ValueError(
                    f"with placement_distance = {distance}, placement_group_size is at most {largest}"
                )
        return self


class GceSettings(CloudSettings):
    creates_in_bulk: ClassVar[bool] = True
    jobs_share_launches: ClassVar[bool] = True
    rolls_back_creates: ClassVar[bool] = True
    launch_type: ClassVar[builtins.type[Section]] = GceLaunch
    batch_size: ClassVar[int] = 1000

    type: Literal["gce"]
    project: Annotated[str, like(_PROJECT, "a project's id, such as my-project-123")]
    credentials_file: FilePath | None = None

    def asks_for_closeness(self, launch: dict[str, Any]) -> bool:
        has_policy = launch.get("placement_group_size") or launch.get("extra", {}).get("resourcePolicies")
        return bool(has_policy or launch.get("tier_1_networking"))

    def check_pool(self, name: str, nodes: tuple[str, ...]) -> None:
        for node in nodes:
            if len(stem_of(node)) > _LONGEST_STEM:
                raise ValueError(
                    f"the name {node} is too long for GCE: the most is {_LONGEST_STEM} characters, "
                    "and a capital, '.', '_', 'z' or leading digit counts as four"
                )

    def zone_count(self, launch: dict[str, Any]) -> float:
        return len(launch["zones"]) or math.inf
