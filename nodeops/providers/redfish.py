"""Switches servers through their BMCs, over Redfish."""

import logging
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http import HTTPStatus
from typing import Any

import requests
from sushy import PowerState
from sushy.connector import Connector
from sushy.exceptions import HTTPError, SushyError
from sushy.resources.system.system import System, SystemCollection

from nodeops.formats.durations import duration
from nodeops.host.expiry import Expiry
from nodeops.host.files import PastLimit, read_file
from nodeops.input_limits import MAX_CA_FILE_BYTES, MAX_REDFISH_REPLY_BYTES
from nodeops.model import Failure, Launch, Machine, Status
from nodeops.providers.logins import Logins
from nodeops.providers.power import HIDDEN, command_slots, read_secret, switch_each
from nodeops.providers.power_status import NotReady, PasswordRefused, PowerStatusReader, Unreadable
from nodeops.providers.protocol import CallNotSent, CallResult, Provider, ProviderSetup
from nodeops.providers.redfish_resets import force_off, is_busy, shut_down, switch_on
from nodeops.providers.reply_limits import limit_replies
from nodeops.settings.providers.redfish import RedfishSettings

_SYSTEMS = "/redfish/v1/Systems"
_QUOTED_CHARACTERS = 500

# It logs each failure that it raises, which would be a line for every dead BMC in every poll.
logging.getLogger("sushy").setLevel(logging.CRITICAL)


def make_provider(setup: ProviderSetup[RedfishSettings]) -> Provider:
    return RedfishProvider(setup)


class _TimedConnector(Connector):  # type: ignore[misc]
    """All its requests share one time limit, so that a late stop cannot hit the server after its next boot."""

    def __init__(self, url: str, verify: bool | str, seconds: float, to_connect: float) -> None:
        # One try: the library reads 0 as three, with sleeps between them.
        super().__init__(url, verify=verify, server_side_retries=1)
        limit_replies(self._session, MAX_REDFISH_REPLY_BYTES, seconds)
        self._seconds, self._expiry = seconds, Expiry(seconds)
        # A dead BMC is tried again and again, and each try keeps a worker from other servers.
        self._to_connect = to_connect

    def _op(self, *arguments: Any, **options: Any) -> Any:
        if (left := self._expiry.left) <= 0:
            raise NotReady(f"timed out after {duration(self._seconds)}")
        return super()._op(*arguments, **{**options, "timeout": (min(self._to_connect, left), left)})


class RedfishProvider:
    """It uses basic authentication. A BMC has few sessions, and a killed worker would leak them."""

    def __init__(self, setup: ProviderSetup[RedfishSettings]) -> None:
        self._setup, self._settings, self._semaphore = setup, setup.own, command_slots(setup)
        self._status_reader = PowerStatusReader(setup.nodes, setup.own.status_parallel)
        self._paths: dict[str, str] = {}

    def machines(self) -> list[Machine]:
        self._check_ca_file()
        password = read_secret(self._settings.password)
        logins = self._logins(password)

        def is_on(node: str) -> bool:
            with (
                logins.attempt(self._bmc(node)),
                self._system(node, password, self._settings.status_timeout) as system,
            ):
                state = system.power_state
            if state is None:
                raise Unreadable("its BMC reports no PowerState")
            return state is not PowerState.OFF

        with logins.polling():
            return self._status_reader.machines(is_on)

    def start(self, launch: Launch, nodes: Sequence[str], expiry: Expiry) -> CallResult:
        return self._switch(nodes, lambda _, system: switch_on(system), expiry)

    def stop(self, machines: Sequence[Machine], progress: str, expiry: Expiry) -> CallResult:
        overdue = {machine.node for machine in machines if machine.status is Status.DYING}

        def switch_off(node: str, system: System) -> None:
            if node in overdue or not self._settings.force_after:
                force_off(system)
            else:
                shut_down(system)

        return self._switch([machine.node for machine in machines], switch_off, expiry)

    def sweep(self) -> None:
        """A server leaves nothing behind."""

    def check(self, pool: str, launch: Mapping[str, Any]) -> list[str]:
        self._check_ca_file()
        try:
            ssl.create_default_context(cafile=self._settings.ca_file)
        except OSError as error:
            return [f"ca_file: cannot use {self._settings.ca_file}: {error.strerror}"]
        return []

    def _check_ca_file(self) -> None:
        """OpenSSL would wait for ever on a pipe, and never finish /dev/zero."""
        try:
            if self._settings.ca_file:
                read_file(self._settings.ca_file, MAX_CA_FILE_BYTES)
        except PastLimit as error:
            raise CallNotSent(f"ca_file: cannot use {error.filename}: {error.strerror}") from None
        except OSError:
            pass  # requests reports a missing file, and takes a folder of certificates too

    def _switch(self, nodes: Sequence[str], act: Callable[[str, System], None], expiry: Expiry) -> CallResult:
        self._check_ca_file()
        timeout, password = self._settings.timeout, read_secret(self._settings.password)
        logins = self._logins(password)

        def switch(node: str) -> Failure | None:
            limit = Expiry(timeout)  # a wait for the BMC's first answer counts toward it
            try:
                with logins.attempt(self._bmc(node)), self._system(node, password, limit.left) as system:
                    act(node, system)
            except Unreadable as error:
                return error.failure
            return None

        return switch_each(nodes, switch, self._semaphore, timeout, expiry, self._settings.wave_pause)

    def _logins(self, password: str) -> Logins:
        return Logins(
            self._setup.refused_passwords, self._setup.name, f"{self._settings.username}\0{password}"
        )

    def _bmc(self, node: str) -> str:
        """Several nodes may have one BMC."""
        return self._settings.fill(f"{self._settings.username} at {self._settings.url}", node)

    @contextmanager
    def _system(self, node: str, password: str, seconds: float) -> Iterator[System]:
        """Raises Unreadable for whatever goes wrong with the BMC, in the block too."""
        settings = self._settings
        verify = str(settings.ca_file) if settings.ca_file else settings.verify_tls
        try:
            url = settings.fill(settings.url, node)
            with closing(_TimedConnector(url, verify, seconds, settings.status_timeout)) as connector:
                # As bytes, or they would be sent in Latin-1.
                connector.set_http_basic_auth(
                    settings.fill(settings.username, node).encode(), password.encode()
                )
                yield System(connector, self._path(node, connector))
        # The library raises the last four for a reply that is not Redfish.
        except (SushyError, OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
            self._paths.pop(node, None)
            text = " ".join(str(error).replace(password, HIDDEN).split())
            raise _kind_of(error)(f"Redfish: {text[:_QUOTED_CHARACTERS]}") from None

    def _path(self, node: str, connector: Connector) -> str:
        if self._settings.system:
            return f"{_SYSTEMS}/{self._settings.fill(self._settings.system, node)}"
        if node not in self._paths:
            found = SystemCollection(connector, _SYSTEMS).members_identities
            if len(found) != 1:
                raise Unreadable(f"its BMC has {len(found)} systems; name one with `system`")
            self._paths[node] = found[0]
        return self._paths[node]


def _kind_of(error: Exception) -> type[Unreadable]:
    if isinstance(error, HTTPError):
        if error.status_code == HTTPStatus.UNAUTHORIZED:
            return PasswordRefused
        return NotReady if is_busy(error) else Unreadable
    # sushy raises the same error for all of requests's. To requests, a bad certificate is a ConnectionError too.
    cause = error.__context__
    is_silent = isinstance(cause, requests.Timeout | requests.ConnectionError)
    return NotReady if is_silent and not isinstance(cause, requests.exceptions.SSLError) else Unreadable
