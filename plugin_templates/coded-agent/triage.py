"""Labels an issue."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from grafthost.authoring import Event, Host

hookimpl = pluggy.HookimplMarker("grafthost")

PROMPT = "Choose one label for this issue, and answer with the label alone.\n\n{issue}"


@hookimpl
def graft_run(event: Event, host: Host):
    if not event.text.strip():
        return {"label": None}
    label = host.ask(PROMPT.format(issue=event.text), tools=host.tools)
    return {"label": label.strip().lower()}
