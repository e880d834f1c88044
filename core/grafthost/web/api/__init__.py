"""The REST API."""

from grafthost.web.api import credentials, fleet, inbox, runs  # noqa: F401 - they add the routes
from grafthost.web.api.common import admins, callers, overseers, readers, reviewers

ROUTERS = (callers, readers, reviewers, overseers, admins)
