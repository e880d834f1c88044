"""Reviews a GitHub pull request, or a diff given as text. A person approves the words first."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from grafthost.authoring import Event, Host

hookimpl = pluggy.HookimplMarker("grafthost")

PROMPT = (
    "Review this diff. List only real faults, each with its file and line. "
    "If there are none, answer LGTM.\n\n{diff}"
)
NEW_CODE = ("opened", "reopened", "synchronize")


def github(host: Host, method: str, url: str, accept: str, **options) -> str:
    # The variable holds a placeholder, and the host puts the real token in its place.
    headers = {"accept": accept, "authorization": f"Bearer {os.environ.get('GITHUB_TOKEN')}"}
    return host.http(method, url, headers=headers, **options).raise_for_status().text


def diff_of(event: Event, pull: dict | None, host: Host) -> str:
    if pull is None:
        return event.text if event.source != "github" else ""
    if event.payload["action"] not in NEW_CODE:
        return ""
    return github(host, "GET", pull["url"], "application/vnd.github.diff")


@hookimpl
def graft_run(event: Event, host: Host):
    pull = event.payload.get("pull_request") if isinstance(event.payload, dict) else None
    diff = diff_of(event, pull, host)
    if not diff.strip():
        return {"review": None, "approved": False}
    review = host.ask(PROMPT.format(diff=diff)).strip()
    # The run stops here, and starts again from the top once a person has decided. Calls on `host`
    # then get their earlier answers, so keep every other effect below this line.
    approved = host.approve("Publish this code review?", {"review": review})
    if approved and pull:
        github(host, "POST", pull["comments_url"], "application/json", json={"body": review})
    return {"review": review, "approved": approved}
