"""Google Compute Engine on loopback. A method named `collection_verb` serves that method of the API."""

import re
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qs

from tests.fakes.cloud import FakeCloud, Refusal, Response
from tests.fakes.gce import login
from tests.fakes.gce.discovery import Invalid, Router, trimmed
from tests.fakes.gce.wire import REFUSALS, ApiError, answer_batch, matcher, not_found, reply

PROJECT, REGION = "physics", "europe-west4"
ROOT = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"
# Each method, and what `calls` and `refuse` name it.
METHODS = {
    "instances_delete": "destroy",
    "instances_aggregatedList": "list",
    "instances_bulkInsert": "create",
    "regionInstances_bulkInsert": "create",
    "zoneOperations_get": "poll",
    "zoneOperations_list": "poll",
    "regionOperations_get": "poll",
    "globalOperations_aggregatedList": "poll",
    "resourcePolicies_insert": "create group",
    "resourcePolicies_delete": "destroy group",
    "resourcePolicies_aggregatedList": "list groups",
    "instanceTemplates_get": "read",
    "regionInstanceTemplates_get": "read",
    "machineTypes_aggregatedList": "read",
    "machineTypes_get": "read",
    "diskTypes_get": "read",
    "images_get": "read",
    "images_getFromFamily": "read",
    "networks_get": "read",
    "subnetworks_get": "read",
}


