"""With `idle_timeout = "auto"`: keeps as many free nodes as the forecast finds worth their price, and boots ahead."""

from collections.abc import Set

from msgspec import Struct
from msgspec.structs import replace

from nodeops.formats.durations import duration
from nodeops.model import Forecast, ForecastSummary
from nodeops.model.forecast import BootedAhead
from nodeops.model.lifecycle import State
from nodeops.packing.job_size import room_on
from nodeops.plan.forecast.rates import HOUR, next_hour, usual_factor
from nodeops.plan.forecast.update import Learned
from nodeops.plan.forecast.worth import Prices, Worth
from nodeops.plan.resize.result import Needed
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.resize.spares import possible_spares, stays_on_anyway
from nodeops.plan.state.boot_times import boot_time
from nodeops.rules.idle_time import idle_since, power_cycle_price
from nodeops.settings.values import AUTO

# While jobs come and go, the number of free nodes swings about the number that is kept. To stop one at each swing up
# would be to boot one at each swing down. So as many again stay, each until it has been idle for this many boot times.
_BOOT_TIMES_FOR_A_SWING = 5
_MAX_NEEDLESS_BOOTS = 4
# Jobs that keep arriving and never start must not keep nodes on.
_PATIENCE_SECONDS = HOUR


class ReadyNodes(Struct, frozen=True):
    needed: Needed
    forecasts: dict[str, Forecast]
    summaries: dict[str, ForecastSummary]


def keep_ready_nodes(
    scaler: Scaler, needed: Needed, spares: Needed, learned: Learned, reserved: Set[str], may_boot: bool
) -> ReadyNodes:
    """`spares` count as ready nodes. `reserved` nodes wait for a wide job, so a new job could not use them."""
    ready = ReadyNodes({}, dict(learned.forecasts), {})
    for name, pool in scaler.cluster.settings.pools.items():
        if not pool.has_forecast:
            continue
        rule = _PoolRule(scaler, name, learned.forecasts.get(name, Forecast()))
        count, reason = 0, f"the schedule sets idle_timeout, and {rule.boot_time_in_words}"
        if pool.idle_timeout == AUTO and scaler.caps.is_low(name):
            reason = "what is left of its budget is kept for jobs"
        elif pool.idle_timeout == AUTO:
            free = [each for each in possible_spares(scaler, [name], needed, spares) if each not in reserved]
            free = [each for each in free if not scaler.cluster.nodes[each].kept_for]
            count, reason = rule.apply(free, spares, may_boot and reserved.isdisjoint(pool.nodes))
            ready.needed.update(rule.kept)
        ready.forecasts[name] = rule.forecast
        ready.summaries[name] = ForecastSummary(
            jobs_per_hour=round(rule.worth.jobs_per_hour(), 3),
            ready_nodes=count,
            reason=reason,
            boot_time=round(rule.boot_time, 1),
            arrived=learned.arrived.get(name, 0),
            started=learned.started.get(name, 0),
            started_warm=learned.started_warm.get(name, 0),
        )
    return ready


