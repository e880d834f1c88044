"""The command that grants an agent what it may use."""

from typing import Annotated, Any

from typer import Argument, Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

app = Typer()


def _many(help: str, *names: str) -> Any:
    return Option(*names, default_factory=list, show_default=False, help=help)


@app.command()
def grant(
    name: Annotated[str, Argument(metavar="AGENT")],
    host: Annotated[list[str], _many("A host to reach, such as api.example.org.")],
    secret: Annotated[list[str], _many("A stored secret for the door to add.")],
    sent_to: Annotated[list[str], _many("The secret's host. By default, --host.", "--for")],
    also_in: Annotated[list[str], _many("Where it may go beside headers: url or body.")],
    variable: Annotated[list[str], _many("NAME=VALUE, for a setting that is no secret.")],
    agent: Annotated[list[str], _many("Another agent to call.")],
    allow: Annotated[list[str], _many("A write that needs no approval: 'POST HOST/PATH'.")],
    tunnel: Annotated[list[str], _many("NAME=HOST:PORT, for a protocol other than HTTP.")],
    tls: Annotated[bool, Option("--tls", help="The tunnel's client begins with TLS.")] = False,
    real: Annotated[bool, Option("--real", help="The sandbox gets the secret itself.")] = False,
    write: Annotated[bool, Option("--write", help="Writes to the host need no approval.")] = False,
    private: Annotated[
        bool, Option("--private", help="The host's address may be private.")
    ] = False,
    revoke: Annotated[bool, Option("--revoke", help="Take these away instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let an agent reach a host or tunnel, use a secret or variable, or call an agent."""
    variables, tunnels = (
        dict(each.partition("=")[::2] for each in given) for given in (variable, tunnel)
    )
    if not revoke and any("=" not in each for each in (*variable, *tunnel)):
        raise GraftError("--variable takes NAME=VALUE, and --tunnel takes NAME=HOST:PORT")
    if secret and not (revoke or real or sent_to or host):
        raise GraftError("say where the secret may be sent, with --for HOST")
    each_secret = {"hosts": sent_to or host, "also_in": also_in, "real": real}
    with connect() as client:
        if revoke:
            changed = client.post(
                "agents",
                name,
                "revocations",
                hosts=host,
                secrets=secret,
                variables=list(variables),
                agents=agent,
                tunnels=list(tunnels),
                allowed=allow,
            )
        else:
            changed = client.post(
                "agents",
                name,
                "grants",
                hosts={each: {"write": write, "private": private} for each in host},
                secrets=dict.fromkeys(secret, each_secret),
                variables=variables,
                agents=agent,
                tunnels={
                    each: {"to": to, "private": private, "tls": tls} for each, to in tunnels.items()
                },
                allowed=allow,
            )
        (views.as_json if as_json else views.agent)(changed)
