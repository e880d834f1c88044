"""Where a patch goes, on each kind of forge."""

import pytest

from grafthost.critics.change import flag
from grafthost.errors import GraftError, Unavailable
from grafthost.evidence.replays import Replayed
from grafthost.repair.patches import Proof
from grafthost.repos.remote import BranchMoved
from tests.support.forge_apis import branches
from tests.support.host import eventually

FILES = {"agent.py": "broken"}


def test_an_open_branch_takes_a_plain_push(forge, publisher_for):
    clone, publisher = forge.repo(FILES), publisher_for(forge)
    patch = publisher.stage(clone)
    assert patch.destination.reason == "main is not protected"
    assert [publisher.publish(patch), publisher.publish(patch)] == [None, None]
    assert (branches(clone), forge.pulls(clone)) == ({"main": patch.commit}, [])


@pytest.mark.parametrize("branch", ["main", "release/año#1"])
def test_a_protected_branch_gets_one_pull_request_even_after_its_merge(
    forge, publisher_for, branch
):
    clone, publisher = forge.repo(FILES, branch), publisher_for(forge)
    forge.protect(clone)
    patch = publisher.stage(clone)
    assert patch.destination.model_dump() == {
        "kind": "pull_request",
        "branch": branch,
        "reason": f"{branch} is protected",
    }
    assert (branches(clone), forge.pulls(clone)) == ({branch: patch.base}, [])

    url = publisher.publish(patch)
    assert publisher.publish(patch) == url
    (pull,) = forge.pulls(clone)
    assert (pull.url, pull.target, pull.title) == (url, branch, "Graft: Mend it")
    assert "it does not load" in pull.body
    assert branches(clone) == {branch: patch.base, pull.head: patch.commit}

    forge.merge(clone)
    assert publisher.publish(patch) == url
    assert (list(branches(clone)), len(forge.pulls(clone))) == ([branch], 1)


def test_a_host_that_died_after_the_push_opens_the_pull_request(forge, publisher_for, monkeypatch):
    clone, publisher = forge.repo(FILES), publisher_for(forge, always_pull_request=True)
    patch = publisher.stage(clone)
    kind = type(publisher.run(publisher.forges.of(patch.pin.source)))
    with monkeypatch.context() as dying, pytest.raises(TypeError):
        dying.setattr(kind, "open", None)
        publisher.publish(patch)
    assert (len(branches(clone)), forge.pulls(clone)) == (2, [])
    url = publisher_for(forge).publish(patch)
    assert (len(branches(clone)), [each.url for each in forge.pulls(clone)]) == (2, [url])


def test_a_push_that_a_new_protection_refuses_says_so_and_opens_nothing(forge, publisher_for):
    clone, publisher = forge.repo(FILES), publisher_for(forge)
    patch = publisher.stage(clone)
    forge.protect(clone)
    with pytest.raises(Unavailable, match="main is protected, and what was approved is a push"):
        publisher.publish(patch)
    assert (branches(clone), forge.pulls(clone)) == ({"main": patch.base}, [])


@pytest.mark.parametrize("pinned_to", ["tag", "commit"])
def test_a_pinned_repo_gets_a_pull_request_to_its_default_branch(forge, publisher_for, pinned_to):
    clone, publisher = forge.repo(FILES, "trunk"), publisher_for(forge)
    clone.git("tag", "--annotate", "--message=One", "v1")
    clone.git("push", "origin", "v1")
    ref = "v1" if pinned_to == "tag" else clone.head
    newer = clone.commit({"later": "work"})
    patch = publisher.stage(clone, ref)
    assert patch.destination.reason.endswith(f"pinned to {ref}; after the merge, move that pin")
    publisher.publish(patch)
    (pull,) = forge.pulls(clone)
    assert (pull.target, branches(clone)) == ("trunk", {"trunk": newer, pull.head: patch.commit})


def test_statuses_are_kept_apart_for_each_agent_of_a_repo(forge, publisher_for):
    clone, publisher = forge.repo(FILES), publisher_for(forge)
    publisher.report(publisher.pin(clone), loads=False)
    publisher.report(publisher.pin(clone), loads=True, description="It loads")
    publisher.report(publisher.pin(clone, path="b"), description="🔥 No module\n" + "x" * 500)
    statuses = forge.statuses(clone, clone.head)
    assert statuses.pop("graft") == (True, "It loads")
    passed, description = statuses.pop("graft/b")
    assert (passed, statuses) == (False, {})
    assert "No module xxx" in description
    assert len(description) <= 140


