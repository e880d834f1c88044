"""Which host the command line points at, if any."""

import json
import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from grafthost.common import paths
from grafthost.common.addresses import is_loopback
from grafthost.common.token_text import clean_token
from grafthost.errors import GraftError


class Login(NamedTuple):
    url: str
    token: str
    authority: str | None = None  # the certificates to trust in place of the usual ones, as PEM
    is_session: bool = False  # the token was made by signing in

    @property
    def trust(self) -> ssl.SSLContext | bool:
        try:
            return ssl.create_default_context(cadata=self.authority) if self.authority else True
        except (ssl.SSLError, TypeError):
            raise GraftError("the authority's file must hold certificates in PEM form") from None


def current() -> Login | None:
    """`GRAFT_URL` comes before `graft login`. A stored token goes only to its own host."""
    if not (url := os.environ.get("GRAFT_URL")):
        return stored()
    url, login = normal_url(url), stored()
    known = login if login and login.url == url else Login(url, "")
    if not (token := os.environ.get("GRAFT_TOKEN") or known.token):
        raise GraftError(f"GRAFT_URL names {url}, so set GRAFT_TOKEN too, or unset it")
    return known._replace(token=clean_token(token))


def stored() -> Login | None:
    try:
        return Login(**json.loads(paths.login(paths.home()).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise GraftError("the stored login cannot be read; run `graft login URL` again") from None


def on_this_machine(home: Path) -> Login | None:
    """The host that serves this home. For Linux only."""
    from grafthost.common import folders  # which Windows cannot import

    card = paths.calling_card(home)
    is_served = card.exists() and folders.is_locked(card.parent)
    return Login(**json.loads(card.read_bytes())) if is_served else None


def store(login: Login) -> None:
    file = paths.login(paths.home())
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with paths.private_file(file) as to:
        to.write(json.dumps(login._asdict()).encode())


def normal_url(text: str) -> str:
    text = text.strip()
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"https://{text}")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise GraftError("give the host's URL alone, with no credential or query")
        if parts.scheme == "http" and parts.hostname and not is_loopback(parts.hostname):
            raise GraftError(
                "plain HTTP would show the token to the network; use https://, or an SSH tunnel"
            )
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    raise GraftError("that is not a host's URL, such as https://graft.example.org")
