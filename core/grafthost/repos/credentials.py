"""The operator's credentials for one HTTP remote. They are only ever held in memory."""

import base64
import os
import shutil
import subprocess
from collections.abc import Callable

from grafthost.common.addresses import Address
from grafthost.errors import Unavailable
from grafthost.settings.git import ConfinedGit, GitSettings
from grafthost.settings.models import FROM_ENVIRONMENT

# GitHub's apps need this name. GitLab and Gitea take any.
TOKEN_USER = "x-access-token"
HELPER_SECONDS = 30
NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
Remember = Callable[[str], object]  # is told each password that the helper gives, in any thread


class Login:
    """The token with the longest prefix that fits, or else what git's credential helper gives."""

    def __init__(self, url: str, settings: GitSettings, remember: Remember | None = None) -> None:
        address = Address.of(url)
        fitting = [prefix for prefix in settings.tokens if Address.of(prefix).covers(address)]
        prefix = max(fitting, key=lambda each: len(Address.of(each).folders), default=None)
        self.origin = address.origin
        self._url = url
        self._remember = remember
        self._variable = prefix and settings.tokens[prefix].removeprefix(FROM_ENVIRONMENT)
        self._has_helper = not isinstance(settings, ConfinedGit)
        self._from_helper = ""
        helper = " or a git credential helper" if self._has_helper else ""
        self.advice = f"set `{settings.table}.tokens`{helper}"

    @property
    def name(self) -> str | None:
        """What to call the credentials in a message, if there are any."""
        if self._variable:
            return f"the token in {self._variable}"
        return "what git's credential helper gave" if self._from_helper else None

    @property
    def token(self) -> str:
        return self._pair().partition(":")[2]

    def headers(self) -> dict[str, str]:
        if self._variable and not self._pair():
            raise Unavailable(
                "credentials", f"{self._variable} is not set, and {self._url} needs it"
            )
        return {"authorization": f"Basic {_encode(pair)}"} if (pair := self._pair()) else {}

    def renew(self) -> dict[str, str]:
        """Ask the helper, again if need be, as what it gives may expire."""
        if self._has_helper and not self._variable:
            self._from_helper = _ask_helper(self._url)
            if self._remember and self.token:
                self._remember(self.token)
        return self.headers()

    def hide_in(self, text: str) -> str:
        """A server may repeat what it was sent."""
        for secret in filter(None, (_encode(self._pair()), self.token)):
            text = text.replace(secret, "***")
        return text

    def _pair(self) -> str:
        if not self._variable:
            return self._from_helper
        token = os.environ.get(self._variable, "").strip()
        return f"{TOKEN_USER}:{token}" if token and ":" not in token else token


def _ask_helper(url: str) -> str:
    """Graft never approves or rejects an answer, so the helper stores and forgets nothing."""
    if not (git := shutil.which("git")):
        return ""
    try:
        answer = subprocess.run(
            [git, "credential", "fill"],
            input=f"url={url}\n\n".encode(),
            env=os.environ | NO_PROMPTS,
            cwd="/",  # away from any repo's own configuration
            capture_output=True,
            timeout=HELPER_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable("credentials", f"git's credential helper hangs on {url}") from None
    fields = dict(line.partition("=")[::2] for line in os.fsdecode(answer.stdout).split("\n"))
    return f"{fields.get('username', '')}:{fields['password']}" if "password" in fields else ""


def _encode(pair: str) -> str:
    return base64.b64encode(os.fsencode(pair)).decode()
