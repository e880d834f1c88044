"""Which forge a repo is on."""

import re
from pathlib import Path

import pytest

from grafthost.common.addresses import Address
from grafthost.errors import GraftError
from grafthost.forges.gitea import Gitea
from grafthost.forges.github import GitHub
from grafthost.forges.gitlab import GitLab
from grafthost.repos.sources import Pin, Source
from grafthost.settings import Settings
from grafthost.settings.forges import ForgeSettings
from tests.support import repos

FILES = {"agent.py": "broken"}
MANUAL = (Path(__file__).parents[2] / "docs/reference/repairs.md").read_text()


@pytest.mark.parametrize(
    ("kind", "url", "api_url"),
    [
        (GitHub, GitHub.public_url, "https://api.github.com"),
        (GitHub, "https://acme.ghe.com", "https://api.acme.ghe.com"),
        (GitHub, "https://github.acme.example", "https://github.acme.example/api/v3"),
        (GitLab, GitLab.public_url, "https://gitlab.com/api/v4"),
        (Gitea, "https://acme.example/git", "https://acme.example/git/api/v1"),
    ],
)
def test_the_api_is_found_from_the_front_page(kind, url, api_url):
    assert kind.api_url(url) == api_url


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://ACME.example:443/git/team/bot.git", ["team", "bot"]),
        ("git@acme.example:team/bot.git", ["team", "bot"]),
        ("ssh://git@ssh.acme.example:2222/team/sub/bot", ["team", "sub", "bot"]),
        ("https://acme.example/gitlab/team/bot", None),
        ("http://acme.example/git/team/bot", None),
        ("https://acme.example:8443/git/team/bot", None),
        ("https://acme.example.org/git/team/bot", None),
        ("https://ssh.acme.example/git/team/bot", None),
    ],
)
def test_a_repo_is_on_the_forge_that_its_url_names(url, path):
    forge = ForgeSettings(
        kind="gitea", url="https://acme.example/git/", ssh_host="SSH.acme.example"
    )
    assert forge.path_of(Address.of(url)) == path


def test_a_public_forge_needs_only_the_git_token(github, publisher_for, caplog):
    kinds = [type("Public", (GitHub,), {"public_url": github.url})]
    clone, publisher = github.repo(FILES), publisher_for(github, named=False, kinds=kinds)
    github.protect(clone)
    assert publisher.stage(clone).destination.kind == "pull_request"

    pin, asked = publisher.pin(clone), len(github.calls)
    without = publisher_for(github, named=False, kinds=kinds, git={"tokens": {}})
    without.report(pin)
    assert without.destination(pin).reason == f"`git.tokens` has no token for {clone.url}"
    assert (len(github.calls), caplog.text) == (asked, "")


def test_a_repo_reached_by_ssh_uses_the_token_for_its_web_url(gitlab, publisher_for):
    clone = gitlab.repo(FILES)
    gitlab.protect(clone)
    pin = Pin(
        source=Source(url=f"git@127.0.0.1:{clone.name}.git"), commit=clone.head, branch="main"
    )
    assert publisher_for(gitlab).destination(pin).reason == "main is protected"


def test_a_credential_helper_serves_too(gitea, publisher_for, tmp_path):
    answer = f"echo username={gitea.gitea.USER}; echo password={gitea.gitea.PASSWORD}"
    repos.write(tmp_path, {"gitconfig": f'[credential]\nhelper = "!f() {{ {answer}; }}; f"\n'})
    clone, publisher = gitea.repo(FILES), publisher_for(gitea, git={"tokens": {}})
    publisher.report(publisher.pin(clone))
    assert list(gitea.statuses(clone, clone.head)) == ["graft"]


def test_statuses_can_be_turned_off(github, publisher_for):
    publisher = publisher_for(github, statuses=False)
    publisher.report(publisher.pin(github.repo(FILES)))
    assert github.calls == []


def test_an_unknown_kind_is_named_with_the_nearest(github, publisher_for):
    with pytest.raises(GraftError, match="unknown kind 'gitae'; did you mean 'gitea'"):
        publisher_for(github, kind="gitae")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('url = "git.example"', "url: must be an https:// URL"),
        ('url = "https://ada:s3cret@git.example"', "url: must be an https:// URL"),
        ('url = "https://git.example"\napi_url = "http://git.example"', "api_url must be https"),
        ('url = "https://git.example"\nssh_host = "git@git.example"', "name alone"),
        ('url = "https://git.example"\nstatus = false', "did you mean 'statuses'"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, lines, said):
    repos.write(tmp_path, {"graft.toml": f'[[forges]]\nkind = "gitea"\n{lines}\n'})
    with pytest.raises(GraftError, match=said) as caught:
        Settings.load(tmp_path)
    assert "s3cret" not in str(caught.value)


def test_the_manuals_example_loads_with_a_byte_order_mark_and_crlf(tmp_path):
    example = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[0]
    repos.write(tmp_path, {"graft.toml": "\ufeff" + example.replace("\n", "\r\n")})
    assert [each.kind for each in Settings.load(tmp_path).forges] == ["gitea", "github"]
