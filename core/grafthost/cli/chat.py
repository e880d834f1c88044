"""A conversation with an agent, in the terminal."""

import secrets
import sys
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import islice
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from grafthost.chat.answer_text import answer_text
from grafthost.cli import asking, goals, views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.cli.runs import EXIT_CODES
from grafthost.client import Approval, Client, Rejected, Run, Thread
from grafthost.errors import GraftError, NotFound

RECALLED_TURNS, LISTED_THREADS = 20, 50
UNENDED = ("queued", "running", "waiting", "uncertain")
HELP = """\
/new [AGENT]  start another thread
/threads      list your threads
/resume ID    go back to one
/plan GOAL    plan a change to the repo, and stop at the plan
/run [GOAL]   accept that plan, or plan a goal and ask
/quit         leave, as Ctrl-D does
Ctrl-C aborts a run. End a line with \\ to go on in the next. Type // for a leading /."""
app = Typer()


@app.command()
def chat(
    agent: Annotated[str | None, Argument(help="Without it, the fast model picks one.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with your latest thread.")] = False,
    thread: Annotated[str | None, Option(metavar="ID", help="Go on with this thread.")] = None,
    list_only: Annotated[bool, Option("--list", help="List your threads.")] = False,
    repo: goals.Repo = None,
    as_json: AsJson = False,
) -> None:
    """Talk to an agent, and answer its questions and requests as they come."""
    if as_json and not list_only:
        raise GraftError("--json goes only with --list; for one run, use `graft run --json`")
    with connect() as host:
        talk = Talk(host, f"chat/{host.get('me')['name']}/", repo)
        if list_only:
            threads = talk.threads(agent)
            return views.as_json({"items": threads}) if as_json else talk.show(threads)
        if sys.stdin.isatty():
            _note("Type /help for commands.")
        talk.resume(thread, agent) if resume or thread else talk.begin(agent)
        talk.converse()
    raise Exit(0 if sys.stdin.isatty() else talk.exit_code)


