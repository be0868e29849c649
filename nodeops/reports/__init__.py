"""The read side: the values that the API and `--json` both print. Failures raise StoreError.

status, nodes, jobs, why   the cluster at a glance; nodes; waiting jobs; why one is as it is
blacklist, warnings        the blacklisted nodes; what needs a look but is no alert
node_search, node_order    nodes by what is typed; their order and pages
events, history, usage     the event log; samples for the charts; hours, cost and energy
machines                   a node's last failed machine; a machine's events
cost, budgets              who spent the money; each budget's sums
prices, schedules          the prices that reports quote; where a pool stands in its schedule
forecast                   the forecast against the jobs that came
outcomes, endings          the reply to a request; how a shutdown that is waited for has ended
plans, admin_commands      what `nodeops plan`, `adopt` and `handback` print
values                     the base class, and the parts that several reports share

The names and docstrings of the models appear in the OpenAPI document, so they are part of the API.
"""

from nodeops.reports.blacklist import BlacklistPage, blacklist_page
from nodeops.reports.budgets import BudgetReport, BudgetsReport, budgets_report
from nodeops.reports.events import (
    EventPage,
    EventReport,
    event_filter,
    event_page,
    events_after,
    names_never_seen,
    node_history,
)
from nodeops.reports.forecast import ForecastReport, forecast_report
from nodeops.reports.history import HistoryReport, history_report
from nodeops.reports.jobs import JobFilter, Waiting, WaitingJob, WaitingJobs, WaitingPage
from nodeops.reports.machines import FailureReport, failure_report
from nodeops.reports.node_search import as_spelled_in_settings, names_containing
from nodeops.reports.nodes import (
    NodePage,
    NodeReport,
    admin_actions,
    node_names,
    node_page,
    node_report,
    node_states,
    page_of_names,
)
from nodeops.reports.outcomes import Outcome, Outcomes, PauseReport, fates_of_jobs, outcome, pause_report
from nodeops.reports.plans import PlanReport, plan_report
from nodeops.reports.status import StatusReport, status_report
from nodeops.reports.usage import UsageReport, usage_report
from nodeops.reports.values import BadCursor, Report
from nodeops.reports.why import Why, why_report

__all__ = [
    "BadCursor",
    "BlacklistPage",
    "BudgetReport",
    "BudgetsReport",
    "EventPage",
    "EventReport",
    "FailureReport",
    "ForecastReport",
    "HistoryReport",
    "JobFilter",
    "NodePage",
    "NodeReport",
    "Outcome",
    "Outcomes",
    "PauseReport",
    "PlanReport",
    "Report",
    "StatusReport",
    "UsageReport",
    "Waiting",
    "WaitingJob",
    "WaitingJobs",
    "WaitingPage",
    "Why",
    "admin_actions",
    "as_spelled_in_settings",
    "blacklist_page",
    "budgets_report",
    "event_filter",
    "event_page",
    "events_after",
    "failure_report",
    "fates_of_jobs",
    "forecast_report",
    "history_report",
    "names_containing",
    "names_never_seen",
    "node_history",
    "node_names",
    "node_page",
    "node_report",
    "node_states",
    "outcome",
    "page_of_names",
    "pause_report",
    "plan_report",
    "status_report",
    "usage_report",
    "why_report",
]
