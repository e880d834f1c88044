import pytest

from grafthost.repair.rules import misspelt_hook
from tests.support.repos import HOOKS

RUN = "@hookimpl\ndef graft_run(event, host):\n    return 'é', f'{event.text}', host.event\n"
BARE = "def graft_run(event):\n    pass\n"
MENDED = {
    "name": (HOOKS + RUN.replace("graft_run", "graft_rnu"), HOOKS + RUN),
    "name and marker": (
        HOOKS + RUN.replace("@hookimpl\ndef graft_run", "def graftRun"),
        HOOKS + RUN,
    ),
    "argument": (HOOKS + RUN.replace("(event", "(evnt").replace("{event", "{evnt"), HOOKS + RUN),
    "project": (HOOKS.replace("grafthost", "graft") + RUN, HOOKS + RUN),
    "no pluggy": (
        f'"""Doc."""\n{BARE}',
        f'"""Doc."""\nimport pluggy\n\n@pluggy.HookimplMarker("grafthost")\n{BARE}',
    ),
    "method": (
        HOOKS + "class A:\n\t@logged\n\tasync def graft_tools(self): ...\n",
        HOOKS + "class A:\n\t@hookimpl\n\t@logged\n\tasync def graft_tools(self): ...\n",
    ),
}
LEFT = {
    "another hook": HOOKS + RUN.replace("graft_run", "graft_setup"),
    "beside the real one": HOOKS + RUN + RUN.replace("graft_run", "graft_rerun"),
    "another argument": HOOKS + RUN.replace("host", "config"),
    "a list": HOOKS + "@hookimpl\ndef graft_run(hosts):\n    return [each for each in hosts]\n",
    "a name in use": HOOKS + "@hookimpl\ndef graft_run(evt):\n    event = 1\n    return evt.text\n",
}


@pytest.mark.parametrize(("before", "after"), MENDED.values(), ids=MENDED)
def test_a_hook_is_mended(broken, saved, before, after):
    (remedy,) = misspelt_hook(broken({"agent.py": saved(before)}, kind="hook"))
    assert remedy.files == {"agent.py": saved(after)}


@pytest.mark.parametrize("code", LEFT.values(), ids=LEFT)
def test_what_is_no_slip_of_the_pen_is_left(broken, code):
    assert list(misspelt_hook(broken({"agent.py": code}, kind="hook"))) == []


def test_a_declared_encoding_is_kept(broken):
    code = f"# coding: latin-1\n{HOOKS}{RUN}"
    typo = code.replace("(event", "(evnt").replace("{event", "{evnt")
    (remedy,) = misspelt_hook(broken({"agent.py": typo.encode("latin-1")}, kind="hook"))
    assert remedy.files == {"agent.py": code.encode("latin-1")}
