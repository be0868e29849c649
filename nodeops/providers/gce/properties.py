"""What a pool's instances are made of: its template, if it has one, with the pool's own settings on top."""

from collections.abc import Mapping
from typing import Any

from nodeops.model import Launch
from nodeops.providers.cloud import CLUSTER_TAG, POOL_TAG, startup_script, tags_of
from nodeops.providers.gce.api import Api
from nodeops.providers.gce.names import OWN_NODE, label_of, region_of
from nodeops.providers.gce.replies import Template

Json = dict[str, Any]
_CLOUD_INIT = ("#cloud-", "#include", "## template:", "Content-Type:")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def link(api: Api, collection: str, name: str) -> str:
    return name if "/" in name else f"projects/{api.project}/{collection}/{name}"


def template_of(api: Api, parameters: Mapping[str, Any]) -> Json:
    if not parameters.get("template"):
        return {}
    _, project, *scope, _, name = link(api, "global/instanceTemplates", parameters["template"]).split("/")
    method, where = "instanceTemplates.get", {}
    if scope != ["global"]:
        method, where = "regionInstanceTemplates.get", {"region": scope[1]}
    return api.call(method, Template, project=project, instanceTemplate=name, **where).properties


def properties_of(api: Api, cluster: str, launch: Launch) -> Json:
    """GCE replaces a template's lists whole, so the template is read and they are merged here."""
    parameters = launch.parameters
    script = startup_script(parameters, OWN_NODE)
    base = template_of(api, parameters)
    ours = {CLUSTER_TAG: label_of(cluster), POOL_TAG: label_of(launch.pool)}
    properties: Json = {
        "labels": {**base.get("labels", {}), **tags_of(cluster, launch), **ours},
        "machineType": parameters.get("machine_type") or base.get("machineType"),
        "disks": _disks(api, parameters, base.get("disks") or [{"boot": True, "initializeParams": {}}]),
        "networkInterfaces": _interfaces(api, parameters, base.get("networkInterfaces") or [{}]),
        "scheduling": base.get("scheduling", {}),
    }
    if script:
        key = "user-data" if script.startswith(_CLOUD_INIT) else "startup-script"
        others = [each for each in base.get("metadata", {}).get("items", []) if each.get("key") != key]
        properties["metadata"] = {"items": [*others, {"key": key, "value": script}]}
    if parameters.get("spot"):
        # Stopped, not deleted, so that the next list shows that it was preempted.
        spot = {"provisioningModel": "SPOT", "instanceTerminationAction": "STOP"}
        properties["scheduling"] = never_moved(properties["scheduling"]) | spot
    if email := parameters.get("service_account"):
        properties["serviceAccounts"] = [{"email": email, "scopes": _SCOPES}]
    if tags := parameters.get("network_tags"):
        properties["tags"] = {"items": sorted({*base.get("tags", {}).get("items", []), *tags})}
    return properties


def never_moved(scheduling: Json) -> Json:
    return scheduling | {"onHostMaintenance": "TERMINATE", "automaticRestart": False}


def _disks(api: Api, parameters: Mapping[str, Any], disks: list[Json]) -> list[Json]:
    image = parameters.get("image")
    wanted = {
        "sourceImage": image and link(api, "global/images", image),
        "diskSizeGb": str(parameters.get("disk_gb") or ""),
        "diskType": parameters.get("disk_type"),
    }
    for disk in disks:
        if "initializeParams" in disk:
            disk["autoDelete"] = True  # whatever the template says: nothing else would delete it
            if disk.get("boot"):
                disk["initializeParams"] |= {key: value for key, value in wanted.items() if value}
    return disks


def _interfaces(api: Api, parameters: Mapping[str, Any], interfaces: list[Json]) -> list[Json]:
    first = interfaces[0]
    homes = {"network": "global/networks", "subnetwork": f"regions/{region_of(parameters)}/subnetworks"}
    wanted = {key: link(api, home, parameters[key]) for key, home in homes.items() if parameters.get(key)}
    if wanted:
        first = {key: value for key, value in first.items() if key not in homes} | wanted
    elif not first:
        first = {"network": link(api, homes["network"], "default")}
    if (public := parameters.get("public_address")) is not None:
        first["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT"}] if public else []
    return [first, *interfaces[1:]]
