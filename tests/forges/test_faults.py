"""Forges that misbehave, and where the token may go."""

import json
import time

import pytest

from grafthost.errors import Unavailable
from grafthost.forges import api
from grafthost.repos.sources import Pin, Source
from tests.support import services
from tests.support.forge_apis import JSON

FILES = {"agent.py": "broken"}


def on_post(*answer):
    return lambda method, path: answer if method == "POST" else None


@pytest.mark.parametrize(
    ("answer", "kind", "said"),
    [
        ((401, JSON, b"{}"), "push", "FORGE_TOKEN, which is wrong or has expired"),
        ((403, JSON, b'{"error": "insufficient_scope"}'), "push", "insufficient_scope"),
        ((404, JSON, b"{}"), "push", "finds nothing"),
        ((403, {"x-ratelimit-remaining": "0"}, b""), "pull_request", "HTTP 403"),
        ((502, {}, b"<html>"), "pull_request", "HTTP 502"),
        ((200, {}, b"<html>Sign in"), "pull_request", "does not answer as its API should"),
        ((200, JSON, b" " * (api.MAX_BYTES + 1)), "pull_request", "went past"),
        ((302, {"location": "/api/v3/again"}, b""), "pull_request", "TooManyRedirects"),
    ],
    ids=lambda each: each if isinstance(each, str) else str(each[0]),
)
def test_the_reviewer_is_told_when_protection_is_unknown(github, publisher_for, answer, kind, said):
    github.before = lambda *_: answer
    destination = publisher_for(github).stage(github.repo(FILES)).destination
    assert destination.kind == kind
    assert destination.reason.startswith("it is not known whether main is protected")
    assert said in destination.reason


@pytest.mark.parametrize("answer", [(403, JSON, b"{}"), (500, {}, b""), (200, JSON, b"[]")])
def test_a_pull_request_that_was_not_opened_is_an_error_and_can_be_retried(
    github, publisher_for, answer
):
    clone, publisher = github.repo(FILES), publisher_for(github, always_pull_request=True)
    patch = publisher.stage(clone)
    github.before = on_post(*answer)
    with pytest.raises(Unavailable, match="is on the forge, but has no pull request"):
        publisher.publish(patch)
    github.before = lambda *_: None
    assert [publisher.publish(patch)] == [each.url for each in github.pulls(clone)]


def test_a_pull_request_whose_answer_was_lost_is_found(gitlab, publisher_for):
    clone, publisher = gitlab.repo(FILES), publisher_for(gitlab, always_pull_request=True)
    gitlab.after = on_post(504, {}, b"")
    assert [publisher.publish(publisher.stage(clone))] == [each.url for each in gitlab.pulls(clone)]


def test_a_renamed_repo_is_followed_and_a_post_stays_a_post(github, publisher_for):
    old, new, publisher = github.repo(FILES), github.repo(FILES), publisher_for(github)
    github.before = lambda _, path: (
        old.name in path and (301, {"location": path.replace(old.name, new.name)}, b"")
    )
    publisher.report(publisher.pin(old))
    assert github.statuses(new, old.head) == {"graft": (False, "It does not load")}


def test_a_redirect_to_another_server_is_not_followed(github, gitlab, publisher_for, caplog):
    publisher = publisher_for(github)
    github.before = lambda _, path: (307, {"location": gitlab.url + path}, b"")
    publisher.report(publisher.pin(github.repo(FILES)))
    assert gitlab.calls == []
    assert "no commit status was set" in caplog.text
    assert "redirects to another server" in caplog.text


def test_a_token_that_the_forge_repeats_reaches_no_message(github, publisher_for, caplog):
    caplog.set_level("DEBUG")
    publisher = publisher_for(github)
    github.before = lambda *_: (422, JSON, json.dumps({"got": github.calls[-1][2]}).encode())
    pin = publisher.pin(github.repo(FILES))
    publisher.report(pin)
    said = caplog.text + publisher.destination(pin).reason
    assert said.count("Bearer ***") == 2
    assert github.token not in said


@pytest.mark.parametrize("token", ["", "sec\nret", "sécret"])
def test_a_token_that_cannot_be_sent_is_named_and_not_shown(
    github, publisher_for, monkeypatch, caplog, token
):
    publisher = publisher_for(github)
    pin = publisher.pin(github.repo(FILES))
    monkeypatch.setenv("FORGE_TOKEN", token)
    publisher.report(pin)
    assert "FORGE_TOKEN" in caplog.text
    assert "cret" not in caplog.text
    assert github.calls == []


def test_a_forge_that_is_down_costs_only_a_line_in_the_log(github, publisher_for, caplog):
    publisher = publisher_for(github, api_url=f"http://127.0.0.1:{services.free_port()}")
    publisher.report(publisher.pin(github.repo(FILES)))
    assert "no commit status was set: cannot reach 127.0.0.1" in caplog.text


def test_a_forge_that_hangs_is_given_up_on(github, publisher_for, monkeypatch, caplog):
    monkeypatch.setattr(api, "SECONDS", 0.1)
    publisher = publisher_for(github)
    github.before = lambda *_: time.sleep(1)
    publisher.report(publisher.pin(github.repo(FILES)))
    assert "TimeoutError" in caplog.text


def test_a_strangers_skill_does_not_get_the_operators_token(github, publisher_for):
    agent, skill = github.repo(FILES), github.repo(FILES)
    pin = Pin(source=Source(url=skill.url, named_by=agent.url), commit=skill.head, branch="main")
    publisher = publisher_for(github)
    publisher.report(pin)
    assert "`git.shared`" in publisher.destination(pin, is_revert=True).reason
    assert github.calls == []
    publisher_for(github, git={"shared": [skill.url]}).report(pin)
    assert list(github.statuses(skill, skill.head)) == ["graft"]


def test_a_token_for_one_owner_is_not_used_for_another(github, publisher_for, caplog):
    clone = github.repo(FILES)
    tokens = {f"{github.url}/other": "os.environ/FORGE_TOKEN"}
    pin = Pin(source=Source(url=clone.url), commit=clone.head, branch="main")
    publisher_for(github, git={"tokens": tokens}).report(pin)
    assert github.calls == []
    assert "needs a token: set `git.tokens`" in caplog.text
