"""Deletes machines in batches, and on later calls reads how the deletes ended."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from nodeops.host.expiry import Expiry
from nodeops.model import Failure, FailureKind, Machine, Status
from nodeops.providers.gce import names
from nodeops.providers.gce.api import BATCH_LIMIT, Api
from nodeops.providers.gce.errors import error_of_operations, is_missing, missing_as_rejected
from nodeops.providers.gce.listing import instances_of, statuses_of
from nodeops.providers.gce.replies import Operation
from nodeops.providers.protocol import CallResult, ProviderError

# Each operation that is read counts as a request, also in a batch.
_MOST_OPERATIONS_READ = 20
_LONGEST_WAIT_SECONDS = 15

Sent = dict[str, tuple[str, str]]  # the zone and operation of each machine


class StopProgress(msgspec.Struct):
    sent: Sent = {}
    calls: int = 0


class Stop:
    def __init__(self, api: Api, cluster: str, progress: str, expiry: Expiry) -> None:
        self._api, self._cluster, self._expiry = api, cluster, expiry
        self._progress = msgspec.json.decode(progress or "{}", type=StopProgress)
        self._result = CallResult()

    def advance(self, machines: Sequence[Machine]) -> CallResult:
        earlier, self._progress.sent = self._progress.sent, {}
        self._follow({each.id: earlier[each.id] for each in machines if each.id in earlier})
        self._send(self._zones([each for each in machines if each.id not in earlier]))
        self._result.call_again_in = self._seconds_until_next_call()
        self._progress.calls += 1
        self._result.progress = msgspec.json.encode(self._progress).decode()
        return self._result

    def _seconds_until_next_call(self) -> float:
        """To follow many deletes takes a list of all instances, which would hold up the batches still to be sent."""
        if len(self._progress.sent) > _MOST_OPERATIONS_READ:
            return _LONGEST_WAIT_SECONDS
        return min(2.0**self._progress.calls, _LONGEST_WAIT_SECONDS)

    def _zones(self, machines: Sequence[Machine]) -> dict[str, str]:
        """A regional launch does not say where each machine went. One that the list lacks is gone."""
        zones = {each.id: each.zone for each in machines if each.zone}
        zone_unknown = {each.id for each in machines} - zones.keys()
        if zone_unknown and self._expiry.passed:
            self._result.unsent |= zone_unknown
        elif zone_unknown:
            try:
                listed = instances_of(self._api, self._cluster)
            except ProviderError as error:
                self._result.failed |= dict.fromkeys(zone_unknown, missing_as_rejected(error))
            else:
                zones |= {
                    each.name: names.last_part(each.zone) for each in listed if each.name in zone_unknown
                }
                self._result.done |= dict.fromkeys(zone_unknown - zones.keys())
        return zones

    def _send(self, zones: dict[str, str]) -> None:
        ids = list(zones)
        throttled: Failure | None = None
        for at in range(0, len(ids), BATCH_LIMIT):
            batch = ids[at : at + BATCH_LIMIT]
            if throttled:
                self._result.failed |= dict.fromkeys(batch, throttled)
            elif self._expiry.passed:
                self._result.unsent.update(batch)
            else:
                self._send_batch({name: zones[name] for name in batch})
                failures = filter(None, map(self._result.failed.get, batch))
                throttled = next((each for each in failures if each.kind is FailureKind.THROTTLED), None)

    def _send_batch(self, zones: dict[str, str]) -> None:
        # No later machine has the same name, so a delete is safe to repeat under a new id.
        requests = {
            name: self._api.request("instances.delete", zone=zone, instance=name, requestId=str(uuid.uuid4()))
            for name, zone in zones.items()
        }
        try:
            outcomes = self._api.batch(requests)
        except ProviderError as error:
            self._result.failed |= dict.fromkeys(zones, missing_as_rejected(error))
            return
        for name, outcome in outcomes.items():
            self._record_outcome(name, zones[name], outcome)

    def _follow(self, sent: Sent) -> None:
        """Learn why a delete has failed. No list of operations is used; see `operations.py`."""
        if self._expiry.passed:
            self._progress.sent |= sent
            return
        # Unless we learn otherwise: the delete was accepted, and the next list will show whether it worked.
        self._result.done |= dict.fromkeys(sent)
        with suppress(ProviderError):
            if len(sent) > _MOST_OPERATIONS_READ:
                sent = self._not_yet_going(sent)
            self._read_operations(sent)

    def _not_yet_going(self, sent: Sent) -> Sent:
        statuses = statuses_of(self._api, self._cluster)
        return {name: sent[name] for name in sent if statuses.get(name, Status.DYING) is not Status.DYING}

    def _read_operations(self, sent: Sent) -> None:
        """Those of the first few. The others wait for a later call."""
        requests = {
            name: self._api.request("zoneOperations.get", zone=zone, operation=operation)
            for name, (zone, operation) in islice(sent.items(), _MOST_OPERATIONS_READ)
        }
        outcomes = self._api.batch(requests) if requests and not self._expiry.passed else {}
        for name, (zone, operation) in sent.items():
            outcome = outcomes.get(name, Operation(operation, "PENDING"))
            if isinstance(outcome, Operation):
                del self._result.done[name]
                self._record_outcome(name, zone, outcome)

    def _record_outcome(self, name: str, zone: str, outcome: Operation | ProviderError) -> None:
        if isinstance(outcome, Operation) and not outcome.done:
            self._progress.sent[name] = (zone, outcome.name)
            return
        error = error_of_operations(outcome) if isinstance(outcome, Operation) else outcome
        if error and not is_missing(error):
            self._result.failed[name] = error.failure
        else:
            self._result.done[name] = None
