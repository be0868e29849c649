"""For the cloud boots that have not been sent: which go in one launch, to which zones, and which must wait."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from nodeops.model import MachineRecord, NodeRecord, Work, ZoneChoice
from nodeops.model.lifecycle import State
from nodeops.packing.interface import Assignment
from nodeops.plan.resize.zone_choice import ZoneChooser
from nodeops.plan.state import zones
from nodeops.plan.state.cluster import Cluster
from nodeops.rules.modes import mode_of
from nodeops.rules.modes.slurm_power_saving import jobs_survive_requeue
from nodeops.rules.zones import has_one_zone, is_for_whole_job, must_keep_to_one_zone, zone_count

_AWAITS_JOB = "its boot waits until the other nodes of its job can be launched with it"
_AWAITS_ZONE = "its boot waits for an earlier one, whose zone it must share"

_Job = tuple[str, int]  # its id, and its `Assignment.task`


def prepare_launches(cluster: Cluster, placed: Mapping[str, Assignment]) -> None:
    """`placed` gives the pending job that each node is meant for."""
    by_pool = defaultdict(list)
    for record, _, _ in cluster.managed_nodes_except_steady():
        by_pool[record.pool].append(record)
    for pool, records in by_pool.items():
        if not cluster.settings.provider_of(pool).is_cloud:
            continue
        booting = [record for record in records if record.state is State.BOOTING]
        unsent = [_machine(record) for record in booting if not _machine(record).may_exist]
        if unsent and _has_work(cluster, pool, unsent):
            _PoolLaunches(cluster, pool, placed).prepare(booting)


def _has_work(cluster: Cluster, pool: str, unsent: list[MachineRecord]) -> bool:
    """Most pools boot only single machines, which may go anywhere."""
    if must_keep_to_one_zone(cluster.settings, pool) or zones.full_zones(cluster, pool):
        return True
    anywhere = ZoneChoice()
    return any(each.together or each.awaits_others or each.zones != anywhere for each in unsent)


class _PoolLaunches:
    def __init__(self, cluster: Cluster, pool: str, placed: Mapping[str, Assignment]) -> None:
        self._cluster, self._pool = cluster, pool
        self._chooser = ZoneChooser(cluster, pool)
        self._placed = placed
        self._placed_on: dict[_Job, list[str]] = defaultdict(list)
        for name, assignment in placed.items():
            if cluster.settings.pool_of.get(name) == pool and name in cluster.nodes:
                self._placed_on[assignment.job, assignment.task].append(name)
        self._nodes_of_job = cache(self._find_nodes_of_job)

    def prepare(self, booting: list[NodeRecord]) -> None:
        """Two launches that may each go anywhere could land in two zones. So one goes first, and the others wait."""
        unsent = [self._with_its_job(record) for record in booting if not _machine(record).may_exist]
        sent = [record for record in booting if _machine(record).may_exist]
        launches = [(records, self._zones_for(records[0])) for records in self._by_launch(unsent)]
        # Those that may go anywhere come first, and of those the widest, which is the hardest to place.
        launches.sort(key=lambda each: (bool(each[1].only), -len(each[0])))
        decides_zone = self._chooser.decides_zone_of_pool
        is_zone_undecided = any(decides_zone(record, _machine(record).zones) for record in sent)
        for records, choice in launches:
            why_wait = self._why_job_waits(records) if self._is_whole(records[0]) else ""
            if is_zone_undecided and zones.can_take_other_jobs(self._cluster, records[0]):
                why_wait = _AWAITS_ZONE
            for record in records:
                self._store(record, choice, why_wait)
            is_zone_undecided = is_zone_undecided or decides_zone(records[0], choice)

    # Which boots go together

    def _jobs_of_node(self, name: str) -> list[_Job]:
        jobs = [(job, 0) for job in self._cluster.nodes[name].given_to]
        if assignment := self._placed.get(name):
            jobs.append((assignment.job, assignment.task))
        return jobs

    def _find_nodes_of_job(self, job: _Job) -> list[NodeRecord]:
        """In this pool."""
        cluster, (job_id, task) = self._cluster, job
        given = (
            []
            if task
            else [each.name for each in cluster.records_given_to(job_id) if each.pool == self._pool]
        )
        names = list({*given, *self._placed_on.get(job, ())})
        cluster.settings.sort_nodes(names)
        return [cluster.records[name] for name in names]

    def _with_its_job(self, record: NodeRecord) -> NodeRecord:
        """A boot that was decided for `min_nodes`, or for a small job, joins a multi-node job that has got its node."""
        if self._must_take_what_there_is(record):
            return self._change(record, together=False) if _machine(record).together else record
        if _machine(record).together or not (job := self._multi_node_job_of(record.name)):
            return record
        return self._change(record, job=job[0], task=job[1], together=True)

    def _must_take_what_there_is(self, record: NodeRecord) -> bool:
        """An srun waits on its nodes, and dies at ResumeTimeout if no zone gets room for them all."""
        cluster = self._cluster
        is_short = cluster.now < cluster.health[self._pool].backoff_until
        can_wait = jobs_survive_requeue(cluster.nodes[record.name], cluster.settings)
        return is_short and not can_wait and not has_one_zone(cluster.settings, self._pool)

    def _multi_node_job_of(self, name: str) -> _Job | None:
        """The widest, if it has several."""
        is_alone = name in self._placed and not self._placed[name].together  # as each task of an array may be
        if is_alone and not self._cluster.nodes[name].given_to:
            return None
        jobs = [job for job in self._jobs_of_node(name) if len(self._nodes_of_job(job)) > 1]
        return max(jobs, key=lambda job: len(self._nodes_of_job(job)), default=None)

    def _is_whole(self, record: NodeRecord) -> bool:
        if record.is_in_launch_check and _machine(record).together:
            return True  # it must be one launch, even with `split_jobs`
        return is_for_whole_job(self._cluster.settings, self._pool, _machine(record))

    def _by_launch(self, unsent: list[NodeRecord]) -> list[list[NodeRecord]]:
        """A boot that is not for a multi-node job stands alone."""
        groups: dict[object, list[NodeRecord]] = defaultdict(list)
        for record in unsent:
            machine = _machine(record)
            groups[(machine.job, machine.task) if self._is_whole(record) else record.name].append(record)
        return list(groups.values())

    def _nodes_of_its_job(self, record: NodeRecord) -> list[NodeRecord]:
        """By this pass's placement, which may number the tasks of an array differently from the one that booted it."""
        own = [job for job in self._jobs_of_node(record.name) if job[0] == _machine(record).job]
        return self._nodes_of_job(own[0]) if own else []

    # Where and when

    def _zones_for(self, record: NodeRecord) -> ZoneChoice:
        if self._is_whole(record):
            return self._chooser.for_whole_job(record, self._nodes_of_its_job(record))
        return self._chooser.for_single_boot(record)

    def _why_job_waits(self, records: list[NodeRecord]) -> str:
        has_choice = zone_count(self._cluster.settings, self._pool) > 1
        for other in self._nodes_of_its_job(records[0]):
            if other.machine is None and self._cluster.nodes[other.name].is_powering_up:
                return _AWAITS_JOB  # Slurm is powering the job's nodes up in several steps
            if has_choice and other.machine and other.machine.may_exist and not other.machine.accepted:
                return _AWAITS_ZONE
        # The scheduler may have to be told something of one node first.
        return "" if len(records) == 1 or all(map(self._can_start, records)) else _AWAITS_JOB

    def _can_start(self, record: NodeRecord) -> bool:
        cluster, node = self._cluster, self._cluster.nodes[record.name]
        if record.commands_in_flight(cluster.now) or not record.is_shown_by_read(cluster.read_at):
            return False
        return mode_of(node).work_to_start(record, node, cluster.settings.pools[self._pool]) is Work.START

    def _store(self, record: NodeRecord, choice: ZoneChoice, why_wait: str) -> None:
        if why_wait:
            self._cluster.messages.note(record.name, why_wait)
        if (_machine(record).zones, _machine(record).awaits_others) != (choice, bool(why_wait)):
            self._change(record, zones=choice, awaits_others=bool(why_wait))

    def _change(self, record: NodeRecord, **changes: object) -> NodeRecord:
        """An order that is on its way would launch it together with the wrong boots, so that is made void."""
        record = record.with_machine(**changes)
        return self._cluster.put(record.ordered(None) if record.work is Work.START else record)


def _machine(booting: NodeRecord) -> MachineRecord:
    assert booting.machine is not None
    return booting.machine
