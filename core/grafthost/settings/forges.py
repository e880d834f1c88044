"""The `[[forges]]` tables."""

from typing import Self

from pydantic import field_validator, model_validator

from grafthost.common.addresses import Address
from grafthost.common.formats import Strict
from grafthost.errors import GraftError


class ForgeSettings(Strict):
    kind: str
    url: str  # of its front page
    api_url: str | None = None
    ssh_host: str | None = None
    always_pull_request: bool = False
    statuses: bool = True

    @field_validator("url", "api_url")
    @classmethod
    def _is_on_the_web(cls, url: str) -> str:
        try:
            if Address.of(url).is_http:
                return url.rstrip("/")
        except GraftError:
            pass  # its message is about repos
        raise ValueError("must be an https:// URL with no credentials or query in it")

    @field_validator("ssh_host")
    @classmethod
    def _is_a_name(cls, host: str) -> str:
        if set(host) & set("/@: "):
            raise ValueError("must be a host's name alone, with no user, port or path")
        return host.lower()

    @model_validator(mode="after")
    def _keeps_the_token_encrypted(self) -> Self:
        if (
            self.api_url
            and Address.of(self.url).scheme == "https" != Address.of(self.api_url).scheme
        ):
            raise ValueError("api_url must be https://, as url is")
        return self

    def path_of(self, repo: Address) -> list[str] | None:
        """The repo's owner and name, if it is on this forge."""
        root = Address.of(self.url)
        if repo.scheme == "ssh" and repo.host in (root.host, self.ssh_host):
            return repo.folders
        return repo.folders[len(root.folders) :] if root.covers(repo) else None
