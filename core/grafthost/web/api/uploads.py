"""Running and checking a folder that is on the caller's machine."""

import asyncio
import tempfile
from pathlib import Path

from fastapi import Request
from pydantic import Field

from grafthost.common.folders import digest
from grafthost.common.formats import Strict
from grafthost.fleet import Checked
from grafthost.ledger import agents
from grafthost.repos import uploads
from grafthost.repos.sources import UNCOMMITTED, Pin, Release, Source
from grafthost.web import shapes
from grafthost.web.access import caller_of, host_of
from grafthost.web.api.common import admins, source_for


class Upload(Strict):
    origin: shapes.Line  # the same each time, so that the folder keeps its grants and memory
    files: list[uploads.File]
    path: str | None = Field(None, max_length=1024)
    entry: str | None = Field(None, max_length=255)


class UploadedTrial(shapes.NewRun):
    folder: Upload


@admins.post("/uploads/trials", status_code=202)
async def try_upload(request: Request, new: UploadedTrial) -> shapes.Run:
    host, pin = host_of(request), await commit(request, new.folder)
    guest = await host.fleet.guest(pin.source)
    # In the ledger, as another host may take the run.
    await host.ledger.write(agents.keep_for_runs, guest.id, await host.builder.git.packs(pin))
    release = Release(pins=(pin,)).model_dump(mode="json")
    return shapes.Run.of(await host.flow.submit(guest, new.event, release=release))


@admins.post("/uploads/checks")
async def check_upload(request: Request, upload: Upload) -> Checked:
    pin = await commit(request, upload)
    return await host_of(request).fleet.check(pin.source, pin)


async def commit(request: Request, upload: Upload) -> Pin:
    """Its URL leads nowhere. Were it a path, the code could name repos on the host's disk."""
    name = Source(url=upload.origin).short_name
    url = f"https://upload.invalid/{digest(caller_of(request).name, upload.origin)[:16]}/{name}"
    draft = {"ref": UNCOMMITTED, "entry": upload.entry}
    source = source_for(request, Source.of(url, path=upload.path).model_copy(update=draft))
    host = host_of(request)

    def record() -> str:
        with tempfile.TemporaryDirectory(dir=host.launcher.boxes) as folder:
            uploads.lay_out(upload.files, Path(folder))
            return host.builder.git.mirror(source).record(Path(folder), None, "Uncommitted work")

    return Pin(source=source, commit=await asyncio.to_thread(record))
