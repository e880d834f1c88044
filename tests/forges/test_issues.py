import json

import pytest

from grafthost.errors import GraftError
from grafthost.forges.issues import Wanted
from grafthost.repos.sources import Source
from tests.support.forge_apis import JSON
from tests.support.host import eventually


def lister(publisher, clone):
    forge = publisher.run(publisher.forges.of(Source.of(clone.url)))
    return lambda **wanted: publisher.run(forge.issues(Wanted(**wanted)))


def named(publisher, clone, *numbers):
    forge = publisher.run(publisher.forges.of(Source.of(clone.url)))
    return [publisher.run(forge.issue(number)) for number in numbers]


def numbers(issues):
    return [each.number for each in issues]


def test_issues_are_chosen_alike_on_every_forge_from_all_pages(publisher_for, forge):
    clone, forge.page_cap = forge.repo({"a": ""}), 5  # as Gitea's settings have it
    forge.file(clone, "Export crashes", "Café", ["bug", "easy, really"], "Big 1.0", "ada")
    forge.file(clone, "Import crashes", labels=["bug"])
    forge.file(clone, "Dark mode", milestone="Big 1.0")
    for title in ("Four", "Five", "Six", "Seven"):
        forge.file(clone, title)
    issues = lister(publisher := publisher_for(forge), clone)

    first, second, *_ = listed = issues()
    assert numbers(listed) == [1, 2, 3, 4, 5, 6, 7]
    assert named(publisher, clone, 1, 8) == [first, None]
    assert first.url.endswith("/issues/1")
    assert first[2:] == ("Export crashes", "Café", ["bug", "easy, really"], "Big 1.0", ["ada"])
    assert second[3:] == ("", ["bug"], None, [])
    for wanted, expected in [
        ({"labels": ["bug"]}, [1, 2]),
        ({"labels": ["bug", "easy, really"]}, [1]),
        ({"labels": ["bgu"]}, []),
        ({"labels": ["bug", "bgu"]}, []),
        ({"milestone": "Big 1.0"}, [1, 3]),
        ({"milestone": "Big 2.0"}, []),
        ({"assignee": "ada"}, [1]),
    ]:
        assert numbers(issues(**wanted)) == expected, wanted
    eventually(lambda: numbers(issues(search="crashes")) == [1, 2])  # Gitea indexes them later
    assert numbers(issues(search="crashes", milestone="Big 1.0")) == [1]


def test_githubs_pull_requests_and_other_repos_are_left_out(publisher_for, github):
    clone, other, github.page_cap = github.repo({"a": ""}), github.repo({"a": ""}), 2
    github.file(clone, "Crash")
    for _ in range(3):  # so the first page has nothing else
        github.file(clone, "Crash fixed", pull_request={"url": ""})
        github.file(other, "Crash")
    github.file(clone, "Crash", state="closed")
    issues = lister(publisher := publisher_for(github), clone)
    assert named(publisher, clone, 2, 5) == [None, None]
    assert numbers(issues()) == numbers(issues(search=f"Crash repo:{other.name}")) == [1]
    issues(labels=["good first"], assignee="ada", search="Crash")
    asked = "is%3Aissue+is%3Aopen+assignee%3A%22ada%22+label%3A%22good+first%22+Crash"
    assert asked in github.calls[-1][1]


def test_gitlabs_confidential_issues_are_left_out(publisher_for, gitlab):
    clone = gitlab.repo({"a": ""})
    gitlab.file(clone, "A hole", confidential=True)
    gitlab.file(clone, "A typo")
    gitlab.file(clone, "Mended", state="closed")
    assert numbers(lister(publisher := publisher_for(gitlab), clone)()) == [2]
    assert named(publisher, clone, 1, 3) == [None, None]


def test_a_list_without_an_end_is_refused(publisher_for, gitlab):
    def endless(method, target):
        page = [{"iid": len(gitlab.calls), "web_url": "", "title": ""}] * 500
        return 200, JSON, json.dumps(page).encode()

    clone, gitlab.before = gitlab.repo({"a": ""}), endless
    with pytest.raises(GraftError, match="2,000 or more open issues"):
        lister(publisher_for(gitlab), clone)()
