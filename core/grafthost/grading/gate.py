"""Where the policy requires it, keeps new commits from serving until they pass their evals."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from sqlmodel import Session

from grafthost.common.concurrency import Background
from grafthost.common.folders import digest
from grafthost.errors import GraftError, Unavailable
from grafthost.grading import cases, records
from grafthost.grading.cases import Case
from grafthost.grading.grader import Grader
from grafthost.grading.reports import Report
from grafthost.health import Withheld
from grafthost.ledger import audit
from grafthost.ledger.database import Ledger
from grafthost.ledger.leases import lease
from grafthost.ledger.tables import Agent
from grafthost.ledger.tables.evals import Verdict
from grafthost.repos.builds import Build, Builder
from grafthost.repos.registered import last_good
from grafthost.repos.sources import Pin
from grafthost.settings import Settings
from grafthost.signals.alerts import raise_alert

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 15, 3_600  # after a try that gave no verdict
NAMES_SHOWN = 10


@dataclass
class _Trial:
    """This host's tries at a verdict on an agent's newest commits."""

    commits: str
    awaited_until: float
    task: asyncio.Task[None] | None = None
    trouble: str | None = None  # why the last try gave none
    due_at: float = 0
    pause: float = FIRST_PAUSE_SECONDS


class Gate:
    def __init__(
        self, ledger: Ledger, builder: Builder, grader: Grader, settings: Settings, serving: bool
    ) -> None:
        self._ledger = ledger
        self._builder = builder
        self._grader = grader
        self._settings = settings
        self._serving = serving
        self._trials: dict[str, _Trial] = {}
        self._background = Background()

    def guards(self, agent: Agent) -> bool:
        policy = self._settings.policy_for(agent.team, agent.policy)
        return agent.registered and policy.evals.required

    async def admit(
        self, agent: Agent, build: Build, load: Callable[[], Awaitable[object]]
    ) -> None:
        """Raises `Withheld` unless the build may serve. Only one that loads is graded."""
        if not self.guards(agent):
            return
        commits, good = _key(build.pins), last_good(agent)
        if good and _key(good.pins) == commits:
            return
        verdict = await self._ledger.look_up(records.verdict, agent.id, commits)
        if verdict is None:
            await load()
            verdict = await self._await_verdict(agent, build)
        if verdict.failure:
            raise Withheld(build.pins, "failed", f"fails its evals: {verdict.failure}")

    async def examine(self, agent: Agent, build: Build) -> Report:
        """Grade the build, and keep the verdict in place of any earlier one."""
        try:
            own = await asyncio.to_thread(cases.of, build)
        except GraftError as error:
            report = Report(commit=build.pins[0].commit, problem=str(error))
        else:
            report = await self._grader.grade(agent, build, own + await self._dropped(agent, own))
        if report.outcome != "inconclusive":
            await self._ledger.write(_record, agent, build.pins, report)
        return report

    async def close(self) -> None:
        await self._background.finish()

    async def _await_verdict(self, agent: Agent, build: Build) -> Verdict:
        commits, trial = _key(build.pins), self._trials.get(agent.id)
        if trial is None or trial.commits != commits:
            patience = self._settings.policy_for(agent.team, agent.policy).evals.wait_seconds
            trial = self._trials[agent.id] = _Trial(commits, time.monotonic() + patience)
        if trial.task is None or trial.due_at <= time.monotonic():
            trial.due_at = math.inf
            trial.task = self._background.start(self._try(agent, build, trial))
        # A passing command would take the unfinished evals with it.
        seconds = max(trial.awaited_until - time.monotonic(), 0) if self._serving else None
        await asyncio.wait([trial.task], timeout=seconds)
        if verdict := await self._ledger.look_up(records.verdict, agent.id, commits):
            return verdict
        if trial.trouble:
            raise Withheld(build.pins, "inconclusive", f"has no verdict yet: {trial.trouble}")
        raise Withheld(build.pins, "running", "is still running its evals")

    async def _try(self, agent: Agent, build: Build, trial: _Trial) -> None:
        try:
            async with lease(self._ledger, f"evals {agent.id} {trial.commits}"):
                if not await self._ledger.read(records.verdict, agent.id, trial.commits):
                    trial.trouble = _account_of(await self.examine(agent, build))
        except Unavailable as error:
            trial.trouble = str(error)
        finally:
            trial.awaited_until, trial.due_at = 0, time.monotonic() + trial.pause
            trial.pause = min(2 * trial.pause, LONGEST_PAUSE_SECONDS)

    async def _dropped(self, agent: Agent, own: Sequence[Case]) -> list[Case]:
        """The last good commit's cases that were deleted or changed. They must pass too."""
        if (good := last_good(agent)) is None:
            return []
        try:
            earlier = await asyncio.to_thread(cases.of, await self._builder.as_pinned(good.pins))
        except Unavailable:
            raise
        except GraftError:  # it has none
            return []
        kept = {case.mark for case in own}
        return [replace(case, is_dropped=True) for case in earlier if case.mark not in kept]


def _key(pins: Sequence[Pin]) -> str:
    return digest([(pin.commit, pin.source.path, pin.source.entry) for pin in pins])


def _account_of(report: Report) -> str | None:
    """The first case that decided a report's outcome. None for a pass."""
    if report.problem or report.outcome == "passed":
        return report.problem
    first, *others = (case for case in report.cases if case.outcome == report.outcome)
    dropped = ", which this commit deleted or changed" * first.is_dropped
    more = f" (and {len(others)} more)" * bool(others)
    return f"{first.name!r}{dropped}{more}: {'; '.join(first.reasons)}"


def _record(session: Session, agent: Agent, pins: Sequence[Pin], report: Report) -> None:
    commits, failure = _key(pins), _account_of(report)
    if failure:
        pin = f"graft pin {agent.name} {report.commit[:10]}, then graft pin {agent.name} --off"
        failure += f"\nTo try again: graft eval {agent.name}. To accept it: {pin}"
    records.keep(session, Verdict(agent_id=agent.id, commits=commits, failure=failure))
    found = {"commit": report.commit, "outcome": report.outcome, "digest": report.digest}
    audit.record(session, "agent.graded", agent.name, team=agent.team, **found)
    if (dropped := [case.name for case in report.cases if case.is_dropped]) and not failure:
        names = ", ".join(map(repr, dropped[:NAMES_SHOWN])) + ", …" * (len(dropped) > NAMES_SHOWN)
        message = f"{pins[0]} passes, but later commits will not be held to: {names}"
        raise_alert(
            session, "evals", team=agent.team, agent=agent.name, message=message, key=commits
        )
