"""The faults. Each takes the site and a random generator, and says whether it hit something.

A kind is all that is done to one part of the system. So every kill is one kind, whichever process it ends.
"""

from typing import NamedTuple

from tests.chaos.faults import disks, episodes, ledger, lists, processes, providers, redis, settings, slurm

KINDS = {
    "process killed": (
        processes.kill_child,
        processes.kill_child_in_mid_call,
        processes.kill_worker,
        processes.kill_beat,
        processes.kill_web,
    ),
    "worker frozen": (processes.freeze_worker, episodes.freeze_in_mid_stop, episodes.freeze_in_mid_park),
    "race with a shutdown": (episodes.job_lands_before_drain, episodes.recheck_overtaken),
    "Redis": (
        redis.wipe_queues,
        redis.freeze_redis,
        redis.restart_redis,
        redis.restart_redis_empty,
        redis.restart_redis_from_older_dump,
        redis.fail_over_redis,
    ),
    "ledger database": (ledger.lose_ledger, ledger.put_ledger_back, ledger.stop_ledger),
    "full disk": (disks.fill_state_dir, disks.fill_log_disk, disks.fill_redis_disk),
    "Slurm": (slurm.freeze_slurmctld, slurm.restart_slurmctld, slurm.slurm_loses_reply),
    "provider's call": (
        providers.cloud_throttles,
        providers.cloud_is_full,
        providers.cloud_hangs,
        providers.cloud_loses_create_reply,
        providers.cloud_loses_other_reply,
        providers.switch_hangs,
        providers.switch_loses_reply,
    ),
    "wrong list": (lists.blank_list, lists.partial_list, lists.lagging_list),
    "preemption": (providers.preempt,),
    "change of settings": (
        settings.change_policy,
        settings.change_max_nodes,
        settings.change_launch,
        settings.cut_budget,
        settings.save_bad_settings,
    ),
}
KIND_OF = {fault.__name__: kind for kind, faults in KINDS.items() for fault in faults}


class Lane(NamedTuple):
    """Lanes run side by side. Each plays its faults one at a time."""

    mean_pause: float
    shares: dict


LANES = {
    "children": Lane(7, {processes.kill_child: 1, processes.kill_child_in_mid_call: 2}),
    "processes": Lane(
        8,
        {processes.kill_worker: 2, processes.kill_beat: 2, processes.kill_web: 1, processes.freeze_worker: 3},
    ),
    "Redis": Lane(
        6, {redis.wipe_queues: 3, redis.freeze_redis: 2, redis.restart_redis: 2, disks.fill_redis_disk: 1}
    ),
    # One lane, since the manual says that the ledger needs either Redis or its database to last.
    "losses": Lane(
        4,
        {
            redis.restart_redis_empty: 1,
            redis.restart_redis_from_older_dump: 1,
            redis.fail_over_redis: 1,
            ledger.lose_ledger: 6,
            ledger.put_ledger_back: 3,
            ledger.stop_ledger: 4,
        },
    ),
    "disks": Lane(4, {disks.fill_state_dir: 2, disks.fill_log_disk: 1}),
    "Slurm": Lane(6, {slurm.freeze_slurmctld: 5, slurm.slurm_loses_reply: 5, slurm.restart_slurmctld: 1}),
    "cloud": Lane(
        2,
        {
            providers.cloud_throttles: 2,
            providers.cloud_is_full: 1,
            providers.cloud_hangs: 1,
            providers.cloud_loses_create_reply: 3,
            providers.cloud_loses_other_reply: 1,
        },
    ),
    "switch": Lane(8, {providers.switch_hangs: 1, providers.switch_loses_reply: 1}),
    "lists": Lane(6, {lists.blank_list: 3, lists.partial_list: 3, lists.lagging_list: 1}),
    "preemptions": Lane(15, {providers.preempt: 1}),
    "settings": Lane(
        4,
        {
            settings.change_policy: 5,
            settings.change_max_nodes: 1,
            settings.change_launch: 2,
            settings.cut_budget: 1,
            settings.save_bad_settings: 2,
        },
    ),
    "stops": Lane(5, {episodes.freeze_in_mid_stop: 1}),
    "parks": Lane(15, {episodes.freeze_in_mid_park: 1}),
    "drains": Lane(10, {episodes.job_lands_before_drain: 1}),
    "rechecks": Lane(5, {episodes.recheck_overtaken: 1}),
}
