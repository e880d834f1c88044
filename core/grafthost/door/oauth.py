"""OAuth 2 credentials, and the access tokens that the host gets for them."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import quote_plus

import httpx2
from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from grafthost.common.folders import digest
from grafthost.common.formats import Strict, parse_json, validate
from grafthost.errors import GraftError, Unavailable
from grafthost.grants.origins import Origin

MARGIN_SECONDS = 120  # a request may take this long
_SIGNS = {"token_url", "client_id", "client_secret", "refresh_token"}


def is_credential(value: str) -> bool:
    """A faulty one counts too, or it would be sent whole, as if it were a token."""
    return value.startswith("{") and any(f'"{key}"' in value for key in _SIGNS)


def _safe_url(url: str) -> str:
    origin = Origin.of(url)
    if not url.startswith("https://") and not (origin.address and origin.address.is_loopback):
        raise ValueError("it must begin with https://")
    return url


class Rejected(Unavailable):
    """Only a person can mend it."""


class Issued(BaseModel):
    access_token: str = Field(pattern="^[ -~]+$")
    refresh_token: str | None = None
    expires_in: float | None = Field(None, ge=0, allow_inf_nan=False)

    @property
    def lifetime(self) -> timedelta:
        seconds = 3600 if self.expires_in is None else min(self.expires_in, 30 * 86_400)
        return timedelta(seconds=seconds - min(MARGIN_SECONDS, seconds / 2))


class Credential(Strict):
    token_url: Annotated[str, AfterValidator(_safe_url)]
    client_id: str
    client_secret: str | None = Field(None, repr=False)
    refresh_token: str | None = Field(None, repr=False)  # without it, the client's own credentials
    scope: str | None = None
    parameters: dict[str, str] = {}
    client_auth: Literal["body", "basic"] = "body"

    @model_validator(mode="after")
    def _has_a_proof(self) -> Self:
        if not (self.refresh_token or self.client_secret):
            raise ValueError("it needs a refresh_token, a client_secret or both")
        return self

    @classmethod
    def of(cls, value: str) -> Self:
        what = "this OAuth credential"
        try:
            return validate(cls, parse_json(value, what), what)
        except GraftError as error:
            raise Rejected("credential", str(error)) from None

    @property
    def source(self) -> str:
        """A new client secret leaves the tokens good."""
        return digest(self.model_dump(exclude={"client_secret", "client_auth"}))

    async def exchange(self, client: httpx2.AsyncClient, refresh_token: str | None) -> Issued:
        """No error repeats the server's words, which could quote what it was sent."""
        grant = "refresh_token" if refresh_token else "client_credentials"
        form = {"grant_type": grant, "refresh_token": refresh_token, "scope": self.scope}
        basic = quote_plus(self.client_id), quote_plus(self.client_secret or "")
        if self.client_auth == "body":
            form |= {"client_id": self.client_id, "client_secret": self.client_secret}
        response = await client.post(
            self.token_url,
            data=self.parameters | {name: value for name, value in form.items() if value},
            auth=basic if self.client_auth == "basic" else httpx2.USE_CLIENT_DEFAULT,
            headers={"accept": "application/json"},
        )
        with suppress(ValidationError):
            return Issued.model_validate_json(response.content if response.is_success else b"")
        code = re.search(r'"error"\s*:\s*"([a-z_]{1,40})"', response.text)
        said = f"{Origin.of(self.token_url)} answered {code[1] if code else response.status_code}"
        # Some servers refuse with a 200.
        is_refusal = response.status_code in (400, 401, 403) or (code and response.is_success)
        raise (Rejected if is_refusal else Unavailable)("credential", said)
