"""Reads OAR: through its commands, and for OAR 3's placements and plan through its database."""

import time
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from nodeops.errors import SchedulerError
from nodeops.model import JobRun, KeepAlive, RecentJobs, SchedulerNode, SchedulerView
from nodeops.schedulers.oar import recent_jobs, sql_conditions
from nodeops.schedulers.oar.commands import Commands
from nodeops.schedulers.oar.conf import is_postgresql, read_conf
from nodeops.schedulers.oar.database import Database
from nodeops.schedulers.oar.hosts import Host, parse_hosts
from nodeops.schedulers.oar.jobs import (
    WAITING,
    OarJob,
    jobs_by_node,
    parse_gantt,
    parse_jobs,
    queue_of,
    waiting_job_names,
)
from nodeops.schedulers.oar.keep_alive import parse_rules
from nodeops.schedulers.oar.nodes import Workload, nodes_of
from nodeops.schedulers.oar.runs import CurrentJobs, job_runs, runs_of, with_job_times
from nodeops.schedulers.oar.started_jobs import StartedJob, parse_started_jobs
from nodeops.schedulers.oar.timing import Timing, timing_of
from nodeops.settings.schedulers import OarSettings

_KEEP_ALIVE_CACHE_SECONDS = 60
_JOBS_AT_ONCE = 500


class Reader:
    def __init__(self, settings: OarSettings) -> None:
        self.settings = settings
        self.commands = Commands(settings)
        self._current_jobs = CurrentJobs()
        # Keep-alive rule -> expiry, and its nodes.
        self._members: dict[str, tuple[float, tuple[str, ...]]] = {}

    def conf(self) -> dict[str, str]:
        return read_conf(self.settings.conf)

    def timing(self) -> Timing:
        return timing_of(self.conf())

    def database(self) -> Database:
        return Database(self.conf(), self.settings.timeout)

    def view(self, for_forecast: bool = False) -> SchedulerView:
        timing, keep_alive = self.timing(), self.keep_alive()
        hosts, work = self.all_hosts(), self._workload(timing)
        nodes = nodes_of(hosts, work, timing, time.time())
        off_nodes = (name for name, node in nodes.items() if not node.up)
        queue = queue_of(work.jobs, work.plans, off_nodes)
        started = self._current_jobs.read(
            lambda condition: self._started_jobs(condition, hosts),
            is_postgresql(self.conf().get("DB_TYPE", "Pg")),
        )
        nodes = with_job_times(nodes, started)
        return SchedulerView(
            self._with_used_cpus(nodes) if for_forecast else nodes,
            queue,
            keep_alive,
            recent_jobs=self._recent_jobs(hosts) if for_forecast else (),
            job_runs=job_runs(started, hosts),
            job_names=waiting_job_names(work.jobs),
        )

    def past_runs(self, start: float, end: float) -> list[JobRun]:
        hosts, condition = self.all_hosts(), sql_conditions.jobs_between(start, end)
        if self.settings.database:
            return runs_of(self._started_jobs(condition, hosts), hosts)
        # In pages, so that oarstat answers in time however long nodeops was stopped.
        jobs: list[StartedJob] = []
        last = 0
        while page := self._started_jobs(sql_conditions.page(condition, last, _JOBS_AT_ONCE), hosts):
            jobs += page
            last = max(int(job.id) for job in page)
        return runs_of(jobs, hosts)

    def nodes(self, names: Collection[str]) -> dict[str, SchedulerNode]:
        if not (hosts := self.hosts(names)):
            return {}
        timing = self.timing()
        return nodes_of(hosts, self._workload(timing), timing, time.time())

    def all_hosts(self) -> dict[str, Host]:
        if not (printed := self.commands.json("oarnodes")):
            raise SchedulerError("oarnodes lists no resources; does OAR have any, and may it read them?")
        return parse_hosts(printed)

    def hosts(self, names: Collection[str]) -> dict[str, Host]:
        return {
            name: host for some in sql_conditions.named(names) for name, host in self.matching(some).items()
        }

    def matching(self, condition: str) -> dict[str, Host]:
        """The hosts that match an SQL condition.

        Below LOG_LEVEL 3, a query that fails looks like one that matches nothing. So then the opposite is asked too. If
        that matches nothing either, the query has failed.
        """
        printed = self.commands.json("oarnodes", "--sql", condition)
        if not (printed or self.commands.json("oarnodes", "--sql", f"({condition}) IS NOT TRUE")):
            raise SchedulerError("OAR's database rejects the query of oarnodes --sql; its log says why")
        return parse_hosts(printed)

    def jobs(self) -> dict[str, OarJob]:
        # OAR 2 prints all that we need without -f, which costs several more queries for each job.
        return parse_jobs(self.commands.json("oarstat", *(["-f"] if self.settings.version == 3 else [])))

    def keep_alive(self) -> tuple[KeepAlive, ...]:
        text = self.settings.keep_alive
        if text is None:
            text = self.conf().get("ENERGY_SAVING_NODES_KEEPALIVE", "")
        try:
            rules = parse_rules(text)
        except ValueError as error:
            raise SchedulerError(f"ENERGY_SAVING_NODES_KEEPALIVE in oar.conf: {error}") from None
        return tuple(KeepAlive(rule, count, self._members_of(rule)) for rule, count in rules if count)

    def _members_of(self, rule: str) -> tuple[str, ...]:
        until, members = self._members.get(rule, (0, ()))
        if time.monotonic() >= until:
            try:
                members = tuple(sorted(self.matching(rule)))
            except SchedulerError as error:
                raise SchedulerError(f"cannot apply the keep-alive rule {rule}: {error}") from None
            self._members[rule] = time.monotonic() + _KEEP_ALIVE_CACHE_SECONDS, members
        return members

    def _with_used_cpus(self, nodes: dict[str, SchedulerNode]) -> dict[str, SchedulerNode]:
        """Only OAR 2's oarnodes shows which resources are in use."""
        if self.settings.version == 2:
            return nodes
        used = self.database().used_resources()
        return {
            name: replace(node, used_cpus=used.get(name, 0)) if node.busy else node
            for name, node in nodes.items()
        }

    def _recent_jobs(self, hosts: Mapping[str, Host]) -> tuple[RecentJobs, ...]:
        since = time.time() - recent_jobs.RECENT_SECONDS
        most = recent_jobs.MOST_FROM_DATABASE if self.settings.database else recent_jobs.MOST_FROM_OARSTAT
        return recent_jobs.recent_jobs_of(
            self._started_jobs(sql_conditions.recent_jobs(since, most), hosts), hosts
        )

    def _started_jobs(self, condition: str, hosts: Mapping[str, Host]) -> list[StartedJob]:
        if self.settings.database:
            return self.database().started_jobs(condition)
        return parse_started_jobs(self.commands.json("oarstat", "-f", "--sql", condition), hosts)

    def _workload(self, timing: Timing) -> Workload:
        jobs = self.jobs()
        if self.settings.version == 3:
            database = self.database()
            # The plan first, so that a job that starts between the two reads shows in one of them.
            plans = database.planned()
            return Workload(jobs, database.jobs_by_node(), plans)
        if all(job.state != WAITING for job in jobs.values()):
            return Workload(jobs, jobs_by_node(jobs), ())
        now = time.time()
        ends = (time.gmtime(moment) for moment in (now, now + timing.keep_ahead + 1))
        span = ",".join(time.strftime("%Y-%m-%d %H:%M:%S", end) for end in ends)
        return Workload(jobs, jobs_by_node(jobs), parse_gantt(self.commands.json("oarstat", "--gantt", span)))
