"""Confines in a Docker container. Repairs prefer it."""

import asyncio
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grafthost.common import paths
from grafthost.common.concurrency import Shared
from grafthost.common.folders import digest
from grafthost.errors import Unavailable
from grafthost.repos.supply.pythons import Runtime
from grafthost.runtime.sandboxes.base import Mount, Spec, under_own_root

if TYPE_CHECKING:
    import docker
    import docker.models.containers

NOBODY = 65534
# Names the folder that the container works in. One whose folder is gone is an orphan.
BOX_LABEL = "grafthost.box"
HOME_LABEL = "grafthost.home"
_DESCRIBE = "import os,platform as p,sys;print(os.path.realpath(sys.executable),p.python_version(),p.machine())"  # noqa: E501


class Container:
    def __init__(self, container: "docker.models.containers.Container") -> None:
        self._container = container

    async def exited(self) -> bool:
        with _engine_errors():
            await asyncio.to_thread(self._container.reload)
        return self._container.status not in ("created", "running")

    async def end(self) -> str:
        return await asyncio.to_thread(self._end)

    def _end(self) -> str:
        printed = b""
        with suppress(Unavailable), _engine_errors():
            printed = self._container.logs(tail=20)
            self._container.remove(force=True)
        return printed.decode(errors="replace").strip()


class Docker:
    name = "docker"
    advice = "start a Docker engine that this user can reach, and that can get the base image"
    has_own_network = True
    # The host's own user, so that it can read and delete what the container writes. Never root.
    uid = os.geteuid() or NOBODY

    def __init__(self, home: Path, base_image: str | None) -> None:
        self._home = home
        self._base = base_image or "python:{}.{}-slim".format(*sys.version_info)
        self._preparing: Shared[tuple[str, Runtime]] = Shared()
        self._prepared: tuple[str, Runtime] | None = None

    def locate(self, mount: Mount) -> str:
        return under_own_root(mount)

    async def runtime(self) -> Runtime:
        return (await self._image())[1]

    async def launch(self, spec: Spec) -> Container:
        image, _ = await self._image()
        return Container(await asyncio.to_thread(self._run, image, spec))

    async def _image(self) -> tuple[str, Runtime]:
        if self._prepared is None:
            self._prepared = await self._preparing.join(
                None, lambda: asyncio.to_thread(self._prepare)
            )
        return self._prepared

    @functools.cached_property
    def _client(self) -> "docker.DockerClient":
        import docker  # slow, and many hosts have no engine

        return docker.from_env()

    def _prepare(self) -> tuple[str, Runtime]:
        dockerfile = paths.bundled("sandbox") / "Dockerfile"
        tag = f"grafthost-sandbox:{digest(self._base, dockerfile.read_text())[:16]}"
        with _engine_errors():
            self._remove_orphans()
            if not self._client.images.list(tag):
                with dockerfile.open("rb") as file:
                    self._client.images.build(
                        fileobj=file,
                        tag=tag,
                        buildargs={"BASE": self._base},
                        network_mode="none",
                        forcerm=True,
                    )
            described = self._client.containers.run(
                tag,
                ["python3", "-c", _DESCRIBE],
                network_mode="none",
                remove=True,
                log_config=_log(),
            )
        python, version, machine = described.decode().split()
        return tag, Runtime(python, version, f"{machine}-manylinux_2_28")

    def _remove_orphans(self) -> None:
        ours: dict[str, Any] = {"label": f"{HOME_LABEL}={self._home}"}
        for container in self._client.containers.list(all=True, filters=ours, ignore_removed=True):
            if not Path(container.labels[BOX_LABEL]).exists():
                Container(container)._end()

    def _run(self, image: str, spec: Spec) -> "docker.models.containers.Container":
        from docker.types import Mount as Bind

        memory = f"{spec.limits.memory_mb * spec.runs}m"
        with _engine_errors():
            container = self._client.containers.create(
                image,
                spec.command,
                environment=spec.environment,
                labels={HOME_LABEL: str(self._home), BOX_LABEL: str(spec.mounts[0].folder)},
                mounts=[
                    Bind(self.locate(each), str(each.folder), "bind", read_only=not each.writable)
                    for each in spec.mounts
                ],
                user=f"{self.uid}:{os.getegid() or NOBODY}",
                network_mode="none",
                read_only=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                mem_limit=memory,
                memswap_limit=memory,
                nano_cpus=int(min(spec.limits.cpus, os.cpu_count() or 1) * 1e9),
                pids_limit=(spec.limits.processes + 3) * spec.runs,
                log_config=_log(),
                use_config_proxy=False,  # the operator's proxy settings may hold a password
            )
            try:
                container.start()
            except BaseException:
                container.remove(force=True)
                raise
            return container


def _log() -> "docker.types.LogConfig":
    from docker.types import LogConfig

    return LogConfig(type="json-file", config={"max-size": "1m"})


@contextmanager
def _engine_errors() -> Iterator[None]:
    from docker.errors import DockerException

    try:
        yield
    except (DockerException, OSError) as error:
        raise Unavailable("sandbox", str(error)) from None
