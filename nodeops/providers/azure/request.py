"""The one request that creates a VM with its disks and network interface.

A launch that an older release stored lacks the newer keys, and must be replayed as it was first sent. So those are
read with `get`.
"""

import base64
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from nodeops.model import Launch
from nodeops.providers.azure.names import data_disk_name, disk_name, host_name, interface_name
from nodeops.providers.azure.schema import require_valid
from nodeops.providers.cloud import NODE_TAG, rejected, startup_script, tags_of
from nodeops.settings.providers.extra import with_extra

_MOST_CUSTOM_DATA = 65535
_LINKS = {
    "availability_set": "availabilitySet",
    "scale_set": "virtualMachineScaleSet",
    "proximity_group": "proximityPlacementGroup",
}


def vm_body(cluster: str, location: str, launch: Launch, node: str, name: str, zone: str) -> dict[str, Any]:
    given, extra = launch.parameters, launch.parameters.get("extra", {})
    require_valid(extra)
    body = {
        "location": location,
        "tags": tags_of(cluster, launch) | {NODE_TAG: node},
        "properties": _properties(given, node),
    }
    if zone:
        body["zones"] = [zone]
    if given["identity"]:
        body["identity"] = {"type": "UserAssigned", "userAssignedIdentities": {given["identity"]: {}}}
    if plan := given.get("purchase_plan"):
        body["plan"] = dict(zip(("publisher", "product", "name"), plan.split(":"), strict=True))
    # A copy, since the merge shares the tables of `extra`, and those serve every VM of the launch.
    merged: dict[str, Any] = with_extra(body, deepcopy(extra))
    if given.get("encrypt_disks"):
        merged = with_extra(merged, {"properties": {"securityProfile": {"encryptionAtHost": True}}})
    _tie_parts_to_vm(merged["properties"], name)
    return merged


def _properties(given: Mapping[str, Any], node: str) -> dict[str, Any]:
    properties: dict[str, Any] = {
        "hardwareProfile": {"vmSize": given["size"]},
        "storageProfile": _storage(given),
        "osProfile": _system(given, node),
        "networkProfile": _network(given),
    }
    properties |= {field: {"id": given[key]} for key, field in _LINKS.items() if given.get(key)}
    if given.get("reservation"):
        properties["capacityReservation"] = {"capacityReservationGroup": {"id": given["reservation"]}}
    if given["spot"]:
        # A deallocated VM stays in the list, so that its eviction is seen for what it is.
        # One with an ephemeral disk cannot be deallocated.
        policy = "Delete" if given.get("ephemeral_disk") else "Deallocate"
        properties |= {"priority": "Spot", "evictionPolicy": policy, "billingProfile": {"maxPrice": -1}}
    if given["trusted_launch"]:
        uefi = {"secureBootEnabled": True, "vTpmEnabled": True}
        properties["securityProfile"] = {"securityType": "TrustedLaunch", "uefiSettings": uefi}
    if given.get("boot_diagnostics"):
        properties["diagnosticsProfile"] = {"bootDiagnostics": {"enabled": True}}  # in Azure's own storage
    return properties


def _tie_parts_to_vm(properties: dict[str, Any], name: str) -> None:
    """Every disk and interface, those from `extra` too, is deleted with the VM, or else found by its name."""
    storage = properties["storageProfile"]
    storage["osDisk"] |= {"name": disk_name(name), "deleteOption": "Delete"}
    for position, disk in enumerate(storage.get("dataDisks", ())):
        disk |= {"name": data_disk_name(name, position), "deleteOption": "Delete"}
    for position, interface in enumerate(properties["networkProfile"]["networkInterfaceConfigurations"]):
        interface["name"] = interface_name(name, position)
        interface.setdefault("properties", {}).update(primary=position == 0, deleteOption="Delete")


def _custom_data(given: Mapping[str, Any], node: str) -> str:
    script = startup_script(given, node).encode()
    if len(script) > _MOST_CUSTOM_DATA:
        raise rejected(f"startup_script {given['startup_script']} is over Azure's {_MOST_CUSTOM_DATA} bytes")
    return base64.b64encode(script).decode()


def _image(image: str) -> dict[str, str]:
    if not image.startswith("/"):
        return dict(zip(("publisher", "offer", "sku", "version"), image.split(":"), strict=True))
    fields = {"sharedgalleries": "sharedGalleryImageId", "communitygalleries": "communityGalleryImageId"}
    return {fields.get(image.split("/")[1].lower(), "id"): image}


def _storage(given: Mapping[str, Any]) -> object:
    disk = _disk("FromImage", given["disk_gb"], given["disk_type"])
    if given.get("ephemeral_disk"):
        disk |= {"diffDiskSettings": {"option": "Local"}, "caching": "ReadOnly"}
    storage: dict[str, Any] = {"imageReference": _image(given["image"]), "osDisk": disk}
    if given.get("data_disks"):
        storage["dataDisks"] = [
            {
                "lun": each["lun"],
                **_disk("FromImage" if each["from_image"] else "Empty", each["gb"], each["type"]),
            }
            for each in given["data_disks"]
        ]
    return storage


def _disk(source: str, size: int | None, kind: str | None) -> dict[str, Any]:
    disk: dict[str, Any] = {"createOption": source}
    if size:
        disk["diskSizeGB"] = size
    if kind:
        disk["managedDisk"] = {"storageAccountType": kind}
    return disk


def _system(given: Mapping[str, Any], node: str) -> object:
    user = given["admin_user"]
    key = {"path": f"/home/{user}/.ssh/authorized_keys", "keyData": given["ssh_public_key"]}
    system = {
        "computerName": host_name(node),
        "adminUsername": user,
        "linuxConfiguration": {"disablePasswordAuthentication": True, "ssh": {"publicKeys": [key]}},
    }
    if script := _custom_data(given, node):
        system["customData"] = script
    return system


def _network(given: Mapping[str, Any]) -> object:
    address = {"name": "primary", "properties": {"primary": True, "subnet": {"id": given["subnet"]}}}
    interface = {
        "enableAcceleratedNetworking": given["accelerated_networking"],
        "ipConfigurations": [address],
    }
    if given["security_group"]:
        interface["networkSecurityGroup"] = {"id": given["security_group"]}
    return {
        "networkApiVersion": "2020-11-01",
        "networkInterfaceConfigurations": [{"properties": interface}],
    }
