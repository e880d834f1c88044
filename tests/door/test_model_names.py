"""Which of the host's models serves a name."""

import re

import pytest

from grafthost.door.model_names import ModelNames
from grafthost.errors import GraftError, Refused
from grafthost.settings import Settings
from tests.support import repos

MAP = '"gpt-4o" = "fast"\n"claude-*haiku*" = "fast"\n"claude-*" = "powerful"\n"text-*" = "fast"\n'


def load(folder, models, model_map="", encode=str.encode):
    entries = "".join(
        f'[[model_list]]\nmodel_name = "{name}"\nlitellm_params = {{ model = "openai/x" }}\n'
        for name in models.split()
    )
    repos.write(folder, {"graft.toml": encode(f"{entries}[model_map]\n{model_map}")})
    return ModelNames(Settings.load(folder))


@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
@pytest.mark.parametrize(
    ("requested", "model", "reason"),
    [
        ("claude-own", "claude-own", "named"),
        ("gpt-4o", "fast", "mapped"),
        ("claude-3-haiku-2024", "fast", "mapped by claude-*haiku*"),
        ("claude-opus-4", "balanced", "mapped by claude-*"),
        ("tier-fast", "fast", "named"),
        ("tier-powerful", "balanced", "stands in for an unset tier"),
    ],
)
def test_the_first_rule_that_fits_wins(tmp_path, encode, requested, model, reason):
    route = load(tmp_path, "fast balanced claude-own", MAP, encode).choose(requested)
    assert route == {"requested": requested, "model": model, "reason": reason}


def test_the_line_in_a_refusal_maps_the_name(tmp_path):
    with pytest.raises(Refused) as refusal:
        load(tmp_path, "fast balanced").choose("gpt-4.1")
    line = str(refusal.value).splitlines()[-1]
    assert load(tmp_path, "fast balanced", line).choose("gpt-4.1")["model"] == "balanced"


@pytest.mark.parametrize("requested", ["text-embedding-3-small", "tier-fast", "anything"])
def test_no_rule_guesses_a_chat_model_for_an_embedding(tmp_path, requested):
    with pytest.raises(Refused, match='mode = "embedding"'):
        load(tmp_path, "balanced", '"*" = "balanced"').choose(requested, embedding=True)


def test_each_kind_has_its_own_only_model(tmp_path):
    names = load(tmp_path, "local embedder")
    chosen = [names.choose("any", embedding=embedding)["model"] for embedding in (False, True)]
    assert chosen == ["local", "embedder"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [('"gpt-4o" = "balancd"', "did you mean 'balanced'?"), ('gpt-4.1 = "balanced"', "quote it")],
)
def test_a_bad_map_is_explained(tmp_path, line, cause):
    with pytest.raises(GraftError, match=re.escape(cause)):
        load(tmp_path, "balanced", line)
