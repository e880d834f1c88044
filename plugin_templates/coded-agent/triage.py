"""Labels an issue."""

import pluggy

hookimpl = pluggy.HookimplMarker("grafthost")

PROMPT = "Choose one label for this issue, and answer with the label alone.\n\n{issue}"


@hookimpl
def graft_run(event, host):
    if not event.text.strip():
        return {"label": None}
    label = host.ask(PROMPT.format(issue=event.text), tools=host.tools)
    return {"label": label.strip().lower()}
