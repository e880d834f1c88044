"""A push finds its libraries imported, unless it could tell the difference."""

import json
import time
from contextlib import suppress

import pytest

from grafthost.runtime import pool
from tests.support import repos
from tests.support.host import Graft, eventually
from tests.support.services import need

LOOK = "import os, sys\nahead = 'annotated_types' in sys.modules\n"
USUAL = "import annotated_types\n"


def code(top=USUAL, body="return ahead"):
    return repos.agent(body, LOOK + top)


def standby_of(agent):
    """Its folder, once there is one."""

    def find():
        for plan in agent.graft.home.glob("work/server/*/box/plan.json"):
            with suppress(OSError, ValueError):
                if json.loads(plan.read_text())["imports"] and not [
                    *plan.parents[1].glob("repos/*/*")
                ]:
                    return plan.parents[1]
        return None

    return eventually(find)


def serving(folder, sandbox, **settings):
    need(sandbox)
    return Graft(
        folder, sandbox=sandbox, limits={"standbys": True}, logs={"level": "debug"}, **settings
    )


@pytest.mark.parametrize("sandbox", ["bubblewrap", "sandlock", "docker"])
def test_a_code_only_push_imports_no_library_again_and_is_kept_apart(tmp_path, sandbox):
    leave = (
        "open(os.path.expanduser('~/left'), 'w'); annotated_types.left = os.environ['LEFT'] = '1'\n"
    )
    look = """
        found = [os.path.exists(home + "/left"), hasattr(annotated_types, "left"), "LEFT" in os.environ]
        try:
            open(__file__, "a")
        except OSError:
            return ahead, found, open("notes/a b.txt").read(), os.access("run.sh", os.X_OK)
    """
    with serving(tmp_path, sandbox) as graft:
        agent = graft.add(code(USUAL + leave))
        assert agent.output() is False
        standby_of(agent)
        repos.write(agent.remote.folder, {"run.sh": ""})
        (agent.remote.folder / "run.sh").chmod(0o755)
        top = f"import csv, typing_inspection\n{USUAL}home = os.environ['HOME']\nos.environ['LATE'] = ''"
        pushed = agent.remote.commit(code(top, look) | {"notes/a b.txt": "new"})
        run = agent.run()
        assert run["output"] == [True, [False] * 3, "new", True], run["error"]
        assert run["release"]["pins"][0]["commit"] == pushed


def test_an_idle_agent_fits_in_25_mb_and_its_standby_is_the_first_to_go(tmp_path):
    with serving(tmp_path, "bubblewrap", packages={"idle_memory_mb": 25}) as graft:
        agent = graft.add(code(f"{USUAL}load = os.urandom(8).hex()", "return load"))
        load, standby = agent.output(), standby_of(agent)
        time.sleep(pool.HANDOVER_SECONDS + pool.WEIGH_SECONDS + 2)  # which could end both
        eventually(lambda: not standby.exists())
        assert agent.output() == load


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("standbys"), "bubblewrap").without_docker() as graft:
        yield graft.add(code())


@pytest.fixture
def agent(shared_agent, request):
    """Its last commit imports a library plainly, and a standby is there."""
    (shared_agent.remote.folder / "annotated_types.py").unlink(missing_ok=True)
    shared_agent.remote.commit(code(f"{USUAL}# {request.node.name}"))
    shared_agent.output()
    standby_of(shared_agent)
    return shared_agent


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (code(f"os.environ['MODE'] = 'other'\n{USUAL}"), "come to import annotated_types"),
        (code(f"import math\nmath.isclose = None\n{USUAL}"), "come to import annotated_types"),
        (code(f"open('.env', 'w')\n{USUAL}"), "come to import annotated_types"),
        (code(""), "come to import annotated_types"),
        (code() | {"annotated_types.py": ""}, "its own named annotated_types"),
        (code(f"{USUAL}assert not ahead"), "AssertionError"),
    ],
    ids=["variable", "patch", "dotenv", "dropped", "shadow", "failure"],
)
def test_a_commit_that_could_tell_starts_afresh_and_is_not_blamed(agent, files, reason):
    logged = len(agent.graft.log)
    agent.remote.commit(files)
    run = agent.run()
    assert (run["output"], run["fallback"], agent.listed("repairs")) == (False, None, [])
    assert reason in agent.graft.log[logged:]


def test_the_fix_for_a_broken_push_has_a_standby_and_a_new_manifest_has_none(agent):
    agent.remote.commit(code(f"{USUAL}1 / 0"))
    assert "ZeroDivisionError" in agent.run()["fallback"]
    standby_of(agent)
    agent.remote.commit(code(body="return ahead, 'mended'"))
    assert agent.output() == [True, "mended"]

    standby_of(agent)
    agent.remote.commit(code() | {"pyproject.toml": repos.manifest(timeout=7)})
    assert agent.output() is False
