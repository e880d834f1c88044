from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.common.addresses import Address
from grafthost.errors import GraftError
from grafthost.repos.sources import Source


@pytest.mark.parametrize(
    ("text", "url", "ref", "path"),
    [
        ("git+https://example.org/s.git@v1", "https://example.org/s.git", "v1", ""),
        (
            "https://example.org/s.git@team/topic#subdirectory=a/b",
            "https://example.org/s.git",
            "team/topic",
            "a/b",
        ),
        ("git+ssh://git@example.org/s.git", "ssh://git@example.org/s.git", None, ""),
        ("git@example.org:s.git@main", "git@example.org:s.git", "main", ""),
        ("git+file:///srv/my%20skill", "/srv/my skill", None, ""),
    ],
)
def test_a_skill_is_named_as_pip_names_it(text, url, ref, path):
    assert Source.from_requirement(text) == Source(url=url, ref=ref, path=path)


PIECES = [
    "git+",
    "https://",
    "ssh://",
    "file://",
    "/",
    "..",
    "@",
    ":",
    "#subdirectory=",
    "-o",
    "a",
    "[",
    " ",
    "%00",
    "\n",
]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_a_safe_source_or_a_clear_error(text):
    try:
        source = Source.from_requirement(text)
    except GraftError:
        return
    assert not source.url.startswith("-")
    assert source.url.isprintable()
    assert ".." not in source.path.split("/")
    assert not source.path.startswith("/")


@pytest.mark.parametrize(
    ("repo", "url", "meant"),
    [
        ("https://example.org/a/b.git", "../c.git", "https://example.org/a/c.git"),
        ("https://example.org/a/b", "../../x/c", "https://example.org/x/c"),
        ("https://example.org/a/b", "./c", "https://example.org/a/b/c"),
        ("git@example.org:a/b.git", "../../x/c.git", "git@example.org:x/c.git"),
        ("/srv/a/.git", "../b", "/srv/b"),
    ],
)
def test_a_submodules_url_is_relative_as_in_git(repo, url, meant):
    assert Source.of(repo).neighbour(url) == Source(url=meant, named_by=repo)


@given(st.lists(st.sampled_from([*PIECES, "file:", "../", "./", "%2e", "\\", "?"])).map("".join))
def test_a_remote_repo_can_name_nothing_local_and_cannot_slip_out_of_a_prefix(text):
    for url in (text, f"https://example.org/a/{text}"):
        try:
            address = Address.of(Source.of("https://example.org/a/b").neighbour(url).url)
        except GraftError:
            continue
        assert address.scheme != "file"
        assert not address.host.startswith("-")
        assert ".." not in unquote(address.path).split("/")
