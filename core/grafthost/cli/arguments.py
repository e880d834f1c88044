"""Arguments that several commands take."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from grafthost.errors import GraftError

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Ref = Annotated[str | None, Option(help="A branch, tag or commit. By default, the default branch.")]
Folder = Annotated[str | None, Option("--path", help="The agent's folder inside the repo.")]
Entry = Annotated[
    str | None, Option(metavar="MODULE:OBJECT", help="The agent, if the repo does not name it.")
]
Comment = Annotated[str | None, Option(help="Kept with the decision.")]
Command = Callable[..., None]


def taking(shared: Callable[..., object]) -> Callable[[Command], Command]:
    """Adds the options of `shared` to a command, whose first argument is what it returns."""

    def extend(command: Command) -> Command:
        def extended(**given: Any) -> None:
            command(shared(**{each.name: given.pop(each.name) for each in options}), **given)

        options = inspect.signature(shared).parameters.values()
        _, *own = inspect.signature(command).parameters.values()
        extended.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        extended.__annotations__ = {each.name: each.annotation for each in (*own, *options)}
        extended.__doc__ = command.__doc__
        return extended

    return extend


def is_url(target: str) -> bool:
    return bool(re.match(r"[\w.@+-]+:", target)) and not Path(target).exists()


def location(target: str, ref: str | None, path: str | None, entry: str | None) -> dict[str, Any]:
    if not target:
        raise GraftError("the folder or URL is empty")
    url = target if is_url(target) else str(Path(target).expanduser().resolve())
    return {"url": url, "ref": ref, "path": path, "entry": entry}


def draft(target: str, ref: str | None, path: str | None, entry: str | None) -> dict[str, Any]:
    """Like `location`, but a folder means its files as they are now, unless a ref is given."""
    found = location(target, ref, path, entry)
    is_bare = all(Path(found["url"], name).exists() for name in ("HEAD", "objects", "refs"))
    return {**found, "uncommitted": not (ref or is_url(target) or is_bare)}
