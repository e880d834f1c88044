"""Commands for webhooks."""

import json
import sys
from contextlib import suppress
from typing import Annotated, Any

from typer import Exit, Option, Typer

from grafthost.cli import views
from grafthost.cli.arguments import AsJson, taking
from grafthost.cli.connection import connect
from grafthost.errors import GraftError

app = Typer(name="hook", help="Add, test and look after webhooks.", no_args_is_help=True)


def _many(name: str, metavar: str, help: str) -> Any:
    return Option(name, metavar=metavar, help=f"{help} Repeatable.")


Many = list[str] | None
Events = Annotated[Many, _many("--event", "EVENT", "Only this event, such as issues.opened.")]
Where = Annotated[Many, _many("--where", "PATH=PATTERN", "Only payloads with this field.")]
Senders = Annotated[Many, _many("--sender", "NAME", "Only from this sender.")]
Ignore = Annotated[Many, _many("--ignore", "NAME", "Never from this sender.")]
Also = Annotated[Many, _many("--also", "AGENT", "Feed this agent too.")]
Options = Annotated[Many, _many("--option", "KEY=VALUE", "One of the source's own.")]
Bots = Annotated[bool | None, Option("--bots/--no-bots", help="Whether bots start runs.")]
Cap = Annotated[int | None, Option(help="The most runs of one thread in an hour.")]
ResultsUrl = Annotated[str | None, Option(help="Post results here, or to this secret's URL.")]
ResultsSecret = Annotated[str | None, Option(help="The stored secret that signs results.")]
SecretStdin = Annotated[bool, Option("--secret-stdin", help="Read the secret, and make none.")]


def _terms(
    events: Events = None,
    where: Where = None,
    senders: Senders = None,
    ignore: Ignore = None,
    bots: Bots = None,
    runs_per_thread: Cap = None,
    also: Also = None,
    results_url: ResultsUrl = None,
    results_secret: ResultsSecret = None,
    options: Options = None,
) -> views.Json:
    """The options that `add` and `change` share, as the API takes them."""
    single = {"bots": bots, "runs_per_thread": runs_per_thread}
    many = {"events": events, "senders": senders, "ignore": ignore, "also": also}
    terms: views.Json = {name: value for name, value in single.items() if value is not None}
    terms |= {name: list(filter(None, values)) for name, values in many.items() if values}
    if where:
        terms["where"] = {}
        for path, pattern in map(_pair, filter(None, where)):
            terms["where"].setdefault(path, []).append(pattern)
    if options:
        terms["options"] = {key: _value(text) for key, text in map(_pair, options)}
    if bool(results_url) != bool(results_secret):
        raise GraftError("--results-url and --results-secret go together")
    if results_url is not None:
        terms["results"] = {"url": results_url, "secret": results_secret} if results_url else None
    return terms


@app.command("add")
@taking(_terms)
def add_hook(
    terms: views.Json,
    agent: str,
    source: Annotated[str, Option(help="The kind of sender.")] = "github",
    secret_stdin: SecretStdin = False,
    as_json: AsJson = False,
) -> None:
    """Give an agent a webhook, and print what to paste where."""
    secret = _read_secret() if secret_stdin else None
    with connect() as host:
        _show(host.post("agents", agent, "hooks", source=source, secret=secret, **terms), as_json)


@app.command("change")
@taking(_terms)
def change_hook(terms: views.Json, id: str, as_json: AsJson = False) -> None:
    """Replace what is given, and keep the rest and the URL. An empty value clears."""
    with connect() as host:
        hook = host.post("hooks", id, "change", **terms)
    return views.as_json(hook) if as_json else views.say(f"Changed {id}.")


@app.command("rotate")
def rotate_secret(
    id: str,
    overlap_hours: Annotated[float, Option(help="How long the old one still works.")] = 24,
    secret_stdin: SecretStdin = False,
    as_json: AsJson = False,
) -> None:
    """Give a webhook a new secret."""
    secret = _read_secret() if secret_stdin else None
    with connect() as host:
        hook = host.post("hooks", id, "rotate", secret=secret, overlap_hours=overlap_hours)
    if as_json:
        return views.as_json(hook)
    until, steps = hook["previous_until"], hook["instructions"]
    return views.facts(hook=id, secret=hook["secret"], old_one_until=until, next=steps)


@app.command("test")
def try_hook(
    id: str,
    text: Annotated[str | None, Option(help="What the sample says.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a webhook a signed sample, which starts a real run. One that polls, polls now."""
    with connect() as host:
        receipt = host.post("hooks", id, "test", **({"text": text} if text else {}))
    if as_json:
        views.as_json(receipt)
    elif receipt["run"] or "skipped" in receipt:
        runs = "\n".join(receipt.get("runs", [receipt["run"] or ""]))
        views.facts(started=runs, skipped=receipt.get("skipped"))
    else:
        views.say("It works, and there is nothing new.")
    raise Exit(1 if "skipped" in receipt and not receipt["run"] else 0)


@app.command("list")
def list_hooks(agent: str, as_json: AsJson = False) -> None:
    """List an agent's webhooks."""
    with connect() as host:
        page = host.get("agents", agent, "hooks")
    if as_json:
        return views.as_json(page)
    rows = (
        (each["id"], each["source"], ", ".join(each["events"]) or "all", ", ".join(each["also"]))
        for each in page["items"]
    )
    return views.table(("hook", "source", "events", "also feeds"), rows, "No hooks.")


@app.command("refusals")
def list_refusals(id: str, as_json: AsJson = False) -> None:
    """Show why deliveries and polls started nothing."""
    _list(id, "refusals", ("last_at", "outcome", "count", "reason"), as_json)


@app.command("replies")
def list_replies(id: str, as_json: AsJson = False) -> None:
    """Show how sending results and replies has gone."""
    _list(id, "replies", ("run_id", "status", "attempts", "error"), as_json)


@app.command("remove")
def remove_hook(id: str) -> None:
    """Remove a webhook by its id."""
    with connect() as host:
        host.delete("hooks", id)
    views.say(f"Removed {id}.")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise GraftError(f"{text!r} must be a name, an equals sign and a value")
    return key, value


def _value(text: str) -> Any:
    """Digits stay text, as many ids are digits."""
    if text[:1] in ("[", "{"):
        with suppress(ValueError):
            return json.loads(text)
    return text or None


def _read_secret() -> str:
    if secret := sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n"):
        return secret
    raise GraftError("standard input held no secret")


def _show(hook: views.Json, as_json: bool) -> None:
    if as_json:
        return views.as_json(hook)
    address = {"path": hook["path"], "url": hook["url"]} if hook["is_pushed"] else {}
    return views.facts(hook=hook["id"], **address, secret=hook["secret"], next=hook["instructions"])


def _list(id: str, what: str, keys: tuple[str, ...], as_json: bool) -> None:
    with connect() as host:
        page = host.get("hooks", id, what)
    rows = ([each[key] for key in keys] for each in page["items"])
    columns = [key.partition("_")[0] for key in keys]
    return views.as_json(page) if as_json else views.table(columns, rows, f"No {what}.")
