"""Stages the revert of a repair that was published."""

import asyncio

from grafthost.errors import Conflict
from grafthost.evidence.examiner import Examiner, Tested
from grafthost.forges import Forges
from grafthost.forges.text import inert_line
from grafthost.ledger.database import Ledger, get
from grafthost.ledger.tables import Agent, Approval, ApprovalStatus, Delivery
from grafthost.repair import merging, records
from grafthost.repair.patches import Patch, Proof
from grafthost.repos.builds import Builder
from grafthost.repos.failures import Broken
from grafthost.repos.registered import source_of
from grafthost.repos.sources import Pin
from grafthost.runtime.launcher import Launcher
from grafthost.runtime.provisions import provisions_for


class Undoer:
    def __init__(
        self,
        ledger: Ledger,
        builder: Builder,
        launcher: Launcher,
        examiner: Examiner,
        forges: Forges,
    ) -> None:
        self._ledger = ledger
        self._builder = builder
        self._git = builder.git
        self._launcher = launcher
        self._examiner = examiner
        self._forges = forges

    async def revert(self, approval: Approval) -> Approval:
        """Its evidence is shown and blocks nothing: undoing a repair often breaks the agent."""
        if (approval.kind, approval.delivery) != ("patch", Delivery.DONE):
            raise Conflict(f"{approval.id} is not a patch that was published")
        if approval.subject.get("goal"):
            raise Conflict(f"{approval.id} went to a branch of its own: close or delete that")
        for earlier in await self._ledger.read(
            records.earlier, approval.agent_id, approval.subject["url"]
        ):
            if (
                earlier.patch.reverts == approval.id
                and earlier.approval.status == ApprovalStatus.PENDING
            ):
                return earlier.approval
        agent = await self._ledger.read(get, Agent, approval.agent_id)
        patch, summary = Patch.model_validate(approval.subject), f'Revert "{approval.summary}"'
        head = await self._git.resolve(
            patch.pin.source.model_copy(update={"ref": patch.destination.branch})
        )
        mirror = await self._git.mirror_with(patch.pin)
        await self._git.mirror_with(patch.pin.at(patch.base))
        message = f"{inert_line(summary, 200)}\n\nThis reverts commit {patch.commit}.\n"
        commit = await asyncio.to_thread(
            merging.carry, mirror, patch.commit, patch.base, head.commit, message
        )
        if commit in (None, head.commit):
            why = "no longer holds that patch" if commit else "has since changed the same lines"
            advice = f"; if {approval.link} is still open, close it" if approval.link else ""
            raise Conflict(f"{head.branch} {why}{advice}")
        assert commit and head.branch
        changed = {
            "ref": head.branch,
            "destination": await self._forges.destination(head, is_revert=True),
            "base": head.commit,
            "commit": commit,
            "diff": await asyncio.to_thread(mirror.diff, head.commit, commit),
            "is_revert": True,
            "reverts": approval.id,
            "diagnosis": f"a reviewer asked to take back {approval.id}",
            "traceback": "",
            "proposed_by": "a reviewer",
            "explanation": "",
            "evidence": await self._observe(agent, head.at(commit)),
        }
        reverting = patch.model_copy(update=changed)
        packs = await self._git.packs(reverting.pin)
        return await self._ledger.write(records.propose, approval, summary, reverting, packs)

    async def _observe(self, agent: Agent, pin: Pin) -> Proof:
        examiner, provisions = self._examiner, provisions_for(agent)
        proof = Proof(sandbox=(await self._launcher.for_agents()).name, loads=False)
        try:
            build = await self._builder.assemble(source_of(agent))
            same = [
                each
                for each in build.pins
                if (each.source.url, each.source.path) == (pin.source.url, pin.source.path)
            ]
            build = await self._builder.as_pinned(
                [each.at(pin.commit) if each in same else each for each in build.pins]
            )
            await examiner.load(build, provisions=provisions)
            proof.loads = True
            for each in same:
                proof.tests = Tested.of(
                    await examiner.test(build, each.source, provisions=provisions)
                )
        except Broken as error:
            proof.objections = [error.failure.message]
        return proof
