"""Reads EC2's instances as machines."""

from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from nodeops.model import Machine, Status
from nodeops.providers.cloud import CLUSTER_TAG, LAUNCH_TAG, POOL_TAG
from nodeops.providers.ec2.api import Api, filters, items
from nodeops.providers.ec2.errors import unreadable
from nodeops.providers.ec2.names import node_at

PAGE_SIZE = 1000
STATUSES = {
    "pending": Status.PENDING,
    "running": Status.RUNNING,
    "stopping": Status.STOPPED,
    "stopped": Status.STOPPED,
    "shutting-down": Status.DYING,
}


@dataclass(frozen=True)
class Instance:
    machine: Machine
    token: str  # of the request that made it
    terminated: bool


def describe(api: Api, cluster: str, wanted: Mapping[str, list[str]]) -> list[Instance]:
    """The cluster's instances that pass the filters, from every page."""
    query = {**filters({f"tag:{CLUSTER_TAG}": [cluster], **wanted}), "MaxResults": PAGE_SIZE}
    found: dict[str, Instance] = {}
    pages: set[str | None] = set()
    page = None
    while page not in pages:
        pages.add(page)
        reply = api.call("DescribeInstances", {**query, "NextToken": page})
        for reservation in items(reply, "reservationSet"):
            for element in items(reservation, "instancesSet"):
                tags = {
                    tag.findtext("key", ""): tag.findtext("value", "") for tag in element.findall("tagSet/*")
                }
                if CLUSTER_TAG not in tags:
                    raise unreadable("an instance lacks the tag that it was listed by")
                if tags[CLUSTER_TAG] == cluster:
                    instance = read_instance(element, tags)
                    found[instance.machine.id] = instance
        if not (page := reply.findtext("nextToken")):
            return list(found.values())
    raise unreadable("its pages go round in a circle")


def read_instance(element: Element, tags: Mapping[str, str]) -> Instance:
    id, state = element.findtext("instanceId"), element.findtext("instanceState/name")
    index = element.findtext("amiLaunchIndex", "")
    if not (id and state and index.isdecimal()):
        raise unreadable("an instance lacks its id, state or launch index")
    status, detail = STATUSES.get(state, Status.PENDING), ""
    if status in (Status.STOPPED, Status.DYING):
        preempted = element.findtext("stateReason/code", "").startswith("Server.SpotInstance")
        detail = "preempted" if preempted else element.findtext("stateReason/message") or state
    machine = Machine(
        id,
        node_at(tags, int(index)),
        pool=tags.get(POOL_TAG, ""),
        status=status,
        launch=tags.get(LAUNCH_TAG, ""),
        address=element.findtext("privateIpAddress", ""),
        zone=element.findtext("placement/availabilityZone", ""),
        detail=detail,
    )
    return Instance(machine, element.findtext("clientToken", ""), state == "terminated")
