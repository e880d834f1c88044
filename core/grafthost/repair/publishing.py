"""Takes an approved commit to where its reviewer was told it would go, and nowhere else.

Each step first looks for what an earlier try left, so a host that was killed can begin again.
"""

import asyncio
from collections import Counter
from contextlib import suppress

from grafthost.errors import GraftError, Unavailable
from grafthost.forges import Forges
from grafthost.forges.base import Forge, PullRequest
from grafthost.forges.text import inert_block, inert_line
from grafthost.repair.patches import Patch
from grafthost.repos.access import off_the_loop
from grafthost.repos.remote import BranchMoved
from grafthost.repos.store import GitStore

TITLE_CHARACTERS, BLOCK_CHARACTERS = 200, 4_000


async def publish(
    git: GitStore, forges: Forges, patch: Patch, *, title: str, body: str
) -> str | None:
    """The pull request's URL, or None after a plain push."""
    destination = patch.destination
    if destination.kind == "push":
        await _push_plainly(git, forges, patch, destination.branch)
        return None
    head = patch.head or f"graft-repair-{patch.commit[:12]}"
    if destination.kind == "branch":
        await _push(git, patch, head, create=True)
        return None
    request = PullRequest(head, destination.branch, title, body)
    forge = await forges.of(patch.pin.source)
    return await forge.find(request) or await _propose(git, forge, patch, request)


def pull_request_text(summary: str, patch: Patch) -> tuple[str, str]:
    """A title and a body. These may be public, so they hold no log and nothing from an event."""
    why, explanation = patch.diagnosis.strip().partition("\n")[0], patch.explanation
    if any(each.is_the_failure for each in patch.evidence.replays):
        why, explanation = why.partition(": ")[0], ""  # the error or the model may quote the event
    sections = {
        "Why": why,
        "What the host observed": _observed(patch),
        "What the critics flagged": "\n".join(each.message for each in patch.evidence.findings),
        "What the proposer says, which is not evidence": explanation,
    }
    what = "change" if patch.goal else "revert" if patch.is_revert else "repair"
    parts = [f"Graft staged this {what} on {patch.base}, and a reviewer approved it."]
    if patch.closes:
        parts.append(f"Closes #{patch.closes}")
    for heading, text in sections.items():
        if text:
            parts += [f"### {heading}", inert_block(text, BLOCK_CHARACTERS)]
    # The prefix also keeps a summary that begins with "Draft:" from making a draft.
    return inert_line(f"Graft: {summary}", TITLE_CHARACTERS), "\n\n".join(parts)


def _observed(patch: Patch) -> str:
    proof = patch.evidence
    verdicts = Counter(each.verdict for each in proof.replays)
    facts = {
        "Proposed by": patch.proposed_by,
        "Fails again without the patch": proof.reproduced and "yes",
        "Loads with the patch": not patch.goal and ("yes" if proof.loads else "no"),
        **{f"Check `{each.command}`": each.summary for each in proof.checks},
        "Tests before": proof.tests_before and proof.tests_before.summary,
        "Tests with the patch": proof.tests and proof.tests.summary,
        "Changed test files": ", ".join(proof.changed_test_files),
        "Replayed runs": ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()),
        "Sandbox": proof.sandbox,
    }
    return "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)


async def _push_plainly(git: GitStore, forges: Forges, patch: Patch, branch: str) -> None:
    try:
        await _push(git, patch, branch)
    except Unavailable as error:
        if error.kind == "push" and await _is_protected(forges, patch, branch):
            why = f"{branch} is protected, and what was approved is a push, not a pull request"
            raise Unavailable("push", f"{why}: {error}") from None
        raise


async def _is_protected(forges: Forges, patch: Patch, branch: str) -> bool:
    with suppress(GraftError):
        return await (await forges.of(patch.pin.source)).is_protected(branch)
    return False


async def _propose(git: GitStore, forge: Forge, patch: Patch, request: PullRequest) -> str:
    # A push may have mended what a repair is for. A goal's work is still wanted.
    follows_target = patch.ref == request.target and not patch.goal
    if follows_target and await _head(git, patch, request.target) != patch.base:
        raise BranchMoved(
            f"{request.target} has moved on from {patch.base[:10]} since the patch was staged"
        )
    await _push(git, patch, request.head, create=True)
    try:
        return await forge.open(request)
    except Unavailable as error:
        with suppress(Unavailable):  # it may have been opened, and only the answer lost
            if url := await forge.find(request):
                return url
        message = f"the branch {request.head} is on the forge, but has no pull request: {error}"
        raise Unavailable(error.kind, message) from None


async def _push(git: GitStore, patch: Patch, branch: str, *, create: bool = False) -> None:
    mirror = await git.mirror_with(patch.pin)
    try:
        await off_the_loop(lambda: mirror.push(branch, patch.base, patch.commit, create=create))
    except BranchMoved:
        # A host that died just after pushing finds the branch moved, by that very push and more.
        head = await _head(git, patch, branch)
        if not await asyncio.to_thread(mirror.descends_from, head, patch.commit):
            raise


async def _head(git: GitStore, patch: Patch, branch: str) -> str:
    git.expire([patch.url])
    return (await git.resolve(patch.pin.source.model_copy(update={"ref": branch}))).commit
