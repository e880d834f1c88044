"""A scratch copy of a commit, to be changed in a sandbox."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from grafthost.common import folders
from grafthost.errors import Unavailable
from grafthost.repos.builds import Builder, Checkout
from grafthost.repos.dependencies.layout import Importable
from grafthost.repos.dependencies.needs import Need
from grafthost.repos.environments import Order
from grafthost.repos.failures import Broken
from grafthost.repos.sources import Pin
from grafthost.runtime.boxes import Contents
from grafthost.runtime.workplaces import Confined


@dataclass(frozen=True)
class Copy:
    builder: Builder
    workplace: Confined
    pins: Sequence[Pin]
    origin: Pin  # the one of them that is copied
    folder: Path

    async def commit(self, message: str) -> str:
        mirror = self.builder.git.mirror(self.origin.source)
        return await asyncio.to_thread(mirror.record, self.folder, self.origin.commit, message)

    async def contents(self) -> Contents:
        """With all that its tests need, or bare where its dependencies are broken."""
        builder, workplace, source = self.builder, self.workplace, self.origin.source
        # A container may lack the Python that the serving sandbox found.
        with suppress(Broken, Unavailable, ValueError):
            build = await builder.as_any_repo(self.pins)
            original = build.checkouts[build.index_of(source)]
            try:
                environment = await builder.environment(build, workplace, testing=original)
            except Broken:
                environment = await builder.environment(build, workplace)
            copy = replace(original, tree=self.folder)
            checkouts = [copy if each is original else each for each in build.checkouts]
            return Contents(checkouts, environment, writable=copy)
        copy = Checkout.plain(self.origin, self.folder)
        order = Order(await workplace.runtime(), [Need("pytest")])
        roots = [Path(source.path, "src"), Path(source.path)]
        environment = replace(
            await builder.environments.provide(order),
            importable={copy.name: [Importable(copy.name, "0", roots)]},
        )
        return Contents([copy], environment, writable=copy)


@asynccontextmanager
async def copy_of(
    builder: Builder, workplace: Confined, pins: Sequence[Pin], origin: Pin
) -> AsyncIterator[Copy]:
    folder = Path(tempfile.mkdtemp(dir=workplace.scratch))
    try:
        await builder.git.tree(origin)  # which fetches its submodules and large files
        mirror = await builder.git.mirror_with(origin)
        await asyncio.to_thread(mirror.lay_out, origin.commit, folder)
        yield Copy(builder, workplace, pins, origin, folder)
    finally:
        await asyncio.to_thread(folders.remove, folder)
