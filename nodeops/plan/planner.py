"""One pass: from what is, to what should be done.

Every stage takes the `Cluster`. It may change node records there, and write messages for the operator. Whatever else
a later stage needs is returned, and is handed on here, so this file shows all that flows between the stages.

A rule that waits for some time to pass must call `cluster.look_again_at`.
"""

from collections.abc import Set
from functools import partial

from msgspec.structs import replace

from nodeops.model import Plan, PlannerState, Snapshot, Wait
from nodeops.plan.budgets.admission import Admission
from nodeops.plan.budgets.balance import Balance
from nodeops.plan.budgets.caps import Caps
from nodeops.plan.budgets.drains import drain_if_overcommitted
from nodeops.plan.budgets.report import count_held_back, report_budgets, with_spent_budgets
from nodeops.plan.budgets.time_limits import reserve_against_long_jobs
from nodeops.plan.for_users.causes import wait_causes
from nodeops.plan.forecast.update import learn_from_new_jobs
from nodeops.plan.impossible_jobs import decide_cancellations, impossible_waits
from nodeops.plan.job_starts import JobStarts
from nodeops.plan.next_change import next_change_at
from nodeops.plan.node_weights import weights_to_set
from nodeops.plan.observe.job_restarts import restarts_to_excuse
from nodeops.plan.observe.kept_machines import follow_kept_machines
from nodeops.plan.observe.membership import match_records_to_settings
from nodeops.plan.observe.nodes import observe_nodes
from nodeops.plan.observe.steadiness import mark_steady_nodes
from nodeops.plan.replace.dead_machines import shut_down_dead_machines
from nodeops.plan.replace.launch_checks import follow_launch_checks
from nodeops.plan.replace.other_zones import shut_down_machines_in_other_zones
from nodeops.plan.replace.recycled_machines import shut_down_recycled_machines
from nodeops.plan.replace.roll_outs import follow_roll_outs
from nodeops.plan.replace.spot_notices import shut_down_warned_machines
from nodeops.plan.report.cluster_alerts import alert_on_cluster
from nodeops.plan.report.delays import report_delays
from nodeops.plan.report.maintenance import alert_on_maintenance
from nodeops.plan.report.schedule_changes import log_schedule_changes
from nodeops.plan.report.summary import summarise
from nodeops.plan.report.untagged import alert_on_untagged
from nodeops.plan.report.waste import alert_on_waste
from nodeops.plan.resize import known_demand, scale_down, scale_up, scheduler_requests
from nodeops.plan.resize.expensive_machines import may_have_expensive_machines, replace_expensive_machines
from nodeops.plan.resize.keep_alive import apply_keep_alive_rules
from nodeops.plan.resize.launch_checks import boot_for_launch_checks, reserve_for_launch_checks
from nodeops.plan.resize.launches import prepare_launches
from nodeops.plan.resize.make_room import make_room
from nodeops.plan.resize.not_responding import nodes_to_set_idle
from nodeops.plan.resize.ready_nodes import keep_ready_nodes
from nodeops.plan.resize.result import Resized
from nodeops.plan.resize.scaler import Scaler
from nodeops.plan.resize.spares import keep_spares
from nodeops.plan.resize.trial_boots import try_new_launches
from nodeops.plan.resize.why_no_boot import why_off_nodes_stay_off
from nodeops.plan.resize.wide_jobs import WideJobs
from nodeops.plan.resize.withhold import room_kept_for_scheduler, withhold_beyond_limits
from nodeops.plan.state import pool_health
from nodeops.plan.state.cluster import Cluster
from nodeops.plan.state.limits import count_usage
from nodeops.plan.state.machine_types import look_again_if_a_price_is_forgotten
from nodeops.plan.state.replaceable import OutdatedByPool
from nodeops.plan.state.steady_nodes import SteadyNodes
from nodeops.plan.stray_machines import follow_stray_machines
from nodeops.plan.work_orders import give_orders
from nodeops.settings import Settings, in_force_at


