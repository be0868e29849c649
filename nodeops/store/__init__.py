"""Redis, the one source of truth. No code outside this package knows a key. Failures raise StoreError.

`Store` has an attribute for each kind of data, with a module for each:

The cluster
    records, index        what we decided about each node; which nodes are in each state
    views                 the latest reads of the scheduler and the providers
    passes                what the last pass concluded; the pauses
    events, event_copies  the event log; its copy for a backup
    event_search          finds events by node, pool, person and time
    failed_machines       each node's last failed boot or death, with its console output
    history               samples for the charts
    unbooked, ledger      what waits to be booked in the ledger's database; a copy of its sums
    forecast_history      the jobs that were expected and that came, by hour
    told_users            what the waiting jobs were last told
    error_counts          for the metrics

Between processes
    locks                 locks and semaphores
    triggers              requests for an early poll or pass
    launches, throttles   stored create requests; the backoff from a provider
    refused_passwords     the BMCs that are not sent a password again
    signs_of_life         when each process last ran
    handback, sessions    whether the cluster is handed back; the dashboard's logins

Against a loss of data, with a file in `state_dir`
    mirror                a copy of the holds, the pauses and the blacklist
    learning_file         a copy of the forecasts and boot times
    notifications         what the notifier has told, which is in Redis too
    last_write            notices that Redis has come back out of date

All of them reach Redis through `keyspace`, which uses `sentinel` to find the primary and `redis_errors` to word
its failures. `sentinel_check` serves `nodeops check`.
"""

from contextlib import AbstractContextManager

from nodeops.errors import StoreRefused
from nodeops.model import Snapshot
from nodeops.settings import Settings
from nodeops.state_dir.disk import state_dir_problem
from nodeops.store.append_only_file import rewrite_if_disk_was_full
from nodeops.store.error_counts import ErrorCounts, ErrorKind
from nodeops.store.event_copies import EventCopies
from nodeops.store.event_search import EventSearch
from nodeops.store.events import Events
from nodeops.store.failed_machines import FailedMachines
from nodeops.store.forecast_history import ForecastHistory
from nodeops.store.handback import Handback
from nodeops.store.history import History, Sample, Span
from nodeops.store.index import Index
from nodeops.store.keyspace import FORMAT, Keyspace
from nodeops.store.last_write import LastWrite
from nodeops.store.launches import Launches
from nodeops.store.learning_file import LearningFile
from nodeops.store.ledger import Ledger
from nodeops.store.locks import BOOKING, PASS, Semaphore, heartbeat, locked
from nodeops.store.mirror import Mirror, MirrorHistories, OperatorState
from nodeops.store.notifications import Notifications
from nodeops.store.passes import Passes
from nodeops.store.records import Records
from nodeops.store.refused_passwords import RefusedPasswords
from nodeops.store.sessions import Sessions
from nodeops.store.signs_of_life import SignsOfLife
from nodeops.store.throttles import Throttles
from nodeops.store.told_users import LastTold
from nodeops.store.triggers import TriggerPipe, Triggers
from nodeops.store.unbooked import Unbooked
from nodeops.store.views import Views

__all__ = ["BOOKING", "FORMAT", "PASS", "ErrorKind", "OperatorState", "Sample", "Span", "Store", "heartbeat"]


class Store:
    def __init__(self, settings: Settings) -> None:
        self._state_dir = settings.state_dir
        self._is_private = not settings.redis_url
        private_redis_dir = settings.state_dir if self._is_private else None
        self._keyspace = keyspace = Keyspace(settings.redis_address, settings.namespace, private_redis_dir)
        self.last_write = LastWrite(keyspace, settings.state_dir, settings.namespace)
        self.records = Records(keyspace, self.last_write)
        self.events = Events(keyspace)
        self.event_copies = EventCopies(keyspace)
        self.event_search = EventSearch(keyspace, self.events)
        self.failed_machines = FailedMachines(keyspace)
        self.errors = ErrorCounts(keyspace)
        self.views = Views(keyspace)
        self.passes = Passes(keyspace)
        self.index = Index(keyspace)
        self.history = History(keyspace)
        self.unbooked = Unbooked(keyspace)
        self.ledger = Ledger(keyspace)
        self.forecast_history = ForecastHistory(keyspace)
        self.triggers = Triggers(keyspace)
        self.trigger_pipe = TriggerPipe(settings.state_dir)
        self.signs_of_life = SignsOfLife(keyspace)
        self.told_users = LastTold(keyspace)
        self.launches = Launches(keyspace)
        self.throttles = Throttles(keyspace)
        self.refused_passwords = RefusedPasswords(keyspace)
        self.mirror = Mirror(settings.state_dir, settings.namespace)
        self.learning_file = LearningFile(settings.state_dir, settings.namespace)
        self.notifications = Notifications(keyspace, settings.state_dir, settings.namespace)
        self.handback = Handback(keyspace, settings)
        self.sessions = Sessions(keyspace)
        self.mirror_history = MirrorHistories(keyspace)

    def now(self) -> float:
        """Redis's clock, which every host shares. It includes `require_known_format`, in the same round trip."""
        return self._keyspace.now()

    def require_known_format(self) -> None:
        """Raises StoreError if Redis is away, or holds data in a newer format than this release knows.

        Every step, request and report begins with this or with `now`.
        """
        self._keyspace.require_known_format()

    def require_writable(self) -> None:
        """Raises StoreError if Redis answers reads but refuses writes."""
        self._keyspace.require_writable()

    def write_problem(self) -> str | None:
        """Why Redis refuses writes, or else why `state_dir` does. Raises StoreError if Redis is away."""
        try:
            self.require_writable()
        except StoreRefused as error:
            return str(error)
        return state_dir_problem(self._state_dir)

    def repair_private_redis(self) -> None:
        """See `append_only_file`. A Redis of the site's own is left to its administrator."""
        if self._is_private:
            rewrite_if_disk_was_full(self._keyspace)

    def lock(self, name: str, wait: float = 0) -> AbstractContextManager[str | None]:
        """Gives a fence, or None if the lock is not free within `wait`. See `locks.locked`."""
        return locked(self._keyspace, name, wait)

    def semaphore(self, name: str, size: int) -> Semaphore:
        return Semaphore(self._keyspace, name, size)

    def start_interval(self, name: str, seconds: float) -> bool:
        """For what the workers may do only once in so many seconds. False if the last interval has not ended."""
        # The one slot is never left, so it is free again only when it expires.
        return self.semaphore(name, 1).enter(seconds) is not None

    def snapshot(self, settings: Settings) -> Snapshot:
        polls = self.views.polls()  # before the views, so that none is older than its poll says
        return Snapshot(
            polls=polls,
            scheduler=self.views.scheduler(),
            machines=self.views.machines(settings.providers),
            records=self.records.all(),
            planner_state=self.passes.planner_state(),
            pauses=self.passes.pauses(),
            resets=self.passes.resets(),
            lost_at=self.passes.lost_at() or 0,
            refusing_password=self.refused_passwords.nodes(),
        )
