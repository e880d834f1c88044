import pytest
from hypothesis import given
from hypothesis import strategies as st

from grafthost.guards.masking import Masker

SENSITIVE = {
    "ada.l@example.org": "<EMAIL_1>@example.org",
    "4111 1111 1111 1111": "<CARD_1>",
    "GB82 WEST 1234 5698 7654 32": "<IBAN_1>",
    "078-05-1120": "<SSN_1>",
    "+44 20 7946 0958": "<PHONE_1>",
    "(202) 555-0147": "<PHONE_1>",
    "8.8.4.4": "<IP_1>",
    "ghp_" + "a1" * 18: "<SECRET_1>",
    "postgresql://me:hunter2@db/x": "postgresql://me:<SECRET_1>@db/x",
}
WORDS = st.lists(st.sampled_from(["see", "née", "\n", "ok,"])).map(" ".join)


@given(WORDS, st.sampled_from(sorted(SENSITIVE)), WORDS)
def test_a_value_gets_one_placeholder_and_nothing_else_changes(before, value, after):
    text = "{before} {0} {after} {0}"
    masked = text.format(SENSITIVE[value], before=before, after=after)
    assert Masker().mask(text.format(value, before=before, after=after)) == masked


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04 10:55:56",
        "1799060156000",
        "v1.2.3.4",
        "192.168.0.1",
        "4111 1111 1111 1112",
        "sk-learn-style-of-naming-things",
    ],
)
def test_versions_ids_and_times_are_left_alone(text):
    assert Masker().mask(text) == text


def test_code_keeps_its_addresses():
    assert (
        Masker().mask("TO = 'a@example.org'; password = 'hunter22'", is_code=True)
        == "TO = 'a@example.org'; password = '<SECRET_1>'"
    )
