"""The places that a secret can refer to, instead of being stored."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any, Protocol

from grafthost.common.formats import suggest
from grafthost.errors import GraftError


class SecretStore(Protocol):
    scheme: str

    async def read(self, path: str) -> str:
        """The value at `SCHEME://path`, or a GraftError that says why not. It may be cancelled."""


class Environment:
    scheme = "env"

    async def read(self, path: str) -> str:
        if path not in os.environ:
            raise GraftError(f"the host was started without the variable {path}")
        return os.environ[path]


class Keychain:
    scheme = "keyring"

    async def read(self, path: str) -> str:
        service, _, user = path.rpartition("/")
        if not (service and user):
            raise GraftError("write it as keyring://SERVICE/USER")
        # In a process of its own, which can be ended while a locked keychain waits for a person.
        command = (sys.executable, "-m", "keyring", "get", "--", service, user)
        return await _output(*command, if_silent="the keychain has no such entry")


class OnePassword:
    scheme = "op"

    async def read(self, path: str) -> str:
        return await _output("op", "read", "--no-newline", f"op://{path}")


class Bitwarden:
    scheme = "bw"

    async def read(self, path: str) -> str:
        name, field = path.rsplit("/", 1) if "/" in path else (path, "password")
        item = _parsed(await _output("bw", "--nointeraction", "get", "item", "--", name))
        login = item.get("login") or {}
        fields = {each["name"]: each["value"] for each in item.get("fields") or ()}
        fields = {each: login.get(each) for each in ("username", "password")} | fields
        fields = {
            name: value for name, value in ({"notes": item.get("notes")} | fields).items() if value
        }
        if field not in fields:
            raise GraftError(f"the item has no {field!r}; {suggest(field, map(str, fields))}")
        return str(fields[field])


class BitwardenSecrets:
    scheme = "bws"

    async def read(self, path: str) -> str:
        command = ("bws", "secret", "get", "--output", "json", "--color", "no", "--", path)
        return str(_parsed(await _output(*command)).get("value", ""))


BUILT_IN: list[SecretStore] = [
    Environment(),
    Keychain(),
    OnePassword(),
    Bitwarden(),
    BitwardenSecrets(),
]


async def _output(*command: str, if_silent: str = "its tool failed without a word") -> str:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            cwd="/",
            start_new_session=True,  # with no terminal, it cannot ask for a password
        )
    except OSError as error:
        problem = f"cannot run `{command[0]}` ({error.strerror})"
        raise GraftError(f"{problem}; install it on the host's PATH") from None
    try:
        output, errors = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()
        raise
    if process.returncode:
        raise GraftError(_gist(errors.decode(errors="replace")) or if_silent)
    try:
        return output.decode()
    except UnicodeDecodeError:
        raise GraftError("it is not UTF-8 text") from None


def _gist(errors: str) -> str:
    lines = errors.strip().splitlines()
    return " ".join(" ".join(lines[-1:] if errors.startswith("Traceback") else lines).split())


def _parsed(output: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(parsed := json.loads(output), dict):
            return parsed
    raise GraftError("its tool did not answer with an item; is the vault unlocked?")
