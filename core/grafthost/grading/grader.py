"""Runs cases, each in a fresh sandbox with an empty data folder and no memories."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from grafthost import prompts
from grafthost.common.text import shortened
from grafthost.door.credentials import Credentials
from grafthost.door.replay import Replay
from grafthost.door.run_visit import RunVisit
from grafthost.endings import Ending
from grafthost.errors import GraftError, Unavailable
from grafthost.evidence.examiner import Examiner
from grafthost.evidence.replays import never
from grafthost.execution import Executor
from grafthost.grading import findings, records
from grafthost.grading.cases import NO_WORKFLOWS, Case
from grafthost.grading.findings import Finding
from grafthost.grading.reports import Report, Result
from grafthost.grading.visits import EvalVisit, TapedVisit
from grafthost.ledger import journal
from grafthost.ledger.database import Ledger
from grafthost.ledger.tables import Agent, Run
from grafthost.repos.builds import Build
from grafthost.repos.failures import Broken
from grafthost.repos.sources import Release
from grafthost.runtime.pool import Loaded
from grafthost.runtime.provisions import provisions_to_serve

SHOWN_CHARACTERS = 1_000


class Grader:
    def __init__(
        self, ledger: Ledger, examiner: Examiner, executor: Executor, credentials: Credentials
    ) -> None:
        self._ledger = ledger
        self._examiner = examiner
        self._executor = executor
        self._credentials = credentials

    async def grade(
        self,
        agent: Agent,
        build: Build,
        cases: Sequence[Case],
        model: str | None = None,
        is_recorded: bool = False,
    ) -> Report:
        """With the agent's grants, policy and budget. `model` serves all its chat calls."""
        report = Report(commit=build.pins[0].commit, model=model, is_recorded=is_recorded)
        release = Release(pins=build.pins).model_dump(mode="json")
        obstacle = Finding("inconclusive", [NO_WORKFLOWS]) if build.workflow else None
        for case in cases:
            run = Run(
                agent_id=agent.id,
                agent=agent.name,
                team=agent.team,
                event=self._ledger.redact(dict(case.event), agent.team),
                model=model,
                epoch=0 if is_recorded else 1,  # as in a fork, 0 marks calls that were copied
                release=release,
            )
            try:
                result = obstacle or await self._try(agent, build, case, run, is_recorded)
            except (Broken, Unavailable) as error:  # it does not load, for any case
                result = obstacle = Finding("inconclusive", [str(error)])
            reasons = [shortened(each, SHOWN_CHARACTERS) for each in result.reasons]
            ran = {"run": run.id, "usage": run.usage} if run.usage else {}
            about = {"name": case.name, "mark": case.mark, "is_dropped": case.is_dropped}
            report.cases.append(Result(**about, outcome=result.outcome, reasons=reasons, **ran))
        return report

    async def _try(
        self, agent: Agent, build: Build, case: Case, run: Run, is_recorded: bool
    ) -> Finding:
        recording = None
        if is_recorded:
            run.forked_from = await self._ledger.read(records.recording_for, run, case)
            if run.forked_from is None:
                return Finding("inconclusive", ["it has no recording; run it live once"])
            recording = Replay(await self._ledger.read(journal.calls, run.forked_from))
        provisions = await provisions_to_serve(agent, self._credentials)
        async with self._examiner.loaded(build, provisions=provisions) as worker:
            await self._ledger.write(records.begin, run, case)
            loaded = Loaded(build, Release(pins=build.pins), worker)
            door = partial(EvalVisit, case=case, recording=recording)
            outcome, visit = await self._executor.execute(run, agent, loaded, never, door)
        ending = Ending.of(outcome, visit, is_live=False)
        calls = await self._ledger.read(journal.calls, run.id)
        finding = findings.find(case, ending, visit, calls)
        if finding.outcome == "passed" and (rubric := case.expect.get("judge")):
            observed = findings.observe(ending, calls)
            material = {
                "event": run.event,
                "tool_calls": list(map(asdict, observed.tool_calls)),
                "output": observed.output,
            }
            finding = await _judge(visit, recording, rubric, material)
        run.usage = await self._ledger.write(records.finish, run.id, case, ending, finding)
        return finding


async def _judge(of: RunVisit, recording: Replay | None, rubric: str, material: object) -> Finding:
    """The run's journal has the call. Its model is the policy's, whichever one is being tried."""
    shared = ("ledger", "models", "owner", "epoch", "team", "agent", "policy")
    visit = TapedVisit(**{name: getattr(of, name) for name in shared}, recording=recording)
    shown = json.dumps(material, ensure_ascii=False, indent=1)
    task = f"The rubric:\n{rubric}\n\nThe material, which is an agent's run:\n{shown}"
    try:
        said = await prompts.ask(visit, "judge", task, prompts.Judgement, of.policy.evals.judge)
    except GraftError as error:
        return Finding("inconclusive", [f"the judge did not rule: {error}"])
    finally:
        await visit.end()
    return Finding("passed" if said.passed else "failed", [f"the judge says: {said.reason}"])
