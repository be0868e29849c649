"""Finds a reset that a BMC takes. BMCs differ in which they offer, and not all say which."""

from collections.abc import Container, Sequence

import requests
from sushy import PowerState, ResetType
from sushy.exceptions import HTTPError, SushyError
from sushy.resources.system.system import System
from urllib3.exceptions import MaxRetryError

from nodeops.providers.power_status import Unreadable

# Each has the best first. The button toggles the power, and asks the OS to shut down as GracefulShutdown does.
_TO_START = (ResetType.ON, ResetType.FORCE_ON, ResetType.PUSH_POWER_BUTTON)
_TO_SHUT_DOWN = (ResetType.GRACEFUL_SHUTDOWN, ResetType.PUSH_POWER_BUTTON, ResetType.FORCE_OFF)

_BUSY_STATUSES = (409, 429, 502, 503, 504)
# How iDRAC and iLO say that they are not ready after the last operation.
_BUSY_MESSAGES = ("SYS518", "InvalidOperationForSystemState")
# The web server in front of the BMC passed the request on, and got no answer.
_UNANSWERED_STATUSES = (502, 504)
_NOT_SUPPORTED_STATUSES = (400, 405, 422, 501)


def switch_on(system: System) -> None:
    _reset(system, _TO_START, unless=(PowerState.ON, PowerState.POWERING_ON))


def shut_down(system: System) -> None:
    _reset(system, _TO_SHUT_DOWN, unless=(PowerState.OFF, PowerState.POWERING_OFF))


def force_off(system: System) -> None:
    _reset(system, (ResetType.FORCE_OFF,), unless=(PowerState.OFF,))


def is_busy(error: HTTPError) -> bool:
    return error.status_code in _BUSY_STATUSES or any(each in str(error.body) for each in _BUSY_MESSAGES)


def _reset(system: System, kinds: Sequence[ResetType], unless: Container[PowerState]) -> None:
    """Many BMCs refuse a request for the state that they are in."""
    if system.power_state in unless:
        return
    # For a BMC that gives no list, the library answers with every kind.
    allowed = system.get_allowed_reset_system_values()
    offered = [kind for kind in kinds if kind in allowed]
    if not offered:
        raise Unreadable(f"its BMC offers none of {', '.join(kind.value for kind in kinds)}")
    for kind in offered:
        try:
            _send(system, kind)
            return
        except HTTPError as error:
            if kind is offered[-1] or is_busy(error) or error.status_code not in _NOT_SUPPORTED_STATUSES:
                raise
        # It may have refused because the server has just gone off by itself. The button would switch it on again.
        system.refresh()
        if system.power_state in unless:
            return


def _send(system: System, kind: ResetType) -> None:
    """A press without an answer counts as made. The power state lags, so a retry would press again and undo it."""
    try:
        system.reset_system(kind)
    except SushyError as error:
        if kind is not ResetType.PUSH_POWER_BUTTON or not _is_unanswered(error):
            raise


def _is_unanswered(error: SushyError) -> bool:
    if isinstance(error, HTTPError):
        return error.status_code in _UNANSWERED_STATUSES
    cause = error.__context__
    if not isinstance(cause, requests.RequestException):
        return False
    # requests wraps this one if it could not connect, and so sent nothing.
    return not any(isinstance(each, MaxRetryError) for each in cause.args)
