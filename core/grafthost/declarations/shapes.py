"""What the file may say."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from grafthost.common.formats import Strict
from grafthost.grants import VARIABLE_NAME, Grants
from grafthost.guards import credentials
from grafthost.repos.locations import Location
from grafthost.repos.options import Schedule
from grafthost.settings.models import FROM_ENVIRONMENT, FROM_SECRETS, Deployment
from grafthost.settings.policy import Policy
from grafthost.triggers.terms import Terms

_HOLDS_A_SECRET = re.compile(
    r"(key|secret|token|password|credentials|authorization)$", re.IGNORECASE
)


def _spelt(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Name = Annotated[
    str,
    _spelt(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "use up to 64 of A-Z, a-z, 0-9, `.`, `-` and `_`"),
]
SecretName = Annotated[str, _spelt(VARIABLE_NAME, "give the name of a stored secret, such as HOOK")]


class DeclaredHook(Terms):
    source: str = "github"
    secret: SecretName | None = None


class DeclaredAgent(Location):
    schedules: list[Schedule] | None = Field(None, max_length=64)
    hooks: dict[Name, DeclaredHook] = {}
    grants: Grants = Grants()
    policy: Policy = Policy()


class Declaration(Strict):
    """A part that is left out is not this file's business, even when it prunes."""

    team: str | None = None
    policy: Policy = Policy()  # for each of its agents
    agents: dict[Name, DeclaredAgent] | None = Field(None, max_length=1000)
    model_list: list[Deployment] | None = None
    model_map: dict[str, str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, given: Any) -> Any:
        for place, text in _texts(given, ()):
            is_key = place[:1] == ("model_list",) and _HOLDS_A_SECRET.search(place[-1])
            if is_key and not text.startswith((FROM_SECRETS, FROM_ENVIRONMENT)):
                advice = f'write "{FROM_SECRETS}NAME" or "{FROM_ENVIRONMENT}NAME"'
                raise ValueError(f"{'.'.join(place)} must not hold the key itself: {advice}")
            if any(credentials.find(text)):
                advice = "store it with `graft secret set NAME`, and give that name"
                raise ValueError(f"{'.'.join(place)} holds a credential: {advice}")
        return given

    @property
    def model_secrets(self) -> list[str]:
        params = [each.litellm_params for each in self.model_list or ()]
        texts = (text for _, text in _texts(params, ()))
        return [text.removeprefix(FROM_SECRETS) for text in texts if text.startswith(FROM_SECRETS)]


def _texts(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(each, (*place, str(key)))