def plan(snapshot: Snapshot, settings: Settings, now: float, steady: SteadyNodes | None = None) -> Plan:
    """Decide what to do. The same arguments always give the same plan.

    `steady` is a cache, which only saves time, and which this brings up to date; see `state.steady_nodes`.
    """
    settings, next_schedule_change = in_force_at(settings, now)
    cluster = Cluster(snapshot, settings, now, steady)
    cluster.look_again_at(next_schedule_change)

    # 1. Observe: what has happened since the last pass?
    to_forget = match_records_to_settings(cluster)
    if cluster.why_scheduler_is_stale:
        return _plan_to_do_nothing(cluster, cluster.why_scheduler_is_stale)
    mark_steady_nodes(cluster)
    pool_health.reset_resumed_pools(cluster)
    pool_health.forget_failures_of_old_launches(cluster)
    failed_boots = observe_nodes(cluster)
    mark_steady_nodes(cluster)  # now also those that have only joined, or got or lost a job
    follow_kept_machines(cluster)

    # 2. Replace: before resizing, so that no job counts on a machine that is about to go.
    shut_down_warned_machines(cluster)
    shut_down_dead_machines(cluster)
    follow_launch_checks(cluster)
    shut_down_recycled_machines(cluster)
    shut_down_machines_in_other_zones(cluster)
    awaiting_trial = follow_roll_outs(cluster)
    balances = [Balance(cluster, name) for name in settings.budgets]
    caps = Caps(cluster, balances)
    drain_if_overcommitted(cluster, caps)

    # 3. Resize: boot the nodes that are needed, and shut down those that are not.
    job_starts = JobStarts(cluster)
    resized = _resize(cluster, job_starts, failed_boots, caps, awaiting_trial)

    # 4. Order: what must a worker do next for each node? No record changes after this.
    polls_to_hurry = give_orders(cluster, resized)

    # 5. Report, and decide what does not concern a record.
    alert_on_waste(cluster, resized)
    alert_on_maintenance(cluster)
    placement = resized.placement
    impossible = impossible_waits(placement)
    waiting = placement.with_planner_reasons(
        (*placement.waiting, *impossible, *snapshot.scheduler.queue.blocked)
    )
    waiting = with_spent_budgets(cluster, caps, report_delays(cluster, waiting))
    strays = follow_stray_machines(cluster)
    weights = weights_to_set(cluster)
    cancellations = decide_cancellations(cluster, impossible)
    usage = count_usage(cluster)
    alert_on_cluster(cluster)
    alert_on_untagged(cluster)
    never_run = (*(job for wait in impossible for job in wait.jobs), *snapshot.scheduler.queue.impossible)
    held_back = count_held_back(cluster, caps, resized.over_budget, never_run)
    budgets = report_budgets(cluster, balances, held_back, jobs_wait=bool(waiting))
    look_again_if_a_price_is_forgotten(cluster, {name: each.types for name, each in usage.items()})

    moves = cluster.moves()
    summary = summarise(cluster, usage, waiting, placement.used, next_change_at(cluster, moves))
    for_next_pass = PlannerState(
        pools=cluster.health,
        strays=strays.first_seen,
        stray_tries=strays.tries,
        weights=weights.set_by_us,
        prices=cluster.prices.of_pools,
        type_prices=summary.type_prices,
        resets=snapshot.resets,
        schedules=log_schedule_changes(cluster),
        impossible_since=cancellations.impossible_since,
        excused_restarts=restarts_to_excuse(cluster),
        wide_jobs=resized.wide_job_turns,
        reserved=resized.reserved,
        boot_times=cluster.boot_times,
        forecasts=resized.forecasts,
        counted_jobs=resized.counted_jobs,
        roll_outs=cluster.roll_outs,
        low_budgets=tuple(cap.name for cap in caps.all if cap.is_low),
    )
    return Plan(
        moves=moves,
        summary=replace(
            summary,
            forecasts=resized.forecast_summaries,
            budgets=budgets,
            why_no_boots=resized.why_no_boots,
            impossible_jobs=len(never_run),
        ),
        planner_state=job_starts.added_to(for_next_pass),
        waiting=waiting,
        array_tasks=snapshot.scheduler.queue.array_tasks,
        impossible=never_run,
        notes=cluster.messages.notes,
        events=tuple(cluster.messages.events),
        forget=to_forget,
        weights=weights.to_set,
        cancel=cancellations.due,
        strays=strays.to_destroy,
        polls_to_hurry=polls_to_hurry,
        wait_causes=resized.wait_causes,
    )


