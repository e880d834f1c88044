"""Commands that work on this machine's database and home directly, and not through a host."""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from grafthost.cli import remotes, views
from grafthost.cli.connection import require_linux
from grafthost.common import paths
from grafthost.errors import Conflict, GraftError

PIPE = Path("-")
Replace = Annotated[bool, Option("--replace", help="Set aside the data that is there.")]
app = Typer()


@app.command()
def backup(
    file: Annotated[Path, Argument(help="Or - for standard output.")],
    replace: Annotated[bool, Option("--replace", help="Overwrite the file.")] = False,
) -> None:
    """Save the database, the keys and the agents' data to one file. The host may be running."""
    home, url = _here()
    from grafthost.backups import files, transfers

    if file == PIPE and sys.stdout.isatty():
        raise GraftError("standard output is a terminal; send it to a file or a program")
    if file != PIPE and not file.absolute().parent.is_dir():
        raise GraftError(f"there is no folder {file.parent}")
    if file != PIPE and file.exists() and not (replace and file.is_file()):
        raise Conflict(f"{file} exists; give another name, or --replace to overwrite a file")
    with nullcontext(sys.stdout.buffer) if file == PIPE else paths.private_file(file) as to:
        transfers.back_up(home, url, to)
    where = "standard output" if file == PIPE else file
    keys = "It holds the master key, so keep it as safe as the host."
    if files.master_key(home) is None:
        keys = "The master key is not in the home, so keep a copy of that too."
    views.say(f"Backed up {home} to {where}. {keys}", to=views.err)


@app.command()
def restore(
    file: Annotated[Path, Argument(help="Or - for standard input.")],
    replace: Replace = False,
    nothing_ran_since: Annotated[
        bool,
        Option(
            "--nothing-ran-since",
            help="The host was stopped before the backup and never started, so trust its work.",
        ),
    ] = False,
) -> None:
    """Put a backup into this home and its database. Every host must be stopped."""
    home, url = _here()
    from grafthost.backups import transfers

    with nullcontext(sys.stdin.buffer) if file == PIPE else file.open("rb") as source:
        done = transfers.restore(home, url, source, replace=replace, is_latest=nothing_ran_since)
    made_at = f"{done.label.made_at:%Y-%m-%d %H:%M} UTC"
    _report(f"Restored the backup of {made_at}", done.counts, done.kept_in)
    if done.doubted_runs:
        views.say(
            f"{done.doubted_runs:,} unfinished runs will go on. They may have done so already, "
            "so each write of theirs waits in `graft review`."
        )
    if not nothing_ran_since:
        views.say("Tokens and grants are as they were then: revoke again any revoked since.")
    _finish(home, url, "host.restore", made_at)


@app.command()
def move(
    url: Annotated[str, Argument(help="postgresql://USER@HOST/NAME, with PGPASSWORD set.")],
    replace: Replace = False,
) -> None:
    """Move this home's database from SQLite to PostgreSQL. The host must be stopped."""
    home, old_url = _here()
    from grafthost.backups import transfers

    _report("Moved to PostgreSQL", *transfers.move(home, old_url, url, replace=replace))
    if transfers.set_database_url(home, url):
        views.say(f"{home / 'graft.toml'} now names it. Next: graft serve")
    else:
        views.say("Next, change database_url or GRAFT_DATABASE_URL to it.")
    _finish(home, url, "host.move", "PostgreSQL")


def _here() -> tuple[Path, str | None]:
    if login := remotes.current():
        raise GraftError(
            f"commands go to {login.url}, but this one works only on a host's own machine. "
            "Run it there, or if it is meant for this one: graft logout"
        )
    require_linux()
    from grafthost.settings import Settings

    return paths.home(), Settings.load(paths.home()).database_url


def _finish(home: Path, url: str | None, action: str, subject: str) -> None:
    import asyncio

    from grafthost.backups import transfers

    for warning in asyncio.run(transfers.finish(home, url, action, subject)):
        views.say(warning, "yellow", to=views.err)


def _report(what: str, counts: Counter[str], kept_in: list[str]) -> None:
    sizes = f"{counts['agents']:,} agents, {counts['runs']:,} runs, {counts.total():,} rows in all"
    views.say(f"{what}: {sizes}.")
    if kept_in:
        views.say(f"What was there is kept in {' and '.join(kept_in)}.")