def test_a_pin_off_the_default_branch_is_pointed_out(github, publisher_for):
    clone = github.repo(FILES)
    clone.git("commit", "--allow-empty", "--message=Aside")
    clone.git("push", "origin", "HEAD:refs/tags/v1")
    reason = publisher_for(github).stage(clone, "v1").destination.reason
    assert reason.endswith("the pull request may hold more than the patch")


def test_a_pinned_repo_on_no_forge_gets_a_diagnosis(github, publisher_for):
    clone, publisher = github.repo(FILES), publisher_for(github, named=False)
    with pytest.raises(GraftError, match=r"pinned to a tag or commit.*no `\[\[forges\]\]` table"):
        publisher.stage(clone, clone.head)
    assert publisher.destination(publisher.pin(clone), is_revert=True).kind == "push"
    assert github.calls == []


def test_a_revert_on_a_forge_is_a_pull_request(github, publisher_for):
    publisher = publisher_for(github)
    destination = publisher.destination(publisher.pin(github.repo(FILES)), is_revert=True)
    assert (destination.kind, destination.branch) == ("pull_request", "main")


def test_nothing_is_pushed_for_a_branch_that_has_moved(github, publisher_for):
    clone = github.repo(FILES)
    publisher = publisher_for(github, always_pull_request=True, git={"fresh_seconds": 600})
    patch = publisher.stage(clone, "main")
    newer = clone.commit({"agent.py": "mended by hand"})
    with pytest.raises(BranchMoved):
        publisher.publish(patch)
    assert (branches(clone), github.pulls(clone)) == ({"main": newer}, [])


def test_another_branch_of_the_same_name_is_left_alone(github, publisher_for):
    clone, publisher = github.repo(FILES), publisher_for(github, always_pull_request=True)
    patch = publisher.stage(clone)
    clone.git("push", "origin", f"HEAD:refs/heads/graft-repair-{patch.commit[:12]}")
    with pytest.raises(GraftError, match="already has another branch"):
        publisher.publish(patch)
    assert (set(branches(clone).values()), github.pulls(clone)) == ({patch.base}, [])


def test_gitea_acts_on_nothing_that_a_model_wrote(gitea, publisher_for):
    clone, publisher = gitea.repo(FILES), publisher_for(gitea, always_pull_request=True)
    issues = [gitea.gitea.api(f"{clone.api_path}/issues", title="Bug") for _ in range(3)]
    words = f"Closes #1 and\n```\nfixes {issues[1]['html_url']}\n\n````\n@ada"
    publisher.publish(publisher.stage(clone, explanation=words), summary="closes #1")
    (pull,) = gitea.pulls(clone)
    # As a squash merge would, beside a reference that is meant.
    message = f"{pull.title}\n\n{pull.body}\n\nCloses #3"
    gitea.merge(clone, "squash", MergeMessageField=message)

    def state(number):
        return gitea.gitea.api(f"{clone.api_path}/issues/{number}", "GET")["state"]

    eventually(lambda: state(3) == "closed")
    assert [state(1), state(2)] == ["open", "open"]


def test_the_description_gives_the_proof_and_nothing_from_an_event(github, publisher_for):
    clone, publisher = github.repo(FILES), publisher_for(github, always_pull_request=True)
    replays = [
        Replayed(run="a", is_the_failure=True, verdict="completed", details=["private"]),
        Replayed(run="b", verdict="inconclusive", details=["private"]),
    ]
    proof = Proof(
        sandbox="docker",
        loads=True,
        reproduced="private",
        replays=replays,
        findings=[flag("New dependency")],
    )
    quoting = {"diagnosis": "bot fails in a run: KeyError: 'private'", "explanation": "private"}
    publisher.publish(publisher.stage(clone, evidence=proof, traceback="private", **quoting))
    body = github.pulls(clone)[0].body
    assert "private" not in body
    for fact in ("bot fails in a run", "1 completed, 1 inconclusive", "New dependency"):
        assert fact in body