class FakeGce(FakeCloud):
    region = REGION
    zones = (f"{REGION}-a", f"{REGION}-b")
    types = ("c2-standard-4", "n2-standard-8")

    def __init__(self, folder, **callbacks):
        super().__init__(folder, **callbacks)
        self.groups, self.templates, self.operations = {}, {}, {}
        self.catalogue = {*self.types, "slurm-node", "default", "compute", "pd-ssd"}
        self.inserts = []  # the body of each bulk insert
        self.batches = []  # the number of calls in each
        self.tokens = set()  # that are accepted, beside those signed with the key
        self.room = {}  # the most instances in a zone
        self.unreachable = []  # zones that lists leave out
        self.holding = False  # operations have no effect and stay RUNNING until `release`
        self._held, self._by_request, self._disks = [], {}, []
        self._failures, self._canned = [], []
        self._router = Router(METHODS)

    def provider_settings(self):
        return {"type": "gce", "project": PROJECT, "endpoint": self.endpoint}

    def launch_settings(self, machine_type=None, spot=False):
        script = self.folder / "gce-start.sh"
        script.write_text("#!/bin/sh\nslurmd -N {{node}}\n")
        launch = {"machine_type": machine_type or self.types[0], "image": "slurm-node", "spot": spot}
        return launch | {"zones": list(self.zones), "startup_script": str(script)}

    def environment(self):
        key = self.folder / "gce-key.json"
        key.write_text(login.key_file(self.endpoint))
        here = self.endpoint.removeprefix("http://")
        return {
            "GOOGLE_APPLICATION_CREDENTIALS": str(key),
            "CLOUDSDK_CONFIG": str(self.folder / "gcloud"),
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": here,
            "GCE_METADATA_IP": here,
        }

    def add_foreign(self, node, cluster=None):
        key = uuid.uuid4().hex
        labels = {"nodeops-pool": "small", "nodeops-launch": key} | (
            {"nodeops-cluster": cluster} if cluster else {}
        )
        return self._make(
            f"{node}-{key[:12]}", self.zones[0], {"machineType": self.types[0], "labels": labels}
        )

    def leftovers(self):
        with self.lock:
            return [*self._disks, *(name for name in self.groups if not self._members(name))]

    # What a test does

    def fail(self, operation, status, code, message, *, later=False, times=1):
        """Give this very error: on the call, or `later` in its operation."""
        self._failures += [(operation, later, ApiError(status, code, message))] * times

    def garble(self, change):
        """Pass the next Response through a function."""
        self._canned.append(change)

    def release(self):
        with self.lock:
            self.holding = False
            while self._held:
                self._held.pop(0)()

    # HTTP

    def handle(self, request):
        if request.path == "/token" or "Metadata-Flavor" in request.headers:
            return self._log_in(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self.tokens and not login.is_signed(token):
            self.calls.append("unauthorised")
            return ApiError(401, "authError", "Invalid Credentials").on_call()
        if request.path == "/batch/compute/v1":
            before = len(self.calls)
            response = answer_batch(request, self._call)
            self.batches.append(len(self.calls) - before)
        elif verb := request.headers.get("X-HTTP-Method-Override"):
            response = self._call(verb, f"{request.path}?{request.body.decode()}", "")
        else:
            response = self._call(request.method, request.path, request.body)
        return self._canned.pop(0)(response) if self._canned else response

    def _log_in(self, request):
        """The token service, and an instance's metadata server."""
        path = request.path.partition("?")[0]
        if path == "/token" and parse_qs(request.body.decode()).get("refresh_token") != [
            "good-refresh-token"
        ]:
            return reply({"error": "invalid_grant", "error_description": request.body.decode()}, 400)
        if path.endswith("/token"):
            self.calls.append("login")
            self.tokens.add(token := uuid.uuid4().hex)
            return reply({"access_token": token, "expires_in": 3600})
        if "service-accounts" in path:
            return reply({"email": "nodeops@physics.test", "scopes": []})
        text = "googleapis.com" if "universe" in path else PROJECT
        return Response(200, text.encode(), {"Metadata-Flavor": "Google", "Content-Type": "text/plain"})

    def _call(self, verb, target, body):
        name, given = self._router.parse(verb, target, body)
        try:
            self.begin(METHODS[name])
            self._raise_arranged(METHODS[name], later=False)
            if given["project"] != PROJECT and METHODS[name] != "read":
                raise not_found(f"projects/{given['project']}")
            if request := given.get("requestId"):
                if not uuid.UUID(request).int:
                    raise Invalid("a requestId of zero")
                if request in self._by_request:
                    return reply(self._by_request[request])
            return reply(trimmed(getattr(self, name)(given), given.get("fields")))
        except ApiError as error:
            return error.on_call()
        except Refusal as refusal:
            status, code, _, message = REFUSALS[refusal.kind]
            response = ApiError(status, code, message).on_call()
            response.headers |= {"Retry-After": refusal.retry_after} if refusal.retry_after else {}
            return response

    def _raise_arranged(self, operation, later):
        for failure in self._failures:
            if failure[:2] == (operation, later):
                self._failures.remove(failure)
                raise failure[2]

    def _page(self, given, items, kind, key=None):
        """Items are listed by name, so that a page's token outlives changes. With `key`, they are aggregated."""
        matches, after = matcher(given["filter"]), given.get("pageToken", "")
        items = sorted(
            (each for each in items if each["name"] > after and matches(each)), key=lambda e: e["name"]
        )
        page, items, more = {"kind": f"compute#{kind}"}, items[: self.page_size], len(items) > self.page_size
        if more:
            page["nextPageToken"] = items[-1]["name"]
        if not key:
            return page | ({"items": items} if items else {})
        scopes = {"zones/us-east1-b": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for each in items:
            scope = "/".join((each.get("zone") or each["region"]).split("/")[-2:])
            if scope.partition("/")[2] not in self.unreachable:
                scopes.setdefault(scope, {key: []})[key].append(each)
        return page | {"items": scopes} | ({"unreachables": self.unreachable} if self.unreachable else {})

    # Operations

    def _operation(self, given, kind, target, **fields):
        scope = "zone" if "zone" in given else "region"
        name = f"operation-{uuid.uuid4()}"
        fields |= {scope: f"{ROOT}/{scope}s/{given[scope]}", "operationType": kind, "targetLink": target}
        self.operations[name] = {"kind": "compute#operation", "name": name, "status": "RUNNING", **fields}
        return self.operations[name]

    def _begin_operation(self, given, call, kind, target, work):
        """The reply says RUNNING, as GCE's does, however soon the work is done."""
        operation = self._operation(given, kind, target)
        if request := given.get("requestId"):
            operation["clientOperationId"] = request
            self._by_request[request] = operation
        first_reply = dict(operation)

        def finish():
            try:
                self._raise_arranged(call, later=True)
                work(operation)
            except ApiError as error:
                operation.update(error.in_operation())
            operation["status"] = "DONE"

        if self.holding:
            self._held.append(finish)
        else:
            finish()
        return first_reply

    def zoneOperations_get(self, given):
        scope = "zone" if "zone" in given else "region"
        operation = self.operations.get(given["operation"], {})
        if not operation.get(scope, "").endswith(f"/{given[scope]}"):
            raise not_found(given["operation"])
        return operation

    regionOperations_get = zoneOperations_get

    def zoneOperations_list(self, given):
        zone = f"{ROOT}/zones/{given['zone']}"
        return self._page(
            given, (each for each in self.operations.values() if each.get("zone") == zone), "operationList"
        )

    def globalOperations_aggregatedList(self, given):
        return self._page(given, self.operations.values(), "operationAggregatedList", "operations")

    # Instances

    def instances_bulkInsert(self, given):
        body = given["body"]
        self.inserts.append(body)
        properties = body["instanceProperties"]
        if template := body.get("sourceInstanceTemplate"):
            properties = (
                self.instanceTemplates_get({"instanceTemplate": template.split("/")[-1]})["properties"]
                | properties
            )
        names = list(body["perInstanceProperties"])
        self._validate_insert(given, names, properties)
        zones = [given["zone"]] if "zone" in given else self.zones
        if body.get("locationPolicy", {}).get("targetShape", "ANY_SINGLE_ZONE") == "ANY_SINGLE_ZONE":
            zones = [next((zone for zone in zones if self._has_room(zone, len(names))), zones[0])]
        least = int(body.get("minCount", body["count"]))
        return self._begin_operation(
            given,
            "create",
            "bulkInsert",
            ROOT,
            lambda operation: self._fill(operation, names, zones, properties, least),
        )

    regionInstances_bulkInsert = instances_bulkInsert

    def _validate_insert(self, given, names, properties):
        if not 0 < len(names) == int(given["body"]["count"]) <= 5000:
            raise Invalid("count must be that of the names, and 5000 at most")
        groups = properties.get("resourcePolicies", [])
        for name in [*names, properties["machineType"], *groups]:
            if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name):
                raise Invalid(f"{name} is not a bare name")
        for key, value in properties["labels"].items():
            if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}"):
                raise Invalid(f"{key}={value} is not a label")
        images = [disk.get("initializeParams", {}).get("sourceImage") for disk in properties["disks"]]
        for link in [properties["machineType"], *filter(None, images), *groups]:
            if link.split("/")[-1] not in self.catalogue and link not in self.groups:
                raise not_found(link)
        zones = [given["zone"]] if "zone" in given else self.zones
        if taken := [name for name in names for zone in zones if f"{zone}/{name}" in self.instances]:
            raise ApiError(409, "alreadyExists", f"The resource '{taken[0]}' already exists")

    def _has_room(self, zone, count):
        if zone in self.room:
            return count + sum(each.zone == zone for each in self.instances.values()) <= self.room[zone]
        return zone not in self.out_of_stock

    def _fill(self, operation, names, zones, properties, least):
        operation["operationGroupId"] = group = str(uuid.uuid4())
        made, error = [], None
        for name in names:
            zone = next((zone for zone in zones if self._has_room(zone, 1)), zones[0])
            target = f"{ROOT}/zones/{zone}/instances/{name}"
            insert = self._operation({"zone": zone}, "insert", target, operationGroupId=group, status="DONE")
            try:
                if not self._has_room(zone, 1):
                    raise Refusal("capacity")
                made.append(self._make(name, zone, properties))
            except Refusal as refusal:
                status, _, code, message = REFUSALS[refusal.kind]
                error = ApiError(status, code, message)
                insert.update(error.in_operation())
        tallies = {
            f"zones/{zone}": {"createdVmCount": sum(each.zone == zone for each in made)} for zone in zones
        }
        operation["instancesBulkInsertOperationMetadata"] = {"perLocationStatus": tallies}
        if len(made) < least:
            for instance in made:
                self.destroy(instance.id)
            for tally in tallies.values():
                tally["deletedVmCount"] = tally["createdVmCount"]
            operation.update(
                error.in_operation({"code": "VM_MIN_COUNT_NOT_REACHED", "message": "Too few were made"})
            )

    def _make(self, name, zone, properties):
        # As the start-up script reads it: the name less its last word, with z for an octal escape.
        node = name.rpartition("-")[0].replace("z", "\\").encode().decode("unicode_escape")
        labels = properties["labels"]
        instance = self.create(
            f"{zone}/{name}", node, zone, properties["machineType"], labels, properties=properties
        )
        instance.extra["resource"] = {
            "name": name,
            "zone": f"{ROOT}/zones/{zone}",
            "status": "RUNNING",
            "labels": labels,
            "scheduling": properties.get("scheduling", {}),
            "networkInterfaces": [{"name": "nic0", "networkIP": instance.address}],
        }
        return instance

    def instances_aggregatedList(self, given):
        stopped = {"status": "TERMINATED"}
        items = (
            each.extra["resource"] | stopped if each.stopped else each.extra["resource"]
            for each in self.listed()
        )
        return self._page(given, items, "instanceAggregatedList", "instances")

    def instances_delete(self, given):
        id = f"{given['zone']}/{given['instance']}"
        if id not in self.instances:
            raise not_found(id)

        def work(_):
            if id not in self.instances:
                raise ApiError(404, "RESOURCE_NOT_FOUND", f"The resource '{id}' was not found")
            disks = self.instances[id].extra["properties"].get("disks", [])
            if self.destroy(id):
                self._disks += [
                    f"disk of {id}" for disk in disks if "source" not in disk and not disk.get("autoDelete")
                ]

        target = f"{ROOT}/zones/{given['zone']}/instances/{given['instance']}"
        return self._begin_operation(given, "destroy", "delete", target, work)

    # Placement groups

    def _members(self, group):
        return [
            each
            for each in self.instances.values()
            if group in each.extra["properties"].get("resourcePolicies", [])
        ]

    def resourcePolicies_insert(self, given):
        name = given["body"]["name"]
        if name in self.groups:
            raise ApiError(409, "alreadyExists", f"The resource '{name}' already exists")
        made = {
            "region": f"{ROOT}/regions/{given['region']}",
            "creationTimestamp": datetime.now(UTC).isoformat(),
        }
        return self._begin_operation(
            given, "create group", "insert", name, lambda _: self.groups.update({name: given["body"] | made})
        )

    def resourcePolicies_delete(self, given):
        name = given["resourcePolicy"]
        if not self.groups.get(name, {}).get("region", "").endswith(f"/{given['region']}"):
            raise not_found(name)
        if self._members(name):
            raise ApiError(400, "resourceInUseByAnotherResource", f"The resource '{name}' is in use")
        return self._begin_operation(
            given, "destroy group", "delete", name, lambda _: self.groups.pop(name, None)
        )

    def resourcePolicies_aggregatedList(self, given):
        return self._page(given, self.groups.values(), "resourcePolicyAggregatedList", "resourcePolicies")

    # What a launch names

    def instanceTemplates_get(self, given):
        if (name := given["instanceTemplate"]) not in self.templates:
            raise not_found(name)
        return {"name": name, "properties": self.templates[name]}

    regionInstanceTemplates_get = instanceTemplates_get

    def machineTypes_aggregatedList(self, given):
        items = [{"name": name, "zone": f"zones/{self.zones[0]}"} for name in self.types]
        return self._page(given, items, "machineTypeAggregatedList", "machineTypes")

    def machineTypes_get(self, given):
        keys = ("machineType", "diskType", "image", "family", "network", "subnetwork")
        name = next(given[key] for key in keys if key in given)
        if name not in self.catalogue or given.get("zone", self.zones[0]) not in self.zones:
            raise not_found(f"{given.get('zone', 'global')}/{name}")
        return {"name": name}

    diskTypes_get = images_get = images_getFromFamily = networks_get = subnetworks_get = machineTypes_get
