"""What an operator lets one agent do. A repo can only ask."""

import ipaddress
import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from grafthost.errors import GraftError
from grafthost.folders import digest
from grafthost.formats import Strict, suggest

REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")  # ${NAME} or ${NAME:-default}
_PORTS = {"https": 443, "http": 80}
_HOST = re.compile(r"(\*\.)?[a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|[0-9a-f:.]+")


class Origin(NamedTuple):
    scheme: str
    host: str  # in a grant, it may begin with `*.`
    port: int

    @classmethod
    def of(cls, text: str) -> Self:
        """From a URL, or from a bare host, which means HTTPS."""
        parts = urlsplit(text if "://" in text else f"https://{text}")
        host = (parts.hostname or "").removesuffix(".")
        if parts.scheme not in _PORTS or parts.username or not _HOST.fullmatch(host):
            raise ValueError(
                f"{text[:200]!r} is not a host, such as api.example.org or http://127.0.0.1:3000"
            )
        return cls(parts.scheme, host, parts.port or _PORTS[parts.scheme])

    def covers(self, other: "Origin") -> bool:
        below = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        return (self.host == other.host or below) and (self.scheme, self.port) == (
            other.scheme,
            other.port,
        )

    @property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address("127.0.0.1" if self.host == "localhost" else self.host)
        except ValueError:
            return None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{'http://' * (self.scheme == 'http')}{host}{port}"


def _whole_origin(text: str) -> str:
    if "/" in text.rpartition("://")[2].rstrip("/"):
        raise ValueError(f"a grant covers a whole host, so leave the path out of {text!r}")
    return str(Origin.of(text))


OriginText = Annotated[str, AfterValidator(_whole_origin)]
VARIABLE_NAME = r"^[A-Za-z_][A-Za-z0-9_]{0,127}$"
VariableName = Annotated[str, Field(pattern=VARIABLE_NAME)]
Place = Literal["url", "body"]


class HostGrant(Strict):
    write: bool = False  # without it, each write waits for a person
    private: bool = False  # whether its name may lead to an address that is not public


class SecretGrant(Strict):
    hosts: list[OriginText] = Field(min_length=1)
    # Beside headers. A secret in a URL or a body could be published by the very host it is for.
    also_in: list[Place] = []


class Grants(Strict):
    hosts: dict[OriginText, HostGrant] = {}
    secrets: dict[VariableName, SecretGrant] = {}
    variables: dict[
        VariableName, Annotated[str, Field(max_length=32_000, pattern=r"^[^\x00]*$")]
    ] = {}
    agents: list[str] = []

    def for_host(self, origin: Origin) -> HostGrant | None:
        """The most specific grant that covers the origin."""
        covering = [text for text in self.hosts if Origin.of(text).covers(origin)]
        best = max(covering, key=lambda text: ("*" not in text, len(text)), default=None)
        return self.hosts[best] if best else None

    def secrets_for(self, origin: Origin) -> dict[str, SecretGrant]:
        return {
            name: grant
            for name, grant in self.secrets.items()
            if any(Origin.of(text).covers(origin) for text in grant.hosts)
        }

    def environment(self, agent_id: str) -> dict[str, str]:
        return self.variables | {name: placeholder(agent_id, name) for name in self.secrets}

    def plus(self, more: "Grants") -> "Grants":
        return Grants(
            hosts=self.hosts | more.hosts,
            secrets=self.secrets | more.secrets,
            variables=self.variables | more.variables,
            agents=sorted({*self.agents, *more.agents}),
        )

    def minus(self, names: "Requests") -> "Grants":
        hosts = {_canonical(text) for text in names.hosts}
        held = {*self.hosts, *self.secrets, *self.variables, *self.agents}
        if absent := sorted({*hosts, *names.secrets, *names.variables, *names.agents} - held):
            raise GraftError(f"{absent[0]!r} was not granted; {suggest(absent[0], held)}")
        return Grants(
            hosts={name: each for name, each in self.hosts.items() if name not in hosts},
            secrets={
                name: each for name, each in self.secrets.items() if name not in names.secrets
            },
            variables={
                name: each for name, each in self.variables.items() if name not in names.variables
            },
            agents=[name for name in self.agents if name not in names.agents],
        )


class Requests(Strict):
    """Things that could be granted, by name."""

    hosts: list[str] = []
    secrets: list[str] = []
    variables: list[str] = []
    agents: list[str] = []

    def unmet_by(self, grants: Grants) -> "Requests":
        given = {*grants.secrets, *grants.variables}
        return Requests(
            hosts=[text for text in self.hosts if not _is_granted(text, grants)],
            secrets=[name for name in self.secrets if name not in given],
            variables=[name for name in self.variables if name not in given],
            agents=[name for name in self.agents if name not in grants.agents],
        )


def _canonical(text: str) -> str:
    try:
        return str(Origin.of(text))
    except ValueError:
        return text


def _is_granted(text: str, grants: Grants) -> bool:
    try:
        return grants.for_host(Origin.of(text)) is not None
    except ValueError:
        return False


def placeholder(agent_id: str, secret: str) -> str:
    """What the agent holds in the secret's stead. It is worth nothing outside the door."""
    return f"graft_secret_{digest(agent_id, secret)[:32]}"


def command(agent: str, *words: str) -> str:
    return shlex.join(["graft", "grant", agent, *words])


def commands_for(agent: str, lacking: Requests, hosts: Sequence[str]) -> list[str]:
    """The lines that would grant what is lacking. `hosts` are those that a secret may be for."""
    host = hosts[0] if len(hosts) == 1 else "HOST"
    return [
        *(command(agent, "--host", text) for text in lacking.hosts),
        *(command(agent, "--secret", name, "--for", host) for name in lacking.secrets),
        *(command(agent, "--variable", f"{name}=VALUE") for name in lacking.variables),
        *(command(agent, "--agent", name) for name in lacking.agents),
    ]
