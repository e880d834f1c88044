"""Evidence describes the commit that would be pushed."""

from tests.support import repos
from tests.support.models import call
from tests.support.repairs import refusal

GOOD = repos.module("return 'v1'")
PASSING = "def test_it():\n    pass\n"


def repaired(graft, provider, files, patch):
    edits = [call("write_file", path=path, content=text) for path, text in patch.items()]
    provider.play(call("write_file", path="agent.py", content=GOOD), *edits, "Done.")
    agent = graft.add(repos.agent() | {"test_it.py": PASSING} | files)
    agent.remote.commit({"agent.py": "import gone\n" + GOOD})
    assert agent.run()["fallback"]
    return agent


def test_a_patch_whose_own_tests_fail_is_not_staged(graft, provider):
    patch = {"test_it.py": "def test_it():\n    assert False\n"}
    said = refusal(repaired(graft, provider, {}, patch), provider)
    assert "as the patch changes the tests, test_it.py::test_it fails" in said


def test_a_patchs_own_tests_are_run_and_named(graft, provider):
    evidence = repaired(graft, provider, {}, {"test_new.py": PASSING}).proposal()["evidence"]
    assert evidence["tests"]["summary"] == "2 passed"
    assert evidence["changed_test_files"] == ["test_new.py"]


def test_tests_that_never_could_be_installed_block_no_patch(graft, provider):
    agent = repaired(graft, provider, {"requirements-dev.txt": "pluggy>999"}, {})
    assert agent.proposal()["evidence"]["tests"]["summary"].startswith("could not run")


def test_a_patch_may_not_make_the_tests_impossible_to_install(graft, provider):
    agent = repaired(graft, provider, {}, {"requirements-dev.txt": "pluggy>999"})
    assert "the tests could not run" in refusal(agent, provider)
