"""How people sign in, and how long records are kept."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from grafthost.common.addresses import is_loopback
from grafthost.common.formats import Strict
from grafthost.common.teams import TeamName
from grafthost.settings.models import FROM_ENVIRONMENT

Days = Annotated[float, Field(gt=0, le=36_600)]


def private_channel(url: str) -> str:
    """Codes and keys cross it, so it is HTTPS unless it stays on this machine."""
    parts = urlsplit(url)
    name, scheme = parts.hostname, parts.scheme
    if not (name and (scheme == "https" or (scheme == "http" and is_loopback(name)))):
        raise ValueError("must be an https:// URL")
    return url


class Admission(Strict):
    """Lets in those whose claim is or holds the value."""

    claim: str = Field(min_length=1)
    value: str = Field(min_length=1)
    role: Literal["admin", "reviewer", "caller", "viewer"]
    team: TeamName | None = None  # None for the whole host


class Oidc(Strict):
    issuer: Annotated[str, AfterValidator(private_channel)] | None = None
    client_id: str = ""
    client_secret: str | None = None
    scopes: list[str] = ["email", "profile"]
    name_claim: str = "email"
    hours: float = Field(8, gt=0, le=720)
    admit: list[Admission] = []

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.model_fields_set and not (self.issuer and self.client_id):
            raise ValueError("needs both issuer and client_id")
        if self.client_secret and not self.client_secret.startswith(FROM_ENVIRONMENT):
            raise ValueError('keep client_secret in a variable, and write "os.environ/NAME"')
        return self


class Retention(Strict):
    """None keeps them for good."""

    run_days: Days | None = None
    approval_days: Days | None = None
    audit_days: Days | None = None


class AccessSettings(Strict):
    oidc: Oidc = Oidc()
    retention: Retention = Retention()
