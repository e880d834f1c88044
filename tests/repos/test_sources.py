import pytest
from hypothesis import given
from hypothesis import strategies as st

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
