"""An agent's schedules."""

from datetime import datetime
from typing import Literal, Self
from zoneinfo import ZoneInfo

from fastapi import Request

from grafthost.fleet import schedules
from grafthost.ledger.tables import now
from grafthost.repos.options import Schedule
from grafthost.triggers import cron
from grafthost.web.access import host_of
from grafthost.web.api.common import admins, agent_named
from grafthost.web.shapes import Page

Origin = Literal["manifest", "operator"]


class Listed(Schedule):
    id: str
    origin: Origin
    next_at: datetime | None

    @classmethod
    def of(cls, schedule: Schedule, origin: Origin) -> Self:
        due = next(cron.times_after(schedule, now()), None)
        next_at = due and due.astimezone(ZoneInfo(schedule.timezone))
        return cls(**dict(schedule), id=schedules.id_of(schedule), origin=origin, next_at=next_at)


@admins.get("/agents/{name}/schedules")
async def list_schedules(request: Request, name: str) -> Page[Listed]:
    agent = await agent_named(request, name)
    own = [Listed.of(each, "manifest") for each in schedules.of_manifest(agent)]
    return Page(items=own + [Listed.of(each, "operator") for each in schedules.of_operator(agent)])


@admins.post("/agents/{name}/schedules", status_code=201)
async def add_schedule(request: Request, name: str, new: Schedule) -> Listed:
    agent = await agent_named(request, name)
    await host_of(request).ledger.write(schedules.add, agent.id, new)
    return Listed.of(new, "operator")


@admins.delete("/agents/{name}/schedules/{id}", status_code=204)
async def remove_schedule(request: Request, name: str, id: str) -> None:
    agent = await agent_named(request, name)
    await host_of(request).ledger.write(schedules.remove, agent.id, id)
