"""What `graft doctor` asks of a host."""

from fastapi import Request

from grafthost.checkups import services
from grafthost.checkups.findings import Finding
from grafthost.web.access import caller_of, host_of
from grafthost.web.api.common import admins, scope_of
from grafthost.web.shapes import Page


@admins.post("/doctor")
async def doctor(request: Request) -> Page[Finding]:
    """A team's admin learns only of its agents."""
    check = services.remotes if caller_of(request).team else services.whole_host
    return Page(items=await check(host_of(request), scope_of(request)))
