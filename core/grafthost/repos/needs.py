"""What an agent's manifest asks of the operator, as last seen."""

from contextlib import suppress
from typing import Self

from pydantic import BaseModel

from grafthost.grants import REFERENCE, Requests
from grafthost.grants.origins import Origin
from grafthost.repos.builds import Build
from grafthost.repos.conventions.base import WebhookRoute
from grafthost.repos.options import McpServer, Options, Schedule

MAX_DESCRIPTION = 500


class Needs(BaseModel):
    description: str = ""
    requests: Requests = Requests()
    schedules: list[Schedule] = []
    webhooks: list[WebhookRoute] = []
    notes: list[str] = []

    @classmethod
    def of(cls, build: Build, notes: list[str]) -> Self:
        asked = [checkout.manifest.options for checkout in build.checkouts]
        names = {
            kind: [name for options in asked for name in getattr(options, kind)]
            for kind in Requests.model_fields.keys() & Options.model_fields
        }
        for server in mcp_servers(build).values():
            with suppress(ValueError):  # its address may itself be a variable
                names["hosts"] += [str(Origin.of(server.url))] if server.url else []
            names["secrets"] += _required(*server.headers.values())
            names["variables"] += _required(server.url or "", *server.args, *server.env.values())
        names["variables"] = [name for name in names["variables"] if name not in names["secrets"]]
        requests = Requests(**{kind: list(dict.fromkeys(each)) for kind, each in names.items()})
        convention = build.checkouts[0].manifest.convention
        return cls(
            description=build.checkouts[0].manifest.project.description[:MAX_DESCRIPTION],
            requests=requests,
            webhooks=convention.webhook_routes if convention else [],
            schedules=build.options.schedules,
            notes=notes,
        )


def mcp_servers(build: Build) -> dict[str, McpServer]:
    """The agent's own come before its skills'."""
    return {
        name: server
        for each in reversed(build.checkouts)
        for name, server in each.manifest.options.mcp.items()
    }


def marked_tools(build: Build) -> list[str]:
    return [name for each in build.checkouts for name in each.manifest.options.needs_approval]


def _required(*texts: str) -> list[str]:
    return [found[1] for text in texts for found in REFERENCE.finditer(text) if found[2] is None]
