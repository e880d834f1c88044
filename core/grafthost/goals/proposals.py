"""Stages what a graph's steps made as one commit on a new branch, for a reviewer."""

import asyncio
from typing import Any

from sqlmodel import Session, col, select

from grafthost.common.text import shortened
from grafthost.critics import flag
from grafthost.errors import Conflict, Refused
from grafthost.forges import Destination, Forges, NoForge
from grafthost.forges.text import inert_line, short_line
from grafthost.goals.shapes import MAX_TASKS, SOURCE, Document
from grafthost.goals.site import Site
from grafthost.ledger import runs
from grafthost.ledger.database import add
from grafthost.ledger.tables import Approval, Run
from grafthost.repair import records
from grafthost.repair.patches import Patch, Proof
from grafthost.repos.sources import Pin

TITLE_CHARACTERS, REVIEW_CHARACTERS = 200, 40_000


async def stage(site: Site, title: str, commit: str, proof: Proof) -> dict[str, Any]:
    run, base, git = site.visit.run, site.context.base, site.branches.git
    mirror, message = await site.branches.mirror(commit), inert_line(title, TITLE_CHARACTERS)
    commit = await asyncio.to_thread(mirror.squash, base.commit, commit, f"{message}\n")
    remarks = [*site.changes.remarks, *filter(None, [site.visit.suspicion])]
    patch = Patch(
        **base.source.model_dump(include={"url", "path", "named_by", "team"}),
        ref=base.branch or base.source.ref or base.commit,
        destination=await _destination(site.means.forges, base),
        base=base.commit,
        commit=commit,
        diff=await site.branches.diff(base.commit, commit),
        goal=run.root_id,
        head=f"graft-goal-{run.id[-12:].lower()}",
        closes=site.context.closes,
        diagnosis=site.context.purpose,
        proposed_by="a goal" if site.context.approved else f"the workflow {run.agent}",
        explanation="\n\n".join(site.changes.accounts),
        sandbox=proof.sandbox,
        evidence=proof.model_copy(update={"findings": [*proof.findings, *map(flag, remarks)]}),
    )
    summary, packs = short_line(title, TITLE_CHARACTERS), await git.packs(patch.pin)
    approval = await site.visit.ledger.write(_propose, run, summary, patch, packs)
    return {"approval": approval.id, "branch": patch.head}


def revise(session: Session, approval: Approval) -> Run:
    """The same goal again, told what the reviewer said of this result."""
    goal = session.get(Run, approval.subject["goal"])
    if goal is None or goal.event["source"] != SOURCE:
        raise Conflict(f"{approval.id} has no goal to try again, so approve it or reject it")
    diff = shortened(approval.subject["diff"], REVIEW_CHARACTERS)
    review, payload = Document(name="refused.diff", text=diff), goal.event["payload"]
    documents = [each for each in payload["documents"] if each["name"] != review.name]
    changed = {"documents": [*documents, review.model_dump()][-MAX_TASKS:], "suggested_by": None}
    changed["comments"] = [*payload["comments"], approval.comment][-MAX_TASKS:]
    event = goal.event | {"payload": payload | changed}
    return add(
        session,
        Run(**goal.model_dump(include={"agent_id", "agent", "team", "suspicion"}), event=event),
    )


async def _destination(forges: Forges, base: Pin) -> Destination:
    """Never the branch that it began from, so nobody's checkout is touched."""
    if base.branch is None:
        return Destination(kind="branch", branch="", reason="it began from a tag or a commit")
    try:
        await forges.of(base.source)
    except NoForge as error:
        return Destination(kind="branch", branch=base.branch, reason=str(error))
    return Destination(kind="pull_request", branch=base.branch, reason="the repo is on a forge")


def _propose(
    session: Session, run: Run, summary: str, patch: Patch, packs: dict[str, bytes]
) -> Approval:
    """Once, however often the step is replayed."""
    if not runs.amend(session, run, status=run.status):
        raise Refused("the run has ended")
    patches = select(Approval).filter_by(agent_id=run.agent_id, kind="patch")
    is_its_own = col(Approval.subject)["head"].as_string() == patch.head
    approval = session.exec(patches.where(is_its_own)).first()
    approval = approval or records.propose(session, run, summary, patch, packs)
    approval.run_id = None  # no run waits for it
    return approval
