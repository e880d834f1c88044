"""Refs, history and outages, over each way of reaching a repo."""

import threading
import time

import pytest

from grafthost.repos.heads import Unreachable
from grafthost.repos.mirror import DEPTH
from grafthost.repos.remote import BranchMoved
from tests.support.forges import Clone, run


@pytest.fixture(params=["local", "protocol 2", "protocol 0"])
def remote(request, server):
    """A repo with more history than a first fetch takes. Commit N holds the number N."""
    server.protocol_2 = request.param == "protocol 2"
    remote = server.repo(branch="trunk")
    if request.param == "local":
        remote.url = remote.git("remote", "get-url", "origin")
    script = "".join(
        f"commit refs/heads/trunk\ncommitter Ada <a@example.org> {number} +0000\ndata 0\n"
        f"M 644 inline n\ndata {len(str(number))}\n{number}\n"
        for number in range(1, DEPTH + 21)
    )
    run("git", "fast-import", input=script, cwd=remote.folder)
    remote.git("reset", "--hard")
    remote.git("push", "origin", "trunk")
    return remote


def test_a_first_fetch_takes_recent_history_and_a_patch_can_be_pushed_from_it(new_store, remote):
    store = new_store()
    pin = store.pin(remote.url)
    mirror = store.mirror(pin)
    assert (pin.branch, len(mirror.history(pin.commit, 1000))) == ("trunk", DEPTH - 1)
    assert (store.why_no_push(remote.url), remote.head) == (None, pin.commit)

    patch, rival = (mirror.edit(pin.commit, {"n": text}, "Patch") for text in (b"patch", b"rival"))
    mirror.push("trunk", pin.commit, patch)
    with pytest.raises(BranchMoved):
        mirror.push("trunk", pin.commit, rival)
    mirror.push("proposal", pin.commit, rival, create=True)
    with pytest.raises(BranchMoved):
        mirror.push("proposal", pin.commit, patch, create=True)
    assert (remote.head, store.pin(remote.url, "proposal").commit) == (patch, rival)
    assert (mirror.descends_from(patch, pin.commit), mirror.descends_from(patch, rival)) == (
        True,
        False,
    )


def test_pins_and_force_pushes_reach_past_the_history_that_is_held(new_store, remote):
    store = new_store()

    def number(ref=None):
        return int((store.tree(remote.url, ref) / "n").read_text())

    def commit(number):
        return remote.git("rev-parse", f"HEAD~{DEPTH + 20 - number}")

    assert number() == DEPTH + 20
    remote.git("tag", "--annotate", "--message=Old", "v1", commit(3))
    remote.git("push", "origin", "v1")
    assert [number("v1"), number(commit(8)), number(commit(12)[:9])] == [3, 8, 12]
    remote.git("reset", "--hard", commit(15))
    remote.commit({"other": "file"})
    assert number() == 15
    assert "tag or commit" in store.why_no_push(remote.url, "v1")
    assert store.refusal(remote.url, "0" * 40).startswith("ref: ")
    assert "did you mean 'trunk'" in store.refusal(remote.url, "trunc")


def test_links_and_executable_bits_are_kept(new_store, server):
    remote = server.repo({"run.sh": "echo"})
    (remote.folder / "run.sh").chmod(0o755)
    (remote.folder / "link").symlink_to("run.sh")
    remote.commit({})
    tree = new_store().tree(remote.url)
    assert ((tree / "link").is_symlink(), (tree / "link").stat().st_mode & 0o777) == (True, 0o755)


def test_an_empty_repo_and_a_head_that_names_no_branch(new_store, server):
    store, remote = new_store(), server.repo()
    assert store.refusal(remote.url).startswith("empty: ")
    remote.git("switch", "--create", "develop")
    remote.branch = "develop"
    commit = remote.commit({"a": "1"})
    assert (store.pin(remote.url).commit, store.pin(remote.url).branch) == (commit, "develop")


