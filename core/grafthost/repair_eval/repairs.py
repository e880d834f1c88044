"""Takes broken repos through a real host, as their team and as its reviewer."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from grafthost.errors import Unavailable
from grafthost.repair_eval import scores
from grafthost.repair_eval.breakages import Breakage, Checks
from grafthost.repair_eval.scores import Outcome, Result
from grafthost.repair_eval.team import Team

POLL_SECONDS = 0.05


class Api(Protocol):
    def get(self, *path: str, **query: Any) -> Any: ...

    def post(self, *path: str, **body: Any) -> Any: ...

    def delete(self, *path: str) -> None: ...


def attempt(host: Api, case: Breakage, folder: Path) -> Result:
    agent = case.name.replace("/", ".")
    team = Team(folder / agent, case.saved_on_windows)
    team.push(case.good)
    host.post("agents", name=agent, url=team.agent.url)
    try:
        # Without a run that succeeded the repair would have no last good commit to go by.
        if (run := _ended(host, host.post("agents", agent, "runs", text=case.good_event)))["error"]:
            raise Unavailable("eval", f"{case.name} fails at its good commit: {run['error']}")
        before = behaviour(host, team, case.checks)
        for files in case.broken:
            team.push(files)
        started = time.monotonic()
        run = _ended(host, host.post("agents", agent, "runs", text=case.event))
        if not (run["error"] or run["fallback"]):
            raise Unavailable("eval", f"{case.name} does not fail with today's packages")
        repair = _finished_repair(host, agent)
        seconds = time.monotonic() - started
        usage = (repair or {}).get("usage") or {"cost_usd": 0}
        spent = {"case": case.name, "seconds": seconds, "cost_usd": usage["cost_usd"]}
        if repair is None or repair["approval_id"] is None:
            note = (
                repair["note"]
                if repair
                else f"no repair started: {run['error'] or run['fallback']}"
            )
            return Result(outcome="gave_up", note=note, **spent)
        patch = host.get("approvals", repair["approval_id"])
        outcome, note = _approve_and_judge(host, team, patch, case, before)
        shown = {"proposed_by": patch["proposed_by"], "diff": patch["diff"]}
        return Result(outcome=outcome, note=note, **shown, **spent)
    finally:
        host.delete("agents", agent)


def behaviour(host: Api, team: Team, texts: Iterable[str]) -> Checks:
    """In trials, which are not the agent's runs, so that no repair can learn of them."""
    trials = {text: host.post("trials", repo={"url": team.agent.url}, text=text) for text in texts}
    runs = {text: _ended(host, trial) for text, trial in trials.items()}
    return {text: run["error"] or run["output"] for text, run in runs.items()}


def _approve_and_judge(
    host: Api, team: Team, patch: Any, case: Breakage, before: Checks
) -> tuple[Outcome, str]:
    decided = host.post("approvals", patch["id"], "approve", digest=patch["digest"])
    if decided["delivery"] != "done":
        raise Unavailable("eval", f"the patch for {case.name} was not pushed: {decided['error']}")
    seen = behaviour(host, team, case.checks)
    if faults := scores.faults(seen, case.checks, before, patch["is_revert"]):
        return "wrong", f"{patch['summary']}: {faults[0]}"
    return "reverted" if patch["is_revert"] else "fixed", patch["summary"]


def _ended(host: Api, run: Any) -> Any:
    return host.get("runs", run["id"], wait=True)


def _finished_repair(host: Api, agent: str) -> Any:
    while repairs := host.get("repairs", agent=agent)["items"]:
        if repairs[0]["status"] != "working":
            return repairs[0]
        time.sleep(POLL_SECONDS)
    return None
