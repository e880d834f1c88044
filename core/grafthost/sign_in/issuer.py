"""Graft as a client of the provider: discovery, the code flow with PKCE, and ID tokens."""

import base64
import hashlib
import os
import ssl
import time
from typing import Annotated, Any
from urllib.parse import quote_plus

import httpx
from pydantic import AfterValidator, BaseModel

from grafthost.common.formats import parse_json, validate
from grafthost.errors import GraftError, Unauthorized, Unavailable
from grafthost.settings.access import Oidc, private_channel
from grafthost.settings.models import FROM_ENVIRONMENT

TIMEOUT_SECONDS, DISCOVERY_SECONDS, CLOCK_SKEW_SECONDS = 10, 300, 60
# Only those with a public key: not `none`, nor any that a client's own secret could sign.
ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
Endpoint = Annotated[str, AfterValidator(private_channel)]
Claims = dict[str, Any]


class Discovery(BaseModel):
    issuer: str
    authorization_endpoint: Endpoint
    token_endpoint: Endpoint
    jwks_uri: Endpoint
    userinfo_endpoint: Endpoint | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


class _Keys(BaseModel):
    keys: list[Claims]


class Issuer:
    def __init__(self, settings: Oidc, redirect_uri: str) -> None:
        self._settings = settings
        self._url = (settings.issuer or "").rstrip("/")
        self._client = {"client_id": settings.client_id, "redirect_uri": redirect_uri}
        self._discovered: tuple[float, Discovery] | None = None

    async def authorization_url(self, state: str, nonce: str, verifier: str) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = {
            **self._client,
            "response_type": "code",
            "scope": " ".join(dict.fromkeys(["openid", *self._settings.scopes])),
            "state": state,
            "nonce": nonce,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        return str(
            httpx.URL((await self._discover()).authorization_endpoint).copy_merge_params(query)
        )

    async def claims(self, code: str, nonce: str, verifier: str) -> Claims:
        """What the provider vouches for, about the person to whom it gave the code."""
        known = await self._discover()
        tokens = await self._exchange(known, code, verifier)
        # Fetched each time, as sign-ins are few and keys rotate.
        keys = validate(_Keys, await self._ask("GET", known.jwks_uri), "the provider's keys").keys
        claims = self._verified(str(tokens.get("id_token")), keys, known.issuer)
        if claims["nonce"] != nonce:
            raise Unauthorized("the ID token is for another sign-in")
        if claims.get("azp", self._settings.client_id) != self._settings.client_id:
            raise Unauthorized("the ID token is for another client")
        wanted = {self._settings.name_claim, *(rule.claim for rule in self._settings.admit)}
        if not known.userinfo_endpoint or wanted <= claims.keys():
            return claims
        # Some providers keep their ID tokens short.
        bearer = {"authorization": f"Bearer {tokens.get('access_token')}"}
        more = await self._ask("GET", known.userinfo_endpoint, headers=bearer)
        if more.get("sub") != claims["sub"]:
            raise Unauthorized("the provider described another person than its ID token does")
        if more.get("email") != claims.get("email", more.get("email")):
            more.pop("email_verified", None)  # it speaks of another address
        return more | claims

    async def _discover(self) -> Discovery:
        if self._discovered is None or self._discovered[0] < time.monotonic():
            document = await self._ask("GET", f"{self._url}/.well-known/openid-configuration")
            known = validate(Discovery, document, "the provider's discovery document")
            if known.issuer.rstrip("/") != self._url:
                raise Unavailable(
                    "oidc", f"the provider calls itself {known.issuer[:200]}; correct `oidc.issuer`"
                )
            self._discovered = time.monotonic() + DISCOVERY_SECONDS, known
        return self._discovered[1]

    async def _exchange(self, known: Discovery, code: str, verifier: str) -> Claims:
        form = {
            **self._client,
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": verifier,
        }
        login = None
        if reference := self._settings.client_secret:
            variable = reference.removeprefix(FROM_ENVIRONMENT)
            if not (secret := os.environ.get(variable, "").strip()):
                raise Unavailable(
                    "oidc", f"{variable} is not set, and `oidc.client_secret` names it"
                )
            if "client_secret_basic" in known.token_endpoint_auth_methods_supported:
                login = quote_plus(self._settings.client_id), quote_plus(secret)
            else:
                form["client_secret"] = secret
        return await self._ask("POST", known.token_endpoint, data=form, auth=login)

    def _verified(self, token: str, keys: list[Claims], issuer: str) -> Claims:
        import jwt  # slow to import

        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                raise Unauthorized("the ID token is not signed with a public key")
            signing = [each for each in keys if each.get("use", "sig") == "sig"]
            named = [each for each in signing if header.get("kid") in (None, each.get("kid"))]
            if len(named) != 1:
                raise Unauthorized("the ID token names none of the provider's keys")
            return jwt.decode(
                token,
                jwt.PyJWK(named[0], named[0].get("alg", header["alg"])),
                algorithms=[header["alg"]],
                audience=self._settings.client_id,
                issuer=issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "iat", "sub", "nonce"]},
            )
        except jwt.PyJWTError as error:
            raise Unauthorized(f"the ID token is not valid: {error}") from None

    async def _ask(self, method: str, url: str, **options: Any) -> Claims:
        try:
            async with httpx.AsyncClient(
                verify=ssl.create_default_context(), timeout=TIMEOUT_SECONDS
            ) as client:
                response = await client.request(method, url, **options)
            answer = parse_json(response.content, f"its answer, with HTTP {response.status_code},")
        except (httpx.HTTPError, GraftError) as error:
            raise Unavailable(
                "oidc", f"cannot use {url}: {str(error) or type(error).__name__}"
            ) from None
        if not isinstance(answer, dict):
            raise Unavailable("oidc", f"{url} does not answer with a JSON object")
        if not response.is_success:
            why = str(answer.get("error", f"HTTP {response.status_code}"))[:100]
            raise Unavailable("oidc", f"{url} refuses: {why}")
        return answer
