"""The team's labels, as a tool for any agent that names this skill."""

import pluggy

hookimpl = pluggy.HookimplMarker("grafthost")


def known_labels() -> dict[str, str]:
    """The labels that an issue can have, and when each applies."""
    return {
        "bug": "something crashes, fails or gives a wrong result",
        "feature": "someone asks to add or support something new",
        "question": "someone asks how or why",
    }


@hookimpl
def graft_tools():
    return [known_labels]
