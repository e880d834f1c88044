"""From a failure to a staged patch: the first candidate that the judge passes."""

import asyncio
import logging
from contextlib import aclosing

from grafthost.errors import GraftError
from grafthost.forges import Forges
from grafthost.ledger import runs
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, Repair, RepairStatus
from grafthost.repair import records
from grafthost.repair.job import Candidate, GaveUp, Job
from grafthost.repair.judge import Court, Judge
from grafthost.repair.patches import MAX_DIFF_CHARACTERS, Patch, Proof, essence
from grafthost.repair.proposers import Proposers
from grafthost.repos.failures import Broken, Failure
from grafthost.repos.registered import last_good
from grafthost.runtime.provisions import provisions_for

AT_ONCE = 2
LOOK_SECONDS = 0.25
LOG_TAIL = 3_000
RECENT_RUNS = 3
log = logging.getLogger(__name__)


class Workshop:
    def __init__(self, ledger: Ledger, proposers: Proposers, court: Court, forges: Forges) -> None:
        self._ledger = ledger
        self._proposers = proposers
        self._court = court
        self._forges = forges
        self._git = court.builder.git
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def repair(self, id: str) -> None:
        """Work that the branch has overtaken is stopped, as a model's costs money."""
        work = asyncio.create_task(self._repair(id))
        try:
            while not (await asyncio.wait([work], timeout=LOOK_SECONDS))[0]:
                if (await self._ledger.look_up(get, Repair, id)).status == RepairStatus.SUPERSEDED:
                    return
            work.result()
        finally:
            work.cancel()
            await asyncio.wait([work])

    async def _repair(self, id: str) -> None:
        async with self._slots:
            repair = await self._ledger.read(get, Repair, id)
            if repair.status != RepairStatus.WORKING:
                return
            try:
                summary, patch = await self._find_patch(await self._prepare(repair))
                packs = await self._git.packs(patch.pin)
            except Exception as error:  # a rule may be a plugin, and a repair must come to an end
                unexpected = not isinstance(error, GraftError)
                headline = str(error).partition("\n")[0]
                log.warning("%s: no repair: %s", repair.agent, headline, exc_info=unexpected)
                await self._ledger.write(
                    records.give_up, id, repr(error) if unexpected else str(error)
                )
                return
        repair = await self._ledger.write(records.stage, id, summary, patch, packs)
        if repair.approval_id:
            log.warning("%s: a patch is waiting: graft review %s", repair.agent, repair.approval_id)

    async def _prepare(self, repair: Repair) -> Job:
        failure = Failure.model_validate(repair.failure)
        await self._forges.destination(failure.origin, is_revert=False)  # or no work is worthwhile
        if failure.kind == "run":
            log.warning("%s: %s", repair.agent, Broken(failure))
            # Not its message, which may quote the event.
            await self._forges.report(failure.origin, loads=False, description="It fails in a run.")
        agent = await self._ledger.read(get, Agent, repair.agent_id)
        event, successes = await self._ledger.read(
            runs.for_replay, agent, failure.run_id, RECENT_RUNS
        )
        return Job(
            repair=repair,
            failure=failure,
            mirror=await self._git.mirror_with(failure.origin),
            last_good=last_good(agent),
            sandbox=await self._proposers.launcher.for_repairs(),
            provisions=provisions_for(agent),
            event=event,
            successes=successes,
            earlier=await self._ledger.read(records.earlier, agent.id, failure.origin.source.url),
        )

    async def _find_patch(self, job: Job) -> tuple[str, Patch]:
        judge = Judge(self._court, job)
        await judge.reproduce()
        verdicts = {essence(""): "it changes nothing"}
        verdicts |= {
            essence(each.patch.diff): f"a reviewer refused it as {each.approval.id}"
            for each in job.earlier
            if each.is_refused
        }
        tried: list[Candidate] = []
        passed = None
        async with aclosing(self._proposers.candidates(judge)) as candidates:
            async for candidate in candidates:
                tried.append(candidate)
                diff = await asyncio.to_thread(
                    job.mirror.diff, job.failure.origin.commit, candidate.commit
                )
                if len(diff) > MAX_DIFF_CHARACTERS:
                    candidate.feedback = f"it is too long to review: {len(diff):,} characters"
                candidate.feedback = verdicts.get(essence(diff), candidate.feedback)
                if candidate.feedback:
                    continue
                proof = await judge.examine(candidate.commit, candidate.is_revert)
                if not proof.objections:
                    passed = candidate.summary, await self._describe(job, candidate, diff, proof)
                    # Such a revert may have left half of a change, so a larger one is preferred.
                    if candidate.is_revert and any(r.verdict == "changed" for r in proof.replays):
                        continue
                    break
                said = [*proof.objections[:20], proof.tests.log[-LOG_TAIL:] if proof.tests else ""]
                candidate.feedback = verdicts[essence(diff)] = "\n".join(said).strip()
        if passed is None:
            raise GaveUp(_account(tried, has_model=bool(self._proposers.models.names)))
        return passed

    async def _describe(self, job: Job, candidate: Candidate, diff: str, proof: Proof) -> Patch:
        origin = job.failure.origin
        destination = await self._forges.destination(origin, is_revert=candidate.is_revert)
        return Patch(
            url=origin.source.url,
            ref=origin.branch or origin.source.ref or destination.branch,
            path=origin.source.path,
            named_by=origin.source.named_by,
            team=origin.source.team,
            destination=destination,
            base=origin.commit,
            commit=candidate.commit,
            diff=diff,
            is_revert=candidate.is_revert,
            diagnosis=str(Broken(job.failure)),
            traceback=job.failure.traceback,
            proposed_by=candidate.proposed_by,
            explanation=candidate.explanation,
            sandbox=job.sandbox.name,
            evidence=proof,
        )


def _account(tried: list[Candidate], *, has_model: bool) -> str:
    no_model = "" if has_model else ", and the host has no model to ask"
    if not tried:
        return f"no rule fits this failure{no_model}"
    reasons = dict.fromkeys(
        f"- {each.summary}, by {each.proposed_by}: {each.feedback.splitlines()[0][:500]}"
        for each in tried
    )
    return "\n".join([f"no patch passed{no_model}:", *reasons])