def test_a_shallow_checkout_can_be_a_remote(new_store, tmp_path):
    origin = Clone.of_bare(tmp_path / "origin.git")
    for text in "12":
        origin.commit({"a": text})
    run("git", "clone", "--depth=1", f"file://{origin.url}", tmp_path / "shallow")
    assert (new_store().tree(str(tmp_path / "shallow")) / "a").read_text() == "2"


def test_a_partial_clone_that_lacks_a_file_says_so(new_store, tmp_path):
    origin = Clone.of_bare(tmp_path / "origin.git")
    origin.commit({"a": "1"})
    run("git", "-C", origin.url, "config", "uploadpack.allowFilter", "true")
    run("git", "clone", "--bare", "--filter=blob:none", f"file://{origin.url}", tmp_path / "part")
    assert "if it is a partial clone" in new_store().refusal(str(tmp_path / "part"))


def test_a_warm_ref_check_is_one_request_on_the_same_connection(new_store, server):
    store, remote = new_store(), server.repo({"a": "1"})
    store.pin(remote.url)
    cold = len(server.requests)
    store.pin(remote.url)
    assert (len(server.requests) - cold, len({port for *_, port in server.requests})) == (1, 1)


@pytest.mark.parametrize(
    "answer",
    [
        (503, {}, b""),
        (200, {"content-type": "text/html"}, b"<p>Back soon"),
        (200, {"content-type": "text/plain"}, b"Back soon"),
        (200, {"content-type": "application/x-git-upload-pack-advertisement"}, b"00ffcut"),
        (302, {"location": "/round/info/refs"}, b""),
    ],
)
def test_an_outage_offers_the_last_fetched_commit_even_after_a_restart(new_store, server, answer):
    remote = server.repo({"a": "1"})
    fetched = new_store().pin(remote.url)
    server.fault = lambda _: answer
    with pytest.raises(Unreachable, match="cannot reach") as outage:
        new_store().pin(remote.url)
    assert outage.value.last_fetched == fetched


def test_a_remote_that_hangs_is_waited_for_once(new_store, server):
    store, remote, back = new_store(timeout_seconds=1.5), server.repo({"a": "1"}), threading.Event()
    pin = store.pin(remote.url)
    server.fault = lambda _: not back.wait(60)
    asked, began = len(server.requests), time.monotonic()
    for _ in range(3):
        assert "Timeout" in store.refusal(remote.url)
    assert (len(server.requests) - asked, time.monotonic() - began < 10) == (1, True)
    back.set()
    store.git.expire([remote.url])
    assert store.pin(remote.url) == pin


def test_a_check_that_was_under_way_at_a_push_is_not_remembered(new_store, server):
    store, remote = new_store(fresh_seconds=3600), server.repo({"a": "1"})
    server.fault = lambda _: store.git.expire([remote.url])
    store.pin(remote.url)
    server.fault = None
    commit = remote.commit({"a": "2"})
    assert store.pin(remote.url).commit == commit
    remote.commit({"a": "3"})
    assert store.pin(remote.url).commit == commit


def test_a_server_of_plain_files_will_do(new_store, server):
    remote = server.repo({"a": "1"})
    run("git", "-C", f"{remote.folder}.git", "update-server-info")

    def as_a_file(path):
        file = server.folder / path.partition("?")[0][1:]
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, b"")

    server.fault = as_a_file
    assert (new_store().tree(remote.url) / "a").read_text() == "1"


def test_the_locks_of_a_killed_writer_do_not_stop_the_next(new_store, server):
    store, remote = new_store(), server.repo({"a": "1"})
    mirror = store.mirror(store.pin(remote.url)).folder
    commit = remote.commit({"a": "2"})
    left = [
        mirror / name for name in (f"refs/heads/{commit}.lock", "objects/tmp_pack_x", "writing")
    ]
    for file in left:
        file.touch()
    assert (store.pin(remote.url).commit, [file for file in left if file.exists()]) == (commit, [])
