"""Compiles an environment's modules once it is in use, as that takes longer than installing."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

from grafthost.common import folders
from grafthost.repos.environments import Environment
from grafthost.repos.supply import compiler
from grafthost.repos.supply.installer import HOST_PYTHON


async def compile_modules(environment: Environment) -> None:
    """If it is cut short, the next worker's start takes it up again."""
    runtime, own = environment.runtime, "{}.{}".format(*sys.version_info)
    if environment.compiled.exists() or (runtime.platform and runtime.minor != own):
        return
    python = HOST_PYTHON if runtime.platform else runtime.python
    with suppress(BlockingIOError), folders.locked(environment.folder, wait=False):
        process = subprocess.Popen(
            [python, "-I", "-S", compiler.__file__, "lib", runtime.bytecode, str(os.getpid())],
            cwd=environment.folder,
            env={},
            umask=0o022,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            while process.poll() is None:
                await asyncio.sleep(0.2)
        finally:
            process.kill()
            process.wait()
        environment.compiled.touch()
