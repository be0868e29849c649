"""Sorts the work that a pass has ordered into batches, one for each message.

A multi-node job has a launch of its own, so that any zone with room for that job will do. But GCE takes only a
few launches at a time, and hundreds would take minutes. So there the jobs of a large burst first try to share launches.
If one of those is refused, `start_machines` marks its boots, and each job then gets its own after all.
"""

from collections import defaultdict
from collections.abc import Iterable

from nodeops.model import NodeRecord, Work
from nodeops.rules.zones import is_for_whole_job
from nodeops.settings import Settings
from nodeops.steps.batch import Order

_SCHEDULER_WRITE_BATCH = 500
_MOST_JOBS_LAUNCHED_APART = 9  # as many launches as GCE is given at a time


def orders_for(records: Iterable[NodeRecord], settings: Settings) -> list[Order]:
    """The work on these records, in as few batches as can be."""
    groups: dict[tuple[Work, str, object], list[NodeRecord]] = defaultdict(list)
    for record in records:
        if record.work:
            groups[record.work, record.pool, _launch_group(record, settings)].append(record)
    return [
        Order(work, pool, {record.name: record.generation for record in batch})
        for (work, pool, _), group in groups.items()
        for batch in _batches(work, group, settings)
    ]


def _launch_group(record: NodeRecord, settings: Settings) -> object:
    """Starts are batched apart by their stored launch, by their zones and type, and by whether they must be whole."""
    machine = record.machine
    if record.work is not Work.START or machine is None:
        return None
    if machine.launch:
        return machine.launch
    return machine.zones, machine.fallback_type, is_for_whole_job(settings, record.pool, machine)


def _batches(work: Work, group: list[NodeRecord], settings: Settings) -> list[list[NodeRecord]]:
    pool, machine = group[0].pool, group[0].machine
    if work is Work.START and machine and is_for_whole_job(settings, pool, machine):
        return [group] if machine.launch else _batches_of_whole_jobs(group, settings)
    calls_provider = work in (Work.START, Work.SHUT_DOWN)
    size = settings.provider_of(pool).batch_size if calls_provider else _SCHEDULER_WRITE_BATCH
    return [group[start : start + size] for start in range(0, len(group), size)]


def _batches_of_whole_jobs(group: list[NodeRecord], settings: Settings) -> list[list[NodeRecord]]:
    """No job is divided, so one that is wider than `batch_size` has a larger batch, to itself."""
    jobs: dict[tuple[str, int], list[NodeRecord]] = defaultdict(list)
    for record in group:
        assert record.machine is not None
        jobs[record.machine.job, record.machine.task].append(record)
    if len(jobs) <= _MOST_JOBS_LAUNCHED_APART:
        return list(jobs.values())

    size = settings.provider_of(group[0].pool).batch_size
    apart: list[list[NodeRecord]] = []
    shared: list[list[NodeRecord]] = []
    for boots in jobs.values():
        if not all(_may_share_launch(record, settings) for record in boots):
            apart.append(boots)
        elif shared and len(shared[-1]) + len(boots) <= size:
            shared[-1] += boots
        else:
            shared.append(boots)
    return apart + shared


def _may_share_launch(record: NodeRecord, settings: Settings) -> bool:
    assert record.machine is not None
    if record.machine.refused_launch or record.is_in_launch_check:
        return False
    has_placement_groups = settings.pools[record.pool].launch.get("placement_group_size")
    return settings.provider_of(record.pool).jobs_share_launches and not has_placement_groups
