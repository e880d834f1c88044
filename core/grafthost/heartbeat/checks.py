"""What the ledger says is amiss in a team. No model is asked."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from statistics import fmean

from sqlmodel import Session, col, func, select

from grafthost.budgets import accounts, caps
from grafthost.budgets.amounts import MEASURES, Amount, figure
from grafthost.budgets.treasury import Treasury
from grafthost.heartbeat.flags import Flag
from grafthost.ledger import agents
from grafthost.ledger.tables import Agent, Approval, ApprovalStatus, Run, RunStatus, now
from grafthost.ledger.tables.columns import id_at
from grafthost.settings import Settings
from grafthost.settings.heartbeat import HeartbeatSettings

USUAL_DAYS = 7
NOTABLE = {"dollars": 1, "tokens": 1_000_000}  # tokens too, as a model may have no known price


def check(
    session: Session, settings: Settings, treasury: Treasury, team: str, own_goals: list[str]
) -> list[Flag]:
    limits, today = settings.heartbeat_of(team), now().date()
    fleet = {each.id: each for each in agents.listed(session, team)}
    flags = [*_failures(session, team, fleet, limits), *_parked(session, fleet)]
    # A beat in the morning must not miss what was spent after yesterday's.
    days = (today - timedelta(1), today)
    budgets: dict[str, caps.Cap] = {}
    for day in days:
        listed = treasury.team_caps(team, day)
        flags += _leap(session, treasury, team, day, limits.spend_factor)
        for agent in fleet.values():
            listed += caps.of_agent(agent, settings.policy_for(team, agent.policy).budget, day)
        budgets |= {cap.account: cap for cap in listed}
    flags += _budgets(session, list(budgets.values()), limits.budget_share)
    return [*flags, *_stale(session, team, limits.stale_hours, own_goals)]


def ago(hours: float) -> datetime:
    return now() - timedelta(hours=hours)


def _failures(
    session: Session, team: str, fleet: dict[str, Agent], limits: HeartbeatSettings
) -> Iterator[Flag]:
    has_failed = col(Run.status) == RunStatus.FAILED
    tallies = select(
        Run.agent_id,
        func.count(),
        func.count().filter(has_failed),
        func.max(Run.id).filter(has_failed),
    ).where(
        Run.team == team,
        Run.id >= id_at("run", ago(limits.window_hours)),
        has_failed | (col(Run.status) == RunStatus.SUCCEEDED),
        col(Run.forked_from).is_(None),
    )
    for agent_id, ended, failed, latest in session.exec(tallies.group_by(Run.agent_id)).all():
        agent = fleet.get(agent_id)
        if agent and failed >= limits.failures and failed / ended >= limits.failure_rate:
            run = session.get_one(Run, latest)
            commit = run.release and run.release["pins"][0]["commit"]
            text = f"{agent.name} failed {failed} of {ended} runs in {limits.window_hours:g} h"
            yield Flag.of("failures", f"{text}, last {run.id}: {run.error}", (agent_id, commit))


def _parked(session: Session, fleet: dict[str, Agent]) -> Iterator[Flag]:
    tallies = select(Run.agent_id, func.count(), func.min(Run.id)).filter_by(
        status=RunStatus.PARKED
    )
    for agent_id, count, oldest in session.exec(tallies.group_by(Run.agent_id)).all():
        if agent := fleet.get(agent_id):
            run = session.get_one(Run, oldest)
            text = f"{agent.name} has {figure('events', count)} parked {_since(run.created_at)}"
            yield Flag.of("parked", f"{text}: {run.error}", oldest)


def _budgets(session: Session, listed: list[caps.Cap], share: float) -> Iterator[Flag]:
    for cap, allowed, spent, *_ in accounts.read(session, listed):
        comfortable = allowed.times(share).beyond(spent)
        if tight := [measure for measure in MEASURES if measure not in comfortable]:
            figures = f"{spent.in_words(tight)} of {allowed.in_words(tight)}"
            yield Flag.of("spend", f"{figures} went from {cap.title}", cap.account)


def _leap(
    session: Session, treasury: Treasury, team: str, day: date, factor: float
) -> Iterator[Flag]:
    days = (day - timedelta(back) for back in range(USUAL_DAYS + 1))
    daily = [cap for each in days for cap in treasury.team_caps(team, each) if cap.period == "day"]
    spent, *before = (each.spent for each in accounts.read(session, daily))
    if not (busy := [each for each in before if each.calls]):  # or each Monday might be a leap
        return
    usual = Amount._make(map(fmean, zip(*busy, strict=True)))
    if leapt := [
        measure
        for measure, least in NOTABLE.items()
        if getattr(spent, measure) >= max(least, factor * getattr(usual, measure))
    ]:
        figures = f"{spent.in_words(leapt)} on {day}, against a usual {usual.in_words(leapt)}"
        yield Flag.of("spend", f"the team spent {figures}", str(day))


def _stale(session: Session, team: str, hours: float, own_goals: list[str]) -> Iterator[Flag]:
    """Not of the heartbeat's own suggestions, or it would feed on itself."""
    query = select(Approval.id, Approval.agent, Approval.run_id, Approval.created_at).where(
        Approval.team == team,
        Approval.status == ApprovalStatus.PENDING,
        Approval.created_at <= ago(hours),
    )
    waiting: dict[str, dict[str, datetime]] = defaultdict(dict)
    for id, agent, run_id, created_at in session.exec(query.order_by(Approval.id)):
        if run_id not in own_goals:
            waiting[agent][id] = created_at
    for agent, asked in waiting.items():
        text = f"{agent} has {figure('requests', len(asked))} undecided"
        yield Flag.of("approvals", f"{text} {_since(min(asked.values()))}", *asked)


def _since(time: datetime) -> str:
    return f"since {time:%Y-%m-%d %H:%M} UTC"