class _PoolRule:
    def __init__(self, scaler: Scaler, name: str, forecast: Forecast) -> None:
        cluster = self._cluster = scaler.cluster
        self._scaler, self._name, self._nodes = scaler, name, scaler.pools[name]
        self._pool = cluster.settings.pools[name]
        self.forecast = forecast
        self.kept: Needed = {}
        self.boot_time = boot_time(cluster, name)
        self.boot_time_in_words = f"a boot takes {duration(self.boot_time)}"

        # Each hour of the week is looked at one boot early, so that its nodes are up as it begins.
        ahead, zone = cluster.now + self.boot_time, cluster.settings.zone
        self._seconds_to_next_hour = next_hour(ahead, zone) - ahead
        self._prices = Prices(
            self.boot_time, self._pool.wait_weight, power_cycle_price(cluster.settings, name)
        )
        factor = usual_factor(forecast, ahead, zone)
        self.worth = Worth(forecast, cluster.now, factor, self._prices, self._room_on_busy_nodes)

    def apply(self, free: list[str], spares: Needed, may_boot: bool) -> tuple[int, str]:
        """`free` has the best to keep first. Returns how many are to be ready, and why."""
        self._judge_boots_ahead(len(free))
        since = self.forecast.none_started_since
        if since and self.forecast.burst_at >= since + _PATIENCE_SECONDS:
            return (
                0,
                f"no job has started of those that came in the last {duration(self._cluster.now - since)}",
            )
        if may_boot:
            free = free + self._boot_ahead(len(free))
        count = self._keep(free, spares)
        return count, self._explain(count)

    def _keep(self, free: list[str], spares: Needed) -> int:
        cluster = self._cluster
        for_min_nodes = self._pool.min_nodes - (self._nodes.on - len(free))
        staying = sum(stays_on_anyway(self._scaler, name, spares) for name in free)
        at_least = min(max(staying, for_min_nodes), len(free))
        count = self.worth.nodes_to_keep(at_least, len(free))
        cluster.look_again_at(
            cluster.now + self.worth.seconds_until_fewer(at_least, count, self._seconds_to_next_hour)
        )
        if count == at_least:
            return count
        self.kept = dict.fromkeys(free[:count], f"kept ready: {self._explain(count)}")
        for name in free[count : 2 * count - at_least]:
            self._keep_through_a_swing(name)
        return count

    def _keep_through_a_swing(self, name: str) -> None:
        cluster, record = self._cluster, self._cluster.records[name]
        if record.state is not State.IDLE:
            return
        seconds = _BOOT_TIMES_FOR_A_SWING * self.boot_time
        since = idle_since(record, cluster.nodes[name], cluster.snapshot.scheduler.restarted_at, cluster.now)
        if cluster.now < since + seconds:
            self.kept[name] = f"kept for up to {duration(seconds)}, to replace a ready node that a job takes"
            cluster.look_again_at(since + seconds)

    def _boot_ahead(self, free: int) -> list[str]:
        """Returns the nodes that it adds. A server is never booted ahead, since that may be one power cycle more."""
        scaler, nodes = self._scaler, self._nodes
        if self._prices.power_cycle or self._boots_ahead_are_needless():
            return []
        room = len(nodes.draining) + scaler.bootable(self._name)
        wanted = self.worth.nodes_to_have(free, free + room)
        if wanted == free:
            return []
        on_before, reason = nodes.on, f"booted ahead: {self._explain(wanted)}"
        added: list[str] = []
        while free + len(added) < wanted and (name := scaler.add_any_node(self._name, reason)):
            added.append(name)
        if added:
            earlier = self.forecast.booted_ahead
            booted = BootedAhead(earlier.before if earlier else on_before, nodes.on)
            self.forecast = replace(self.forecast, booted_ahead=booted)
        return added

    def _boots_ahead_are_needless(self) -> bool:
        """That is known only of the present stream of jobs. It must not keep the next morning's nodes from booting."""
        stream_ends_at = self.forecast.burst_at + HOUR
        if self.forecast.needless_boots < _MAX_NEEDLESS_BOOTS or self._cluster.now >= stream_ends_at:
            return False
        self._cluster.look_again_at(stream_ends_at)
        return True

    def _judge_boots_ahead(self, free: int) -> None:
        """Stop booting ahead where it is of no use, until a job has to wait for a boot.

        A two-minute job comes every five minutes. Each takes the ready node, and since jobs are frequent another is
        booted. But the first node is always free again in time, so the second is stopped unused, over and over.
        """
        forecast, nodes = self.forecast, self._nodes
        booted, needless = forecast.booted_ahead, forecast.needless_boots
        if any(job and name in nodes.booting for name, job in self._scaler.added.items()):
            needless = 0
        if booted and nodes.on - free > booted.before:
            booted, needless = None, 0
        elif booted and nodes.on < booted.after:
            booted, needless = None, needless + 1
            if needless == _MAX_NEEDLESS_BOOTS:
                text = f"{needless} boots ahead in a row were not needed, so they stop for now"
                self._cluster.messages.event(text, self._name)
        self.forecast = replace(forecast, booted_ahead=booted, needless_boots=needless)

    def _room_on_busy_nodes(self) -> dict[float, float]:
        if self._pool.exclusive:
            return {}
        nodes = self._cluster.nodes
        with_room = [name for name in self._nodes.busy if nodes[name].used_cpus < nodes[name].hardware.cpus]
        self._cluster.settings.sort_nodes(with_room)  # a sample is taken of many
        return room_on([nodes[name] for name in with_room])

    def _explain(self, count: int) -> str:
        if not count:
            return f"no free node is worth its price: {_about(self.worth.jobs_per_hour())} expected"
        nodes = f"{count} nodes" if count > 1 else "1 node"
        return f"{_about(self.worth.jobs_per_hour(count))} fit in {nodes}, and {self.boot_time_in_words}"


def _about(jobs_per_hour: float) -> str:
    if jobs_per_hour >= 1.5:
        return f"about {jobs_per_hour:,.0f} jobs an hour"
    if jobs_per_hour * 24 >= 1.5:
        return f"about {jobs_per_hour * 24:.0f} jobs a day"
    return "hardly any jobs"
