import json

import pytest

from grafthost.repair.rules import renamed_entry_point
from tests.support import repos

AGENT = repos.module("return 1")
CLASS = repos.HOOKS + "class {}:\n    @hookimpl\n    def graft_run(self):\n        return {}\n"


def offered(case):
    return [remedy.files for remedy in renamed_entry_point(case)]


def test_only_the_entry_points_own_string_changes(broken, saved):
    manifest = '# "agent", café\n' + repos.manifest()
    case = broken(
        {"pyproject.toml": saved(manifest), "agent.py": AGENT},
        {"agent.py": None, "src/pkg/main.py": AGENT},
        kind="entry_point",
        folder="agents/one",
    )
    first, second = offered(case)
    assert first == {
        "pyproject.toml": saved(manifest.replace('main = "agent"', 'main = "pkg.main"'))
    }
    assert second.keys() == {"pyproject.toml", "agent.py"}


def test_a_renamed_package_takes_its_imports_along(broken):
    old = {
        "a/__init__.py": "",
        "a/main.py": "from a.util import f\n" + AGENT,
        "a/util.py": "f = 1\n",
    }
    new = dict.fromkeys(old) | {f"b{path[1:]}": text for path, text in old.items()}
    case = broken({"pyproject.toml": repos.manifest("a.main"), **old}, new, kind="entry_point")
    assert offered(case)[0] == {
        "pyproject.toml": repos.manifest("b.main").encode(),
        "b/main.py": f"from b.util import f\n{AGENT}".encode(),
    }


@pytest.mark.parametrize(
    ("change", "entry"),
    [
        ({"agent.py": CLASS.format("New", 1)}, "agent:New"),
        ({"agent.py": CLASS.format("New", 2)}, "agent:New"),
        ({"agent.py": "", "other.py": CLASS.format("Old", 1)}, "other:Old"),
        ({"agent.py": CLASS.format("A", 2) + CLASS.format("B", 3)}, None),
        ({"agent.py": "class Olds:\n    pass\n"}, None),
    ],
)
def test_a_renamed_object_is_followed_if_there_is_no_doubt(broken, change, entry):
    good = {"pyproject.toml": repos.manifest("agent:Old"), "agent.py": CLASS.format("Old", 1)}
    wanted = [{"pyproject.toml": repos.manifest(entry).encode()}] if entry else []
    assert offered(broken(good, change, kind="entry_point")) == wanted


def test_a_graph_is_followed_in_langgraph_json(broken):
    def config(entry):
        return json.dumps({"graphs": {"agent": entry}}, indent=4).encode()

    code = "import things\n\nbuilder = things.Graph()\nbuilder.add(1)\n{} = builder.compile()\n"
    case = broken(
        {"langgraph.json": config("./a.py:graph"), "a.py": code.format("graph")},
        {"a.py": None, "app/b.py": code.format("app")},
        kind="entry_point",
    )
    assert offered(case)[0] == {"langgraph.json": config("./app/b.py:app")}


def test_an_old_copy_beside_a_rewrite_is_not_chosen(broken):
    rewrite = "import x\n\n@x.mark\nasync def graft_run(event):\n    return [2]\n"
    change = {"agent.py": None, "agent_old.py": AGENT, "new.py": rewrite}
    assert offered(broken(repos.agent("return 1"), change, kind="entry_point")) == []
