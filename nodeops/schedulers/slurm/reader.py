"""One read of Slurm: the nodes first, and then the jobs.

A job that starts between the two commands is then seen on its node. In the other order it would be seen as pending,
with its node already full, and another node would boot for it.
"""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from nodeops.errors import SchedulerError
from nodeops.model import ComingReservation, JobRun, Queue, RecentJobs, SchedulerNode, SchedulerView
from nodeops.schedulers.slurm.cluster.config import (
    Config,
    Partition,
    parse_config,
    parse_free_licences,
    parse_partitions,
)
from nodeops.schedulers.slurm.cluster.no_consume_gres import read_no_consume
from nodeops.schedulers.slurm.cluster.reservations import Reservation, parse_reservations
from nodeops.schedulers.slurm.cluster.topology import read_networks
from nodeops.schedulers.slurm.commands import Commands, admin_level
from nodeops.schedulers.slurm.jobs.active_jobs import ActiveJobs
from nodeops.schedulers.slurm.jobs.demand import ClusterInfo
from nodeops.schedulers.slurm.jobs.job_names import pending_job_names
from nodeops.schedulers.slurm.jobs.node_usage import AllocatedToNoJob, with_usage_from_squeue
from nodeops.schedulers.slurm.jobs.recent_jobs import recent_jobs
from nodeops.schedulers.slurm.jobs.request_details import DetailsFinder
from nodeops.schedulers.slurm.jobs.running_jobs import jobs_by_node
from nodeops.schedulers.slurm.jobs.squeue import JobTable, read_active_jobs, read_all_jobs
from nodeops.schedulers.slurm.nodes.cloud_nodes import with_cloud_state
from nodeops.schedulers.slurm.nodes.hardware import NodeRestrictions
from nodeops.schedulers.slurm.nodes.power_saving import with_power_state
from nodeops.schedulers.slurm.nodes.scheduler_nodes import scheduler_nodes
from nodeops.schedulers.slurm.nodes.show_node import NodeText, read_nodes
from nodeops.schedulers.slurm.nodes.suspend_time import suspended_when_idle
from nodeops.schedulers.slurm.queue.reader import QueueReader
from nodeops.schedulers.slurm.runs.from_sacct import past_runs
from nodeops.schedulers.slurm.runs.from_squeue import job_runs

T = TypeVar("T")

_CACHE_SECONDS = 30
_NEEDED_RIGHTS = "run nodeops as root, as SlurmUser or as a Slurm administrator"
_log = logging.getLogger(__name__)


