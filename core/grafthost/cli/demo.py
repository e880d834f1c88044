"""`graft demo`: the whole story, on a real host in a temporary home."""

import json
import logging
import secrets
import select
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from grafthost.cli import pages, proposals, templates, views
from grafthost.cli.connection import Client, connect
from grafthost.common import folders, paths
from grafthost.common.text import as_text
from grafthost.demo.author import Author
from grafthost.demo.stand_in import stand_in_model
from grafthost.errors import Unavailable
from grafthost.settings import Settings
from grafthost.triggers.github import sign
from grafthost.web.server import in_a_thread

AGENT, YES, LOOK_SECONDS = "triage", ("y", "yes"), 0.5


def tell_story(approve: bool) -> int:
    logging.getLogger("grafthost").setLevel(logging.ERROR)  # the story says it all
    settings = Settings.load(paths.home()).model_copy(update={"database_url": None})
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="graft-demo-")).resolve()
        stack.callback(folders.remove, folder)
        if not settings.model_list:
            views.say(
                "No model is configured, so a local stand-in that matches words answers the agent.",
                "yellow",
            )
            views.say(
                "Everything else is real: the repos, webhooks, sandboxes, repair and push.",
                "yellow",
            )
            model_list = [stack.enter_context(stand_in_model())]
            settings = settings.model_copy(update={"model_list": model_list, "router_settings": {}})
        host = stack.enter_context(connect(in_a_thread(folder / "home", settings)))
        return Story(host, folder).tell(approve)


class Story:
    def __init__(self, host: Client, folder: Path) -> None:
        self._host = host
        self._agent, self._skill = Author(folder / "agent-triage"), Author(folder / "skill-labels")
        self._secret = secrets.token_hex(16)

    def tell(self, approve: bool) -> int:
        _heading("1. A team publishes an agent and a skill, and registers the agent")
        self._publish()
        hook = self._host.post("agents", AGENT, "hooks", source="github", secret=self._secret)[
            "path"
        ]

        _heading("2. A signed GitHub webhook arrives")
        self._open_issue(hook, 1, "The export crashes on an empty file")

        _heading("3. Someone renames triage.py, forgets the entry point, and pushes")
        (self._agent.folder / "triage.py").rename(self._agent.folder / "labeller.py")
        views.facts(pushed=views.short(self._agent.push("Rename triage to labeller")))

        _heading("4. The next webhook is served by the last good commit")
        self._open_issue(hook, 2, "Please add support for CSV")

        _heading("5. Meanwhile Graft works out a patch, and proves it")
        approval = self._await_patch()
        proposals.approval(approval)

        _heading("6. A person decides")
        decided = self._decide(approval, "approve") if approve else self._ask(approval)
        if decided is None:
            views.say("Nobody answered, so nothing was pushed. `graft demo --yes` approves.")
            return 3
        views.say(proposals.decision(decided))

        commit = "the new commit" if decided["status"] == "approved" else "the old commit still"
        _heading(f"7. The next webhook is served by {commit}")
        self._open_issue(hook, 3, "How do I sign in, and why does it need a token?")
        return 0

    def _publish(self) -> None:
        templates.copy("skill", self._skill.folder)
        templates.copy("coded-agent", self._agent.folder)
        skills = json.dumps([f"git+{Path(self._skill.url).as_uri()}@main"])
        self._agent.replace("pyproject.toml", "skills = []", f"skills = {skills}")
        for author in (self._skill, self._agent):
            author.push("Start from the template")
        added = self._host.post("agents", name=AGENT, url=self._agent.url)
        if added["problem"]:
            raise Unavailable("demo", added["problem"])
        views.facts(
            agent=f"{self._agent.url} at {views.short(added['head'])}", skill=self._skill.url
        )

    def _open_issue(self, hook: str, number: int, title: str) -> None:
        issue = {"number": number, "title": title}
        body = json.dumps(
            {"action": "opened", "issue": issue, "repository": {"full_name": "demo/app"}}
        ).encode()
        headers = {"x-github-event": "issues", "x-hub-signature-256": sign(self._secret, body)}
        accepted = (
            self._host.http.post(hook, content=body, headers=headers).raise_for_status().json()
        )
        run = self._host.get("runs", accepted["run"], wait=True)
        if run["status"] != "succeeded":
            raise Unavailable("demo", f"the run is {run['status']}: {run['error']}")
        views.facts(
            issue=title,
            result=as_text(run["output"]),
            commit=views.short(run["commit"]),
            because=run["fallback"],
        )

    def _await_patch(self) -> Any:
        while (repair := self._host.get("repairs")["items"][0])["status"] == "working":
            time.sleep(0.1)
        if repair["approval_id"] is None:
            raise Unavailable("demo", f"the repair gave up: {repair['note']}")
        return self._host.get("approvals", repair["approval_id"])

    def _ask(self, approval: views.Json) -> Any:
        """The approval once it is decided, in the terminal or in a browser."""
        link = self._host.http.base_url.join(pages.new_link(self._host)["path"])
        views.say(f"Decide in your browser, at {link}\nor here. Push this patch? [y/N] ", end="")
        while not select.select([sys.stdin], [], [], LOOK_SECONDS)[0]:
            current = self._host.get("approvals", approval["id"])
            if current["status"] != "pending" and current["delivery"] != "due":
                views.say("decided in the browser")
                return current
        if not (answer := sys.stdin.readline()):
            return None
        return self._decide(approval, "approve" if answer.strip().lower() in YES else "reject")

    def _decide(self, approval: views.Json, verdict: str) -> Any:
        return self._host.post("approvals", approval["id"], verdict, digest=approval["digest"])


def _heading(text: str) -> None:
    views.say(f"\n{text}", "bold cyan")
