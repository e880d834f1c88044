"""What an operator lets one agent do. A repo can only ask."""

import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from grafthost.common.folders import digest
from grafthost.common.formats import Strict, suggest
from grafthost.errors import GraftError
from grafthost.grants.origins import Origin
from grafthost.grants.standing import Scope

REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")  # ${NAME} or ${NAME:-default}


def _whole_origin(text: str) -> str:
    if "/" in text.rpartition("://")[2].rstrip("/"):
        raise ValueError(f"a grant covers a whole host, so leave the path out of {text!r}")
    return str(Origin.of(text))


OriginText = Annotated[str, AfterValidator(_whole_origin)]
Endpoint = Annotated[str, AfterValidator(lambda text: str(Origin.of_tunnel(text)))]
ScopeText = Annotated[str, AfterValidator(lambda text: str(Scope.of(text)))]
VARIABLE_NAME = r"^[A-Za-z_][A-Za-z0-9_]{0,127}$"
VariableName = Annotated[str, Field(pattern=VARIABLE_NAME)]
Place = Literal["url", "body"]


class HostGrant(Strict):
    write: bool = False  # without it, each write waits for a person
    private: bool = False  # whether its name may lead to an address that is not public


class SecretGrant(Strict):
    hosts: list[OriginText] = []
    # Beside headers. A secret in a URL or a body could be published by the very host it is for.
    also_in: list[Place] = []
    real: bool = False  # the sandbox gets the secret itself, as a tunnel's client must have it

    @model_validator(mode="after")
    def _has_a_use(self) -> Self:
        if not (self.hosts or self.real):
            raise ValueError("name the hosts that it may be sent to, or make it real")
        return self


class TunnelGrant(Strict):
    to: Endpoint
    private: bool = False
    tls: bool = False  # the client speaks TLS from its first byte, and the host checks the server


class Grants(Strict):
    hosts: dict[OriginText, HostGrant] = {}
    secrets: dict[VariableName, SecretGrant] = {}
    variables: dict[
        VariableName, Annotated[str, Field(max_length=32_000, pattern=r"^[^\x00]*$")]
    ] = {}
    agents: list[str] = []
    tunnels: dict[VariableName, TunnelGrant] = Field({}, max_length=32)
    allowed: list[ScopeText] = []  # writes that need no approval

    def for_host(self, origin: Origin) -> HostGrant | None:
        """The most specific grant that covers the origin."""
        covering = [text for text in self.hosts if Origin.of(text).covers(origin)]
        best = max(covering, key=lambda text: ("*" not in text, len(text)), default=None)
        return self.hosts[best] if best else None

    def allowing(self, write: Scope) -> str | None:
        return next((text for text in self.allowed if Scope.of(text).covers(write)), None)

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
            tunnels=self.tunnels | more.tunnels,
            allowed=sorted({*self.allowed, *more.allowed}),
        )

    def minus(self, names: "Requests") -> "Grants":
        left = self.model_dump()
        spelt = {
            "hosts": [_canonical(Origin, text) for text in names.hosts],
            "allowed": [_canonical(Scope, text) for text in names.allowed],
        }
        for kind, revoked in (dict(names) | spelt).items():
            held = left[kind]
            for name in dict.fromkeys(revoked):
                if name not in held:
                    raise GraftError(f"{name!r} was not granted; {suggest(name, held)}")
                held.pop(held.index(name) if isinstance(held, list) else name)
        return Grants.model_validate(left)


class Requests(Strict):
    """Things that could be granted, by name."""

    hosts: list[str] = []
    secrets: list[str] = []
    variables: list[str] = []
    agents: list[str] = []
    tunnels: list[str] = []
    allowed: list[str] = []

    def unmet_by(self, grants: Grants) -> "Requests":
        given = {*grants.secrets, *grants.variables}
        return Requests(
            hosts=[text for text in self.hosts if not _is_granted(text, grants)],
            secrets=[name for name in self.secrets if name not in given],
            variables=[name for name in self.variables if name not in given],
            agents=[name for name in self.agents if name not in grants.agents],
            tunnels=[name for name in self.tunnels if name not in grants.tunnels],
        )


def _canonical(kind: type[Origin | Scope], text: str) -> str:
    try:
        return str(kind.of(text))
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
        *(command(agent, "--tunnel", f"{name}=HOST:PORT") for name in lacking.tunnels),
    ]
