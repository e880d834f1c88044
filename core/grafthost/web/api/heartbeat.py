"""A team's heartbeat, by hand."""

from fastapi import Request

from grafthost.heartbeat import Reading
from grafthost.web.access import host_of
from grafthost.web.api.common import admins, overseers, team_of


@overseers.get("/heartbeat")
async def read_heartbeat(request: Request) -> Reading:
    """Check now. Nothing is spent, sent or remembered."""
    return await host_of(request).heartbeat.read(team_of(request))


@admins.post("/heartbeat")
async def beat(request: Request) -> Reading:
    """Beat now, as the schedule would."""
    return await host_of(request).heartbeat.beat(team_of(request))
