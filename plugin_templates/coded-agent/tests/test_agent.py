from types import SimpleNamespace

import triage


def run(text, answer):
    host = SimpleNamespace(tools=[], ask=lambda prompt, tools: answer)
    return triage.graft_run(SimpleNamespace(text=text), host)


def test_the_label_is_tidied():
    assert run("It crashes on start", " Bug\n") == {"label": "bug"}


def test_an_empty_issue_gets_no_label():
    assert run("  ", "bug") == {"label": None}
