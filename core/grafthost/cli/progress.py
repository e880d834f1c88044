"""Shows a run as it moves: what it emits, and the steps of a goal or a workflow."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from grafthost.cli import views
from grafthost.client import Client, Progress, Rejected, Step

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_WAITING = "?", "yellow"
_LOOKS = {
    "succeeded": ("✓", "green"),
    "running": ("▸", "bold cyan"),
    "failed": ("✗", "red"),
    "aborted": ("✗", "red"),
    "skipped": ("-", "dim"),
    "pending": ("·", "dim"),
    "queued": ("·", ""),
}


class Onlooker:
    """Writes to standard error: a graph that is redrawn on a terminal, and else a line a change."""

    def __init__(self, host: Client, id: str, *, is_quiet: bool) -> None:
        self._host, self._id, self._is_quiet = host, id, is_quiet
        self._told = 0  # characters of the run's text
        self._line = ""  # the last of them, since a newline
        self._statuses: dict[str, str] = {}
        self._board: Live | None = None

    def until_settled(self) -> Progress:
        """Ctrl-C aborts the run."""
        try:
            with ExitStack() as self._cleanup:
                for item in self._host.watch(self._id, after=self._told):
                    if isinstance(item, str):
                        self._tell(item)
                    else:
                        self._show(progress := item)
        except KeyboardInterrupt:
            with suppress(Rejected):  # it has just ended
                self._host.abort(self._id)
            raise
        self._end_line()
        return progress

    def _tell(self, text: str) -> None:
        self._told += len(text)
        if self._is_quiet:
            return
        whole, newline, self._line = (self._line + text).rpartition("\n")
        # The board is drawn again below whatever is printed, so only whole lines may be.
        views.say(whole + newline if self._board else text, to=views.err, end="")

    def _end_line(self) -> None:
        if self._line:
            views.say(self._line if self._board else "", to=views.err)
        self._line = ""

    def _show(self, progress: Progress) -> None:
        if self._is_quiet or not progress["steps"]:
            return
        console = views.err.console
        if console.is_terminal and not console.is_dumb_terminal:
            self._draw(progress["steps"])
            return
        for path, step in walk(progress["steps"]):
            if step["status"] != self._statuses.get(path, "pending"):
                self._statuses[path] = step["status"]
                self._end_line()
                line = f"{path} {step['status']}: {views.brief(step['error'] or step['title'])}"
                views.say(line.removesuffix(": "), to=views.err)

    def _draw(self, steps: list[Step]) -> None:
        from rich.console import Group
        from rich.live import Live

        if self._board is None:
            self._end_line()
            live = Live(console=views.err.console, auto_refresh=False, redirect_stdout=False)
            self._board = self._cleanup.enter_context(live)
            self._cleanup.callback(self._leave_board)
        self._board.update(Group(*_fitted(steps, views.err.console.height - 2)), refresh=True)

    def _leave_board(self) -> None:
        self._end_line()
        self._board = None


def walk(steps: list[Step], above: str = "") -> Iterator[tuple[str, Step]]:
    """Each step with its path, before those that it expands into."""
    for step in steps:
        yield above + step["name"], step
        yield from walk(step["steps"], f"{above}{step['name']}/")


def describe(path: str, step: Step) -> str:
    name = "  " * path.count("/") + f"{_LOOKS.get(step['status'], _WAITING)[0]} {step['name']}"
    after = f" (after {', '.join(step['needs'])})" if step["needs"] else ""
    return f"{name:26} {step['status']:9} {views.brief(step['error'] or step['title'])}{after}"


def _fitted(steps: list[Step], height: int) -> "Iterator[Text]":
    """Where there is no room for all, the steps that move or went wrong come before the rest."""
    from rich.text import Text

    rows = list(walk(steps))
    by_interest = sorted(
        rows, key=lambda row: row[1]["status"] in ("succeeded", "skipped", "pending")
    )
    kept = dict(by_interest[: max(height, 1)])
    for path, step in rows:
        if path in kept:
            style = _LOOKS.get(step["status"], _WAITING)[1]
            line = Text(views.harmless(describe(path, step)), style)
            line.truncate(views.err.console.width, overflow="ellipsis")
            yield line
    if len(kept) < len(rows):
        done = sum(step["status"] == "succeeded" for _, step in rows)
        yield Text(f"{done} of {len(rows)} steps have succeeded", "dim")
