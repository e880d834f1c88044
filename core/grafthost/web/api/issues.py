"""A forge's issues, triaged and started as goals."""

from fastapi import Request

from grafthost.goals.issues import Round, Selection
from grafthost.repos.locations import Location
from grafthost.web.access import host_of
from grafthost.web.api.common import admins, source_for


class NewRound(Selection):
    repo: Location


@admins.post("/issues")
async def take_issues(request: Request, new: NewRound) -> Round:
    """Answers once the goals are stored. An issue that has had a goal gets no other."""
    return await host_of(request).issues.take(source_for(request, new.repo.source), new)
