"""A stateful EC2. An instance's node is what its start-up script prints."""

import base64
import os
import time
import uuid
from contextlib import nullcontext
from datetime import UTC, datetime
from unittest.mock import patch
from urllib.parse import parse_qsl

from tests.fakes.cloud import Refusal
from tests.fakes.ec2.account import IMAGE, REGION, Account, end_dry_run, filters_of, passes, tag_set, tags_for
from tests.fakes.ec2.guest import SCRIPT, output_of, script_of
from tests.fakes.ec2.parts import check_interfaces, parts_of
from tests.fakes.ec2.wire import Ec2Error, is_signed, parameters_of, reply

_XEN_FAMILIES = ("t2", "m4", "c4", "r4", "p3")
# Either makes EC2 refuse to terminate an instance.
_PROTECTIONS = ("ApiTermination", "ApiStop")
_REFUSALS = {
    "throttled": (503, "RequestLimitExceeded", "Request limit exceeded."),
    "quota": (400, "VcpuLimitExceeded", "You have requested more vCPU capacity than your limit allows."),
    "capacity": (500, "InsufficientInstanceCapacity", "There is not enough capacity in that zone."),
    "denied": (403, "UnauthorizedOperation", "You are not authorized to perform this operation."),
    "broken": (500, "InternalError", "An internal error has occurred."),
}


