"""Puts a run's questions, plans and requests to the person at the terminal."""

import sys
from contextlib import suppress

from grafthost.cli import proposals, views
from grafthost.client import Approval, Client, Rejected

_VERDICTS = {
    **dict.fromkeys(("y", "yes", "accept"), "approve"),
    **dict.fromkeys(("n", "no", "reject"), "reject"),
    "revise": "revise",
}


def ask(host: Client, request: Approval) -> bool:
    """Whether it has been decided, so that its run goes on."""
    if request["kind"] == "question":
        views.say(request["summary"], "bold")
        comment = read("Your answer, or Enter for later: ")
        verdict = "approve" if comment else None
    else:
        proposals.approval(dict(request))
        verdict, comment = _verdict(may_revise=request["kind"] == "plan")
    return verdict is not None and decide(host, request, verdict, comment)


def decide(host: Client, request: Approval, verdict: str, comment: str = "") -> bool:
    """Like `ask`, with the answer known. Someone else may have been quicker."""
    try:
        decided: views.Json = dict(getattr(host, verdict)(request, comment or None))
    except Rejected as error:
        views.say(error, "yellow", to=views.err)
        return bool(host.get("approvals", request["id"])["status"] != "pending")
    if decided["status"] == "pending":
        views.say(proposals.decision(decided), "dim", to=views.err)
    return bool(decided["status"] != "pending")


def read(prompt: str) -> str:
    """A line, and those that a closing backslash joins to it."""
    if sys.stdin.isatty():
        with suppress(ImportError):  # Windows has none, and edits lines itself
            import readline  # noqa: F401
    else:
        prompt = ""
    lines = [input(prompt).rstrip("\r").removeprefix("\N{BYTE ORDER MARK}")]
    while lines[-1].endswith("\\"):
        lines[-1:] = lines[-1][:-1], input(prompt and "… ").rstrip("\r")
    return "\n".join(lines).strip()


def _verdict(*, may_revise: bool) -> tuple[str | None, str]:
    choices = "yes, revise HOW, no [WHY]" if may_revise else "yes, no [WHY]"
    while answer := read(f"Approve? {choices}, or Enter for later: "):
        word, _, comment = answer.partition(" ")
        verdict = _VERDICTS.get(word.lower().rstrip(",:"))
        if verdict and (verdict != "revise" or (may_revise and comment)):
            return verdict, comment.strip()
    return None, ""
