"""What a standing grant covers."""

from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.common.formats import validate
from grafthost.door.messages import HttpRequest, McpRequest
from grafthost.errors import GraftError
from grafthost.grants import Grants, Requests
from grafthost.grants.standing import Scope

GRANTS = Grants(allowed=["POST api.example.org/issues/*/comments", "tool:note mcp.example.org/mcp"])
PATHS = st.lists(
    st.sampled_from(["a", "7", "/", "..", ".", "*", "%2f", "%2e", "?", "#", ";", "\\", " ", "é"])
).map("".join)


def is_allowed(url, method="POST", **more):
    scope = HttpRequest(method=method, url=url, **more).scope
    return bool(scope and GRANTS.allowing(scope))


def test_it_covers_its_own_method_host_and_path():
    url = "https://api.example.org/issues/7/comments"
    assert is_allowed(url)
    assert is_allowed(url.replace("api.example.org", "API.example.org:443"))
    assert not is_allowed(url, "DELETE")
    assert not is_allowed(url, headers=[("x-http-method-override", "DELETE")])
    assert not is_allowed(url, body="text=hi&%5Fmethod=DELETE")
    others = [url + "?as=admin", url + "/1", url + "/../close", url.replace("https", "http")]
    others += [url.replace("7", part) for part in ("", "..", "%2e%2e", "7%2fclose", "7/8", "..;")]
    assert list(filter(is_allowed, others)) == []


def test_it_covers_one_tool_of_an_mcp_server():
    note, drop = (
        McpRequest(url="https://mcp.example.org/mcp", headers=[], tool=tool).scope
        for tool in ("note", "drop")
    )
    assert (GRANTS.allowing(note), GRANTS.allowing(drop)) == (note.alone, None)


@given(PATHS)
def test_a_star_stands_for_one_plain_part(part):
    scope = HttpRequest(method="POST", url=f"https://api.example.org/issues/{part}/comments").scope
    if scope and GRANTS.allowing(scope):
        _, first, middle, last = unquote(scope.target).split("/")
        assert (first, last, bool(middle.strip("."))) == ("issues", "comments", True)


@given(PATHS, PATHS)
def test_what_is_offered_covers_that_write_and_no_other(path, other):
    one, another = (
        HttpRequest(method="PUT", url=f"https://example.org/{each}").scope for each in (path, other)
    )
    if one and another and one.alone:
        assert Scope.of(one.alone).covers(one)
        assert Scope.of(one.alone).covers(another) == (one == another)


@pytest.mark.parametrize(
    ("grants", "advice"),
    [
        ({"allowed": ["api.example.org/issues"]}, "such as 'POST api"),
        ({"tunnels": {"DB": {"to": "db.internal"}}}, "such as db.internal:5432"),
        ({"tunnels": {"DB": {"to": "*.internal:5432"}}}, "one host and a port"),
        ({"secrets": {"TOKEN": {}}}, "name the hosts"),
    ],
)
def test_a_faulty_grant_is_explained(grants, advice):
    with pytest.raises(GraftError, match=advice):
        validate(Grants, grants, "the grant")


def test_it_is_revoked_in_any_spelling():
    left = GRANTS.minus(Requests(allowed=["POST https://API.example.org/issues/*/comments"]))
    assert left.allowed == ["tool:note mcp.example.org/mcp"]