class Reader:
    """Keeps what seldom changes, such as the configuration and the partitions, for `_CACHE_SECONDS`."""

    def __init__(
        self,
        commands: Commands,
        power_saving: frozenset[str],
        reads_recent_jobs: bool = False,
        stop_when_reserved: frozenset[str] = frozenset(),
    ) -> None:
        self._stop_when_reserved = stop_when_reserved
        self._reads_recent_jobs = reads_recent_jobs
        self._commands = commands
        self._power_saving = power_saving
        self._partitions: dict[str, Partition] = {}
        self._partitions_expire = 0.0
        self._queue = QueueReader(commands)
        self._unknown_fields: set[str] = set()  # those that this squeue cannot print
        self._config: Config | None = None
        self._config_expires = 0.0
        self._newest_last_busy = 0.0
        self._details = DetailsFinder(commands)
        self._restrictions = NodeRestrictions()
        self._restrictions_expire = 0.0
        self._allocated_to_no_job = AllocatedToNoJob()

    def read(self) -> SchedulerView:
        config = self.config()
        earlier_jobs = None
        if self._queue.has_shared_limits:  # `jobs.active_jobs` says why
            earlier_jobs = read_all_jobs(self._commands, config, self._unknown_fields, only_active=True)
        texts = read_nodes(self._commands)
        all_reservations = self.reservations()
        reservations = [each for each in all_reservations if not each.is_ours]
        with_ended = read_all_jobs(self._commands, config, self._unknown_fields)
        table = with_ended.without_ended_jobs()
        has_pending = table.has_pending
        if has_pending:
            self._read_partitions()
            self._refresh_restrictions(config)
        nodes = self._nodes(texts, config, reservations, table)
        nodes |= self._allocated_to_no_job.stuck(nodes, config, time.monotonic())
        restarted_at = self._restarted_at(config, nodes.values())
        if has_pending:
            now = time.time()
            nodes = with_usage_from_squeue(nodes, table, config, now)
            active_jobs = ActiveJobs(table, earlier_jobs, nodes)
            node_counts = Counter(node.hardware for node in nodes.values())
            cluster = ClusterInfo(
                config=config,
                partitions=self._partitions,
                reservations=reservations,
                node_counts=node_counts,
                free_licences=cache(lambda: self._free_licences(active_jobs)),
                now=now,
                details=self._details.find(table, node_counts),
            )
            queue = self._queue.read(table, cluster, now, nodes, active_jobs)
        else:
            queue = Queue()
            self._queue.has_shared_limits = False
        if self._queue.has_shared_limits and earlier_jobs is None:
            return self.read()  # Only now do we know that the active jobs must be read before the nodes too.
        return SchedulerView(
            nodes,
            queue,
            late_message_delay=2 * config.message_timeout,
            restarted_at=restarted_at,
            coming_reservations=tuple(
                ComingReservation(each.name, each.start, each.nodes)
                for each in reservations
                if each.is_for_jobs and each.is_coming(time.time())
            ),
            preempts=config.preempts,
            has_reserved_nodes=any(each.is_renewed_by_us for each in all_reservations),
            recent_jobs=self._recent_jobs(with_ended, queue, config),
            job_runs=job_runs(with_ended, nodes, config),
            job_names=pending_job_names(table),
        )

    def past_runs(self, start: float, end: float) -> list[JobRun] | None:
        config = self.config()
        if not config.has_accounting:
            return None
        # PrivateData in slurmdbd.conf hides jobs from an ordinary user, and Slurm 26.05 does not show that it is set.
        if os.geteuid() not in (0, config.slurm_uid) and not self._is_operator():
            _log.warning("sacct may hide jobs from this user, so it is not asked; %s", _NEEDED_RIGHTS)
            return None
        nodes = scheduler_nodes(read_nodes(self._commands).values(), config, [], {})
        # Before sacct, so that a job that ends in between is not taken for one that slurmctld has lost.
        table = read_all_jobs(self._commands, config, self._unknown_fields)
        return past_runs(self._commands, config, nodes, job_runs(table, nodes, config), start, end)

    def reservations(self) -> list[Reservation]:
        return self._show(parse_reservations, "reservation")

    def inspect(self, names: Collection[str]) -> dict[str, SchedulerNode]:
        if not (texts := read_nodes(self._commands, names)):
            if names:
                self.config()  # It raises if PrivateData hides the nodes, which must not pass for unknown.
            return {}
        config = self.config()
        reservations = [each for each in self.reservations() if not each.is_ours]
        table = read_active_jobs(self._commands)
        return self._nodes(texts, config, reservations, table)

    def config(self) -> Config:
        # Only root and SlurmUser cache it. A new PrivateData would at once hide jobs from any other user.
        config = self._config
        if config is None or time.monotonic() > self._config_expires:
            config = self._show(parse_config, "config")
            if os.geteuid() in (0, config.slurm_uid):
                self._config, self._config_expires = config, time.monotonic() + _CACHE_SECONDS
            elif config.private and not self._is_operator():
                hidden = " and ".join(sorted(config.private))
                raise SchedulerError(f"Slurm's PrivateData hides {hidden} from this user; {_NEEDED_RIGHTS}")
        return config

    def _recent_jobs(self, table: JobTable, queue: Queue, config: Config) -> tuple[RecentJobs, ...]:
        if not (self._reads_recent_jobs and table.cells):
            return ()
        if time.monotonic() > self._partitions_expire:
            self._read_partitions()
        return recent_jobs(table, queue, config, self._partitions, time.time())

    def _restarted_at(self, config: Config, nodes: Iterable[SchedulerNode]) -> int:
        """When slurmctld last started.

        A restart resets LastBusyTime. So whenever that has moved, the cached `config` is read again.
        """
        newest = max((node.last_busy for node in nodes), default=0)
        if newest not in (0, self._newest_last_busy):
            self._config_expires = 0.0
            config = self.config()
            self._newest_last_busy = newest
        return config.started_at

    def _nodes(
        self,
        texts: dict[str, NodeText],
        config: Config,
        reservations: list[Reservation],
        table: JobTable,
    ) -> dict[str, SchedulerNode]:
        jobs = jobs_by_node(table.rows(), table.separator, time.time())
        nodes = scheduler_nodes(
            texts.values(), config, reservations, jobs, self._restrictions, self._stop_when_reserved
        )
        if (self._power_saving or config.has_power_programs) and time.monotonic() > self._partitions_expire:
            self._read_partitions()
        if config.has_power_programs:
            for name in suspended_when_idle(texts.values(), config, self._partitions):
                nodes[name] = replace(nodes[name], has_idle_timer=True)
        for name in self._power_saving.intersection(nodes):
            nodes[name] = with_power_state(nodes[name], texts[name], config, self._partitions)
        for name, text in texts.items():
            if "+CLOUD" in text.state and name not in self._power_saving:
                nodes[name] = with_cloud_state(nodes[name], text)
        return nodes

    def _refresh_restrictions(self, config: Config) -> None:
        """They matter only to pending jobs, and change only when Slurm is reconfigured."""
        if time.monotonic() < self._restrictions_expire:
            return
        limits = {name: partition.max_cpus_per_node for name, partition in self._partitions.items()}
        # With LLN, Slurm takes the least loaded nodes on whichever switch they are.
        has_lln = any(partition.least_loaded_first for partition in self._partitions.values())
        self._restrictions = NodeRestrictions(
            cpus_by_partition=tuple((name, limit) for name, limit in limits.items() if limit),
            no_consume=read_no_consume(Path(config.file)) if config.version < (24, 11) else frozenset(),
            networks=read_networks(self._commands) if config.obeys_topology and not has_lln else {},
        )
        self._restrictions_expire = time.monotonic() + _CACHE_SECONDS

    def _free_licences(self, active_jobs: ActiveJobs) -> dict[str, int]:
        held = active_jobs.licences()
        return self._show(lambda text: parse_free_licences(text, held), "licenses", "--oneliner")

    def _read_partitions(self) -> None:
        self._partitions = self._show(parse_partitions, "partition", "--oneliner")
        self._partitions_expire = time.monotonic() + _CACHE_SECONDS

    def _is_operator(self) -> bool:
        return admin_level(self._commands, os.geteuid()).startswith(("Operator", "Admin"))

    def _show(self, parse: Callable[[str], T], what: str, *options: str) -> T:
        text = self._commands.output("scontrol", "--all", *options, "show", what)
        try:
            return parse(text)
        except (KeyError, ValueError) as error:
            raise SchedulerError(f"cannot understand `scontrol show {what}`: {error!r}") from None