@dataclass
class Talk:
    host: Client
    prefix: str  # of the names of this person's threads
    repo: str | None  # that goals are for
    plan: Approval | None = None  # the one that `/plan` showed
    agent: str | None = None
    thread: str = ""
    exit_code: int = 0  # of the latest message, for a script

    def converse(self) -> None:
        while True:
            try:
                if (line := asking.read(f"{self.agent or 'graft'}> ")) == "/quit":
                    return
                if line.startswith("/") and not line.startswith("//"):
                    self.obey(*line.split(maxsplit=1))
                elif line:
                    self.send(line.removeprefix("/"))
            except EOFError:
                return
            except KeyboardInterrupt:
                if not sys.stdin.isatty():  # the rest of a script must not go on regardless
                    raise
                _note("\nCtrl-D leaves.")
            except GraftError as error:
                self.exit_code = 1
                views.say(error, "red", to=views.err)

    def obey(self, command: str, rest: str | None = None) -> None:
        if command == "/new":
            self.begin(rest or self.agent)
        elif command == "/threads":
            self.show(self.threads(None))
        elif command == "/resume":
            self.resume(rest, None)
        elif command == "/plan":
            self.draft(rest or "")
        elif command == "/run":
            self.carry_out(rest)
        else:
            _note(HELP if command == "/help" else f"There is no {command}.\n{HELP}")

    def draft(self, goal: str) -> None:
        self.plan = None
        id = self.host.start_goal(**goals.prepare(goal, self.repo))["id"]
        self.exit_code = goals.follow(self.host, id, yes=False, as_json=False, interactive=False)
        self.plan = next(
            (each for each in self.host.pending(run=id) if each["kind"] == "plan"), None
        )
        if self.plan:
            _note("/run accepts this plan.")

    def carry_out(self, goal: str | None) -> None:
        if goal:
            id = self.host.start_goal(**goals.prepare(goal, self.repo))["id"]
        elif self.plan and self.plan["run"]:
            id = self.plan["run"]
            if goals.is_undisputed_plan(self.plan):  # or it is shown again, and asked about
                asking.decide(self.host, self.plan, "approve")
        else:
            raise GraftError("there is no plan yet; type /plan GOAL, or /run GOAL")
        self.plan, is_attended = None, sys.stdin.isatty()
        self.exit_code = goals.follow(
            self.host, id, yes=False, as_json=False, interactive=is_attended
        )

    def begin(self, agent: str | None) -> None:
        if agent:
            self.host.get("agents", agent)  # so that a misspelt name is said at once
        self.agent, self.thread = agent, self.prefix + secrets.token_hex(4)

    def resume(self, id: str | None, agent: str | None) -> None:
        found = next(self.host.threads(agent, self.prefix + (id or "")), None)
        if found is None:
            which = f"no thread {id!r}" if id else "no thread yet"
            raise NotFound(f"you have {which}; `graft chat --list` lists them")
        self.agent, self.thread = found["agent"], found["thread"]
        turns = list(islice(self.host.history(self.agent, self.thread), RECALLED_TURNS))
        for run in reversed(turns):
            _note(f"{self.agent}> {run['event']['text']}")
            if run["status"] in UNENDED:
                self.attend(run["id"])
            else:
                _conclude(run, shown="")

    def threads(self, agent: str | None) -> list[Thread]:
        return list(islice(self.host.threads(agent, self.prefix), LISTED_THREADS))

    def show(self, threads: list[Thread]) -> None:
        rows = (
            (
                each["thread"].removeprefix(self.prefix),
                each["agent"],
                each["updated_at"][:16].replace("T", " "),
                each["status"],
                views.brief(each["title"]),
            )
            for each in threads
        )
        views.table(("thread", "agent", "updated (UTC)", "status", "title"), rows, "No threads.")

    def send(self, text: str) -> None:
        if self.agent is None:
            self.agent = self.host.choose(text)
            _note(f"Talking to {self.agent}. For another agent: /new AGENT")
        if self.host.get("agents", self.agent)["is_paused"]:
            raise GraftError(f"{self.agent} is paused until: graft resume {self.agent}")
        self.attend(self.host.start(self.agent, text, thread=self.thread)["id"])

    def attend(self, id: str) -> None:
        """Stay with a run until it ends, or waits for what cannot be decided here."""
        shown = ""
        try:
            while True:
                for item in self.host.follow(id, after=len(shown)):
                    if isinstance(item, str):
                        shown += item
                        views.say(item, end="")
                    else:
                        run = item
                if run["emitted"] and not shown.endswith("\n"):
                    views.say("")
                if run["status"] != "waiting" or not self.decide(run):
                    break
        except KeyboardInterrupt:
            with suppress(Rejected):  # it has just ended
                self.host.abort(id)
            if not sys.stdin.isatty():
                raise
            return _note(f"\nAborted {id}.")
        self.exit_code = EXIT_CODES.get(run["status"], 1)
        return _conclude(run, shown)

    def decide(self, run: Run) -> bool:
        """Whether the run goes on. A script's next line is never taken for a person's decision."""
        try:
            requests = list(self.host.pending(run=run["id"])) if sys.stdin.isatty() else []
        except Rejected as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            return False
        return bool(requests) and all(asking.ask(self.host, each) for each in requests)


def _conclude(run: Run, shown: str) -> None:
    if run["status"] == "succeeded":
        answer = answer_text(run["output"], run["emitted"])
        if not shown.rstrip().endswith(answer.strip()):
            views.say(answer)
    elif run["status"] in ("waiting", "uncertain"):
        _note(f"{run['id']} waits for a reviewer. To see it through: /resume, or `graft review`")
    else:
        views.say(f"{run['id']} {run['status']}: {run['error']}", "red", to=views.err)
    for remark in filter(None, (run["fallback"], *run["refusals"])):
        if remark != run["error"]:
            views.say(remark, "yellow", to=views.err)


def _note(text: str) -> None:
    views.say(text, "dim", to=views.err)
