"""Compiles an environment's modules once it is in use, as that takes longer than installing."""

import asyncio
import subprocess
import sys
from contextlib import suppress

from grafthost import folders
from grafthost.repos.environments import Environment
from grafthost.repos.supply.installer import HOST_PYTHON


async def compile_modules(environment: Environment) -> None:
    """It runs none of them. If it is cut short, the next worker's start takes it up again."""
    runtime, done = environment.runtime, environment.folder / "compiled"
    if done.exists() or (runtime.platform and runtime.minor != "{}.{}".format(*sys.version_info)):
        return
    python = HOST_PYTHON if runtime.platform else runtime.python
    with suppress(BlockingIOError), folders.locked(environment.folder, wait=False):
        compiler = subprocess.Popen(
            ["nice", "-n19", python, "-I", "-S", "-m", "compileall", "-qq", "lib"],
            cwd=environment.folder,
            env={"PATH": "/usr/bin:/bin"},
            umask=0o022,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            while compiler.poll() is None:
                await asyncio.sleep(0.2)
        finally:
            compiler.kill()
            compiler.wait()
        done.touch()