class FakeEc2(Account):
    types = ("c6i.xlarge", "m6i.xlarge")
    booted_image = IMAGE

    def __init__(self, folder, **callbacks):
        super().__init__(folder, **callbacks)
        self.keys = {"AKIDTEST": ("test-secret-key", "test/session+token==")}
        self.requests = []  # (action, parameters)
        self.canned = {}  # by action: responses that are sent in place of the next answers
        self.protected = set()  # ids with termination protection
        self.dying_at_launch = {}  # by instance type: the reason with which EC2 ends it, having said yes
        self.search_lag = 0.0  # a search by launch lags by this too
        self._tokens = {}
        self._terminated = {}
        self._script = folder / "ec2-start.sh"
        self._script.write_text(SCRIPT)

    def provider_settings(self):
        return {"type": "ec2", "region": REGION, "endpoint": self.endpoint}

    def launch_settings(self, machine_type=None, spot=False):
        return {
            "instance_type": machine_type or self.types[0],
            "image": IMAGE,
            "subnets": list(self.zones),
            "startup_script": str(self._script),
            "spot": spot,
        }

    def environment(self):
        secret, token = self.keys["AKIDTEST"]
        return {
            "AWS_ACCESS_KEY_ID": "AKIDTEST",
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_SESSION_TOKEN": token,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(self.folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(self.folder / "aws-credentials"),
            "BOTO_CONFIG": os.devnull,
        }

    def add_foreign(self, node, cluster=None):
        tags = {"nodeops-pool": "small", "nodeops-nodes-0": node}
        with self.lock:
            tags |= {"nodeops-cluster": cluster} if cluster else {}
            return self.create(_new_id(), node, self.zones[0], self.types[0], tags, index=0, request={})

    def add_old(self, node, name=None, host=None, tags=None):
        tags = dict(tags or {}) | ({"Name": host or name} if host or name else {})
        with self.lock:
            return self.create(_new_id(), node, self.zones[0], self.types[0], tags, index=3, request={})

    def leftovers(self):
        parts = [
            f"{name} of {instance.id}"
            for instance in self._terminated.values()
            for _, name, is_deleted in parts_of(instance.extra["request"])
            if not is_deleted
        ]
        return parts + [name for name in self.groups if not self.members_of(name)]

    def create(self, id, node, zone, type, tags, **extra):
        """An instance that dies at launch never gets as far as starting its slurmd."""
        with patch.object(self, "_on_boot", None) if type in self.dying_at_launch else nullcontext():
            return super().create(id, node, zone, type, tags, **extra)

    def end(self, id, reason):
        """Terminate an instance. It stays in the list, as it does in EC2's for about an hour."""
        with self.lock:
            instance = self.instances[id]
            instance.extra |= {"state": "shutting-down", "reason": reason}
            if self.destroy(id):
                self._terminated[id] = instance

    def sent(self, action):
        return [parameters for name, parameters in self.requests if name == action]

    def handle(self, request):
        form = dict(parse_qsl(request.body.decode(), keep_blank_values=True))
        assert (request.method, request.path, form.pop("Version")) == ("POST", "/", "2016-11-15")
        action = form.pop("Action")
        parameters = parameters_of(action, form)
        self.requests.append((action, parameters))
        if not is_signed(request, self.keys, REGION):
            return Ec2Error(401, "AuthFailure", "AWS was not able to validate the credentials").response
        if self.canned.get(action):
            return self.canned[action].pop(0)
        answers = {
            "RunInstances": self._run,
            "DescribeInstances": self._describe,
            "TerminateInstances": self._terminate,
            "GetConsoleOutput": self._console,
            "CreateTags": self._tag,
            "DescribeImages": self._describe_images,
            "DescribeLaunchTemplateVersions": self._describe_template,
            "DescribeSubnets": self._describe_subnets,
            "DescribeInstanceTypes": self._describe_types,
            "DescribeCapacityReservations": self._describe_reservations,
            "CreatePlacementGroup": self._create_group,
            "DescribePlacementGroups": self._describe_groups,
            "DeletePlacementGroup": self._delete_group,
            "DescribeVolumes": self._describe_volumes,
            "DescribeNetworkInterfaces": self._describe_interfaces,
        }
        try:
            return reply(action, answers[action](parameters))
        except Refusal as refusal:
            self.struck["no room"] += refusal.kind in ("capacity", "quota")
            return Ec2Error(*_REFUSALS[refusal.kind], refusal.retry_after).response
        except Ec2Error as error:
            return error.response

    def _run(self, request):
        self.begin("dry run" if request.get("DryRun") else "create")
        template = self._template(request["LaunchTemplate"]) if "LaunchTemplate" in request else {}
        type = request.get("InstanceType") or template.get("instanceType")
        if (image := request.get("ImageId") or template["imageId"]) != IMAGE:
            raise Ec2Error(400, "InvalidAMIID.NotFound", f"The image id '[{image}]' does not exist")
        subnet = self._subnet(request, template, type)
        check_interfaces(request, type)
        assert len(base64.b64decode(request.get("UserData", ""))) <= 16384
        tags = tags_for("instance", request)
        if request["MaxCount"] > 1000:
            raise Ec2Error(503, "RequestResourceCountExceeded", "That is more than the bucket holds.")
        end_dry_run(request)
        assert len(request["ClientToken"]) <= 64
        # A token holds within one zone, if the request names one.
        is_zonal = "SubnetId" in request.get("NetworkInterface", [request])[0]
        zone = self.zone_name(subnet) if is_zonal else request.get("Placement", {}).get("AvailabilityZone")
        token = (request["ClientToken"], zone)
        if token not in self._tokens:
            self._tokens[token] = self._make(request, subnet, type, tags)
            for instance in self._tokens[token]:
                if any(
                    request.get(f"Disable{name}", template.get(f"disable{name}")) for name in _PROTECTIONS
                ):
                    self.protected.add(instance.id)
        made = self._tokens[token]
        if made[0].extra["request"] != request:
            raise Ec2Error(
                400, "IdempotentParameterMismatch", "The client token was used with other arguments."
            )
        # EC2 promises no order.
        shown = [self._shown(each) for each in made[::-1]]
        for instance in made:
            if type in self.dying_at_launch and instance.id in self.instances:
                self.end(instance.id, self.dying_at_launch[type])
        return {"instancesSet": shown}

    def _subnet(self, request, template, type):
        """Where the request leaves it open, EC2 takes a default subnet that has capacity."""
        named = request.get("NetworkInterface", [request])[0].get("SubnetId")
        named = named or template.get("networkInterfaceSet", [{}])[0].get("subnetId")
        zone = request.get("Placement", {}).get("AvailabilityZone")
        zone = zone or template.get("placement", {}).get("availabilityZone")
        if named and named not in self.subnets:
            raise Ec2Error(400, "InvalidSubnetID.NotFound", f"The subnet ID '{named}' does not exist")
        subnets = [
            each for each in ([named] if named else self.zones) if zone in (None, self.zone_name(each))
        ]
        if not subnets:
            why = f"Subnet '{named}' is in the availability zone {self.zone_name(named)}" if named else ""
            words = f"Value ({zone}) for parameter availabilityZone is invalid. {why}"
            raise Ec2Error(400, "InvalidParameterValue", words)
        return next((each for each in subnets if self.has_room(each, type, request["MinCount"])), subnets[0])

    def _make(self, request, subnet, type, tags):
        target = request.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
        if reservation := target.get("CapacityReservationId"):
            self._check_reservation(reservation, request, subnet)
        if group := request.get("Placement", {}).get("GroupName"):
            self._check_group(group, subnet, type)
        extra = {"request": request, "group": group, "reservation": reservation}
        count = request["MaxCount"]
        limits = {}
        if self.quota is not None:
            limits["quota"] = self.quota - len(self.instances)
        if subnet in self.room:
            limits["capacity"] = self.room[subnet] - sum(
                each.zone == subnet for each in self.instances.values()
            )
        for kind, left in limits.items():
            if left < request["MinCount"]:
                raise Refusal(kind)
            count = min(count, left)
        script = script_of(request.get("UserData", ""))
        names = [output_of(script, index, self.folder) if script else "" for index in range(count)]
        return [
            self.create(_new_id(), name, subnet, type, dict(tags), index=index, **extra)
            for index, name in enumerate(names)
        ]

    def _describe(self, request):
        wanted = filters_of(request)
        is_search = "tag:nodeops-launch" in wanted
        self.begin("find" if is_search else "ended" if "instance-id" in wanted else "list")
        found = [
            each
            for each in (*self._terminated.values(), *self.listed())
            if passes(wanted, each.tags, {"instance-id": each.id, "instance-state-name": self._state(each)})
            and not (is_search and each.born > time.monotonic() - self.search_lag)
        ]
        page, more = self._page(request, found)
        return {"reservationSet": [{"instancesSet": [self._shown(each)]} for each in page], **more}

    def _page(self, request, found):
        assert 5 <= request["MaxResults"] <= 1000
        start = int(request.get("NextToken", 0))
        end = start + min(self.page_size, request["MaxResults"])
        return found[start:end], {"nextToken": end if end < len(found) else None}

    def _describe_volumes(self, request):
        page, more = self._page(request, self._parts("volume", request))
        return {"volumeSet": [{"volumeId": f"vol-{id}", "status": "in-use"} for id in page], **more}

    def _describe_interfaces(self, request):
        page, more = self._page(request, self._parts("network-interface", request))
        return {"networkInterfaceSet": [{"networkInterfaceId": f"eni-{id}"} for id in page], **more}

    def _parts(self, wanted_kind, request):
        self.begin(f"list {wanted_kind}s")
        return [
            f"{instance.id[2:]}{number}"
            for instance in self.made
            if (made_by := instance.extra["request"])
            and passes(filters_of(request), tags_for(wanted_kind, made_by), {})
            for number, (kind, _, is_deleted) in enumerate(parts_of(made_by))
            if kind == wanted_kind and (instance.id in self.instances or not is_deleted)
        ]

    def _terminate(self, request):
        self.begin("destroy")
        ids = request["InstanceId"]
        assert len(ids) <= 1000
        if unknown := [id for id in ids if id not in self.instances and id not in self._terminated]:
            raise Ec2Error(400, "InvalidInstanceID.NotFound", f"The IDs '{', '.join(unknown)}' do not exist")
        for id in self.protected.intersection(ids):
            raise Ec2Error(400, "OperationNotPermitted", f"The instance '{id}' may not be terminated.")
        for id in self.instances.keys() & ids:
            self.end(id, "Client.UserInitiatedShutdown: User initiated shutdown")
        return {"instancesSet": [{"instanceId": id, "currentState": {"name": "shutting-down"}} for id in ids]}

    def _console(self, request):
        """Without `Latest`, it is what was posted some time after the start; a test sets that as `posted`."""
        self.begin("console")
        id = request["InstanceId"]
        if not (instance := self.instances.get(id) or self._terminated.get(id)):
            raise Ec2Error(400, "InvalidInstanceID.NotFound", f"The instance ID '{id}' does not exist")
        if request.get("Latest") and instance.type.partition(".")[0] in _XEN_FAMILIES:
            raise Ec2Error(
                400, "UnsupportedOperation", "The instance type does not support the latest output."
            )
        output = instance.console if request.get("Latest") else instance.extra.get("posted", b"")
        return {"instanceId": id, "output": base64.encodebytes(output[-65536:]).decode() or None}

    def _tag(self, request):
        self.begin("tag")
        for id in request["ResourceId"]:
            if id not in self.instances:
                raise Ec2Error(400, "InvalidInstanceID.NotFound", f"The ID '{id}' does not exist")
            self.instances[id].tags |= {tag["Key"]: tag["Value"] for tag in request["Tag"]}
        return {}

    def _state(self, instance):
        if instance.id in self._terminated:
            return "terminated"
        return instance.extra.get("state", "stopped" if instance.stopped else "running")

    def _shown(self, instance):
        request = instance.extra["request"]
        code = "Server.SpotInstanceShutdown" if "InstanceMarketOptions" in request else "Server.ScheduledStop"
        reason = f"{code}: stopped" if instance.stopped else instance.extra.get("reason")
        return {
            "instanceId": instance.id,
            "imageId": instance.extra.get("image", IMAGE),
            "instanceType": instance.type,
            "instanceState": {"name": self._state(instance)},
            "stateReason": {"code": reason.partition(":")[0], "message": reason} if reason else None,
            "launchTime": datetime.fromtimestamp(instance.made_at, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z"),
            "amiLaunchIndex": instance.extra["index"],
            "clientToken": request.get("ClientToken"),
            "placement": {
                "availabilityZone": self.zone_name(instance.zone),
                "groupName": instance.extra.get("group"),
            },
            "privateIpAddress": None if instance.id in self._terminated else instance.address,
            "tagSet": tag_set(instance.tags),
        }


def _new_id():
    return f"i-{uuid.uuid4().hex[:17]}"
