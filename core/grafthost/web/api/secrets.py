"""Secrets."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import Path, Request
from pydantic import BaseModel, Field, model_validator

from grafthost.common.formats import Strict
from grafthost.grants import VARIABLE_NAME
from grafthost.ledger import secrets
from grafthost.secrets import rotation
from grafthost.secrets.rotation import Rotation
from grafthost.web.access import host_of
from grafthost.web.api.common import admins, host_admins, require_whole_host, scope_of, team_of
from grafthost.web.shapes import Page


class NewSecret(Strict):
    value: str | None = None
    reference: str | None = Field(default=None, max_length=1_000)

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if (self.value is None) == (self.reference is None):
            raise ValueError("give either a value or a reference")
        return self


class Secret(BaseModel, from_attributes=True):
    name: str
    team: str
    reference: str | None
    created_at: datetime


class NewRotation(Strict):
    master: bool = False


@admins.put("/secrets/{name}")
async def set_secret(
    request: Request, name: Annotated[str, Path(pattern=VARIABLE_NAME)], new: NewSecret
) -> Secret:
    store, team = host_of(request).secrets, team_of(request)
    if new.reference is None:
        return Secret.model_validate(await store.put(team, name, new.value or ""))
    require_whole_host(request, "a reference, which reads the host's own secrets,")
    return Secret.model_validate(await store.refer(team, name, new.reference.strip()))


@admins.get("/secrets")
async def list_secrets(request: Request) -> Page[Secret]:
    rows = await host_of(request).ledger.read(secrets.listed, scope_of(request))
    return Page(items=[Secret.model_validate(row) for row in rows])


@admins.delete("/secrets/{name}", status_code=204)
async def remove_secret(request: Request, name: str) -> None:
    await host_of(request).ledger.write(secrets.remove, team_of(request), name)


@host_admins.post("/keys/rotations", status_code=201)
async def rotate_keys(request: Request, new: NewRotation) -> Rotation:
    host = host_of(request)
    rotated = await rotation.rotate(host.ledger, master=new.master)
    host.secrets.remember(host.ledger.vault.master.texts()[0])
    return rotated
