"""Commands that point the command line at a host elsewhere."""

import os
import sys
from getpass import getpass
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from grafthost.cli import remotes, views
from grafthost.cli.connection import reach
from grafthost.cli.remotes import Login
from grafthost.client import Rejected
from grafthost.common import paths
from grafthost.common.token_text import clean_token
from grafthost.errors import GraftError

app = Typer()


@app.command()
def login(
    url: Annotated[str | None, Argument(help="Without it, says where commands go.")] = None,
    ca_file: Annotated[
        Path | None, Option(help="The authority of a host whose certificate is not public.")
    ] = None,
    team: Annotated[str | None, Option(help="The team to sign in to, through OIDC.")] = None,
    sso: Annotated[bool, Option("--sso", help="Use OIDC, even with no terminal.")] = False,
) -> None:
    """Send commands to a host elsewhere, with a token from GRAFT_TOKEN, standard input or you."""
    if url is None:
        return _say_where()
    url = remotes.normal_url(url)
    authority = ca_file.read_text("utf-8-sig", errors="replace") if ca_file else None
    new = _with_token(Login(url, "", authority), team, sso)
    with reach(new) as host:
        me = host.get("me")
    remotes.store(new)
    views.say(f"Logged in as {me['name']}, {me['role']} of {me['team'] or 'the whole host'}.")
    return _say_where()


@app.command()
def logout() -> None:
    """Forget the host and its token. One that came from OIDC is also revoked."""
    try:
        if (login := remotes.stored()) and login.is_session:
            with reach(login) as host:
                host.delete("me")
    except GraftError as error:
        views.say(f"The token was not revoked: {error}", "yellow", to=views.err)
    paths.login(paths.home()).unlink(missing_ok=True)
    _say_where()


def _with_token(login: Login, team: str | None, sso: bool) -> Login:
    given = None if sso else os.environ.get("GRAFT_TOKEN")
    if not (given or sso or sys.stdin.isatty()):
        given = sys.stdin.buffer.readline().decode(errors="replace")
    if given is None:
        from grafthost.cli.sign_in import sign_in

        try:
            with reach(login) as host:
                return login._replace(token=sign_in(host.http, team)["token"], is_session=True)
        except Rejected as error:
            if sso or error.status != HTTPStatus.NOT_FOUND:  # which says that it has no OIDC
                raise
        given = getpass(f"Token for {login.url}: ")
    return login._replace(token=clean_token(given))


def _say_where() -> None:
    if login := remotes.current():
        why = ", as GRAFT_URL says" if os.environ.get("GRAFT_URL") else ""
        views.say(f"Commands act on {login.url}{why}.")
    else:
        views.say(f"Commands act on this machine, in {paths.home()}.")