def _resize(
    cluster: Cluster,
    job_starts: JobStarts,
    failed_boots: Set[str],
    caps: Caps,
    awaiting_trial: OutdatedByPool,
) -> Resized:
    """Each rule uses up room under the limits, so the order of the rules is the order of priority.

    `needed` says, for each node that must stay on, why. Where two rules need a node, `|` lets the right one's
    reason win.
    """
    usage = count_usage(cluster)
    pool_health.forget_outgrown_quotas(cluster, {pool: each.accepted for pool, each in usage.items()})
    scaler = Scaler(cluster, usage, failed_boots, caps)
    learned = learn_from_new_jobs(cluster, scaler.room_for_new_jobs)

    # What people, the scheduler and min_nodes ask for.
    boot_for_launch_checks(scaler)
    needed = scale_up.boot_for_operators(scaler)
    requests = scheduler_requests.boot_requested_nodes(scaler, job_starts.hold_back_request)
    needed |= requests.needed
    scale_up.boot_for_min_nodes(scaler)

    # The pending jobs.
    needed |= job_starts.keep_search_nodes(scaler)
    queue, overrides = job_starts.prepare_queue()
    overrides = replace(overrides, list_allocations=may_have_expensive_machines(cluster))
    wide_jobs = WideJobs(cluster)
    admission = Admission(cluster, caps, overrides, wide_jobs.rules(scaler))
    admitted = admission.place(queue, scaler.offers(queue) if queue.groups else [], scaler.headroom)
    placement = admitted.placement
    scaler.over_budget = requests.over_budget | admitted.refused
    needed |= scale_up.boot_for_jobs(scaler, placement)
    for_wide_jobs = wide_jobs.keep_nodes(scaler, placement)
    needed = for_wide_jobs.needed | needed
    room = make_room(scaler, needed, placement, partial(admission.try_placing, queue))
    needed = room.needed | needed
    needed |= job_starts.follow_placement(scaler, needed, placement)
    replace_expensive_machines(scaler, placement)
    why_over_budget = {job: refusal.reason for job, refusal in scaler.over_budget.items()}
    placement.planner_reasons |= why_over_budget
    scale_down.shut_down_for_budgets(scaler, needed)

    # What is to come gets what is left, and none of the room that is being made for a job.
    may_boot = not room.is_for_a_job
    with room_kept_for_scheduler(scaler, needed):
        needed = known_demand.boot_for_reservations(scaler, may_boot) | needed
        needed |= known_demand.boot_for_later_jobs(scaler, needed, for_wide_jobs.turn_at, may_boot)
        spares = keep_spares(scaler, needed, may_boot)
        spares = apply_keep_alive_rules(scaler, needed, spares, may_boot)
        ready = keep_ready_nodes(scaler, needed, spares, learned, for_wide_jobs.turn_at.keys(), may_boot)
        trials = try_new_launches(scaler, awaiting_trial, placement.used, may_boot)
    needed = trials | needed | ready.needed | spares
    scaler.set_boot_deadlines()

    # All else goes.
    scale_down.drop_unneeded_boots(scaler, needed)
    prepare_launches(cluster, for_wide_jobs.assignments() | placement.used)
    scale_down.shut_down_idle_nodes(scaler, needed)
    withheld = withhold_beyond_limits(scaler, needed)
    job_starts.count_unused_boots(scaler, placement)
    against_long_jobs = reserve_against_long_jobs(cluster, caps, admitted.open_to, withheld.keys())

    return Resized(
        placement=placement,
        why_no_boots=why_off_nodes_stay_off(scaler, placement),
        for_wide_jobs=for_wide_jobs.job_of,
        wide_job_turns=wide_jobs.turns,
        reserved=(
            *wide_jobs.reservations(placement),
            *against_long_jobs,
            *reserve_for_launch_checks(cluster),
        ),
        wait_causes=wait_causes(placement, why_over_budget, requests, withheld),
        over_budget=scaler.over_budget,
        to_requeue=requests.to_requeue,
        held_back=requests.held_back,
        withheld=withheld,
        to_set_idle=nodes_to_set_idle(cluster, placement),
        forecasts=ready.forecasts,
        forecast_summaries=ready.summaries,
        counted_jobs=learned.counted,
    )


def _plan_to_do_nothing(cluster: Cluster, why: str) -> Plan:
    """For when the scheduler cannot be read."""
    queue, earlier = cluster.snapshot.scheduler.queue, cluster.snapshot.planner_state
    jobs = tuple(job.id for group in queue.groups for job in group.jobs)
    waiting = (Wait(jobs, why), *queue.blocked) if jobs else queue.blocked
    # Time in which the scheduler could not be seen does not count against a job.
    timers = {
        job: timer if timer.stuck else replace(timer, since=cluster.now)
        for job, timer in earlier.job_timers.items()
    }
    searches = {key: replace(search, since=cluster.now) for key, search in earlier.node_searches.items()}
    usage = count_usage(cluster)
    alert_on_cluster(cluster)
    balances = [Balance(cluster, name) for name in cluster.settings.budgets]
    budgets = report_budgets(cluster, balances, held_back_by={}, jobs_wait=bool(waiting))
    for_budgets = tuple(each for each in earlier.reserved if each.for_budget)
    return Plan(
        moves=cluster.moves(),
        summary=replace(summarise(cluster, usage, waiting), budgets=budgets),
        planner_state=replace(earlier, job_timers=timers, node_searches=searches, reserved=for_budgets),
        waiting=waiting,
        array_tasks=queue.array_tasks,
    )
