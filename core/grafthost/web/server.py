"""Runs the host behind a listening socket."""

import asyncio
import gc
import json
import signal
import socket
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, cast

import uvloop

from grafthost.common import paths
from grafthost.common.listener import Listener
from grafthost.errors import Unavailable
from grafthost.host import Host, begin_serving, open_host
from grafthost.ledger import tokens
from grafthost.settings import Settings
from grafthost.sign_in import sessions
from grafthost.signals import logs
from grafthost.web import pages
from grafthost.web.api.sign_in import LINK
from grafthost.web.app import create_app

SHUTDOWN_SECONDS = 3


def serve(
    home: Path, interface: str, port: int, on_ready: Callable[[str, str | None], None]
) -> None:
    """Serve until told to stop. `on_ready` gets the URL, and on a new host a link that signs in."""
    settings = Settings.load(home)
    logs.to_stderr(settings.logs)
    # A write gives up the GIL at each statement, and would wait 5 ms for it behind a busy thread.
    sys.setswitchinterval(0.001)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with (
            open_host(home, settings, serving=True) as host,
            _listening(host, interface, port) as (url, secret),
        ):
            await begin_serving(host)
            card = host.workspace.folder / paths.calling_card(home).name
            draft = card.with_suffix(".new")
            draft.touch(0o600)
            draft.write_text(json.dumps({"url": url, "token": secret}))
            draft.rename(card)
            code = await host.ledger.write(sessions.offer_first_link)
            gc.freeze()  # or each full collection would pause every request to walk the imports
            on_ready(url, code and (settings.public_url or url).rstrip("/") + LINK.format(code))
            await stop.wait()
            stop.clear()
            await _drain(host, stop)
            card.unlink()

    uvloop.run(main())


async def _drain(host: Host, impatience: asyncio.Event) -> None:
    """Start no more runs, and give those under way time to end. New events are still stored."""
    waits = [asyncio.create_task(host.slots.drain()), asyncio.create_task(impatience.wait())]
    seconds = host.settings.limits.drain_seconds
    await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for each in waits:
        each.cancel()


@contextmanager
def in_a_thread(home: Path, settings: Settings | None = None) -> Iterator[tuple[str, str]]:
    """A host for the length of one command: its URL, and an admin token.

    Work that the command set off, such as a repair, is finished first unless it is interrupted.
    """
    ready: Future[tuple[str, str]] = Future()
    done, impatient = Future[None](), threading.Event()

    async def main() -> None:
        async with open_host(home, settings or Settings.load(home), serving=False) as host:
            async with _listening(host, "127.0.0.1", 0) as address:
                ready.set_result(address)
                await asyncio.wrap_future(done)
            while not impatient.is_set() and await host.durable.has_work_left():
                await asyncio.sleep(0.02)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(lambda: uvloop.run(main()))
        try:
            wait(cast(list[Future[Any]], [ready, running]), return_when=FIRST_COMPLETED)
            if running.done():
                running.result()
            yield ready.result()
        except KeyboardInterrupt:
            impatient.set()
            raise
        finally:
            done.set_result(None)
            try:
                running.result()
            finally:
                impatient.set()


@asynccontextmanager
async def _listening(host: Host, interface: str, port: int) -> AsyncIterator[tuple[str, str]]:
    secret = tokens.new_secret()
    app = create_app(host, secret)
    pages.attach(app)
    server = Listener(app, keep_alive_seconds=75)
    try:
        family = socket.AF_INET6 if ":" in interface else socket.AF_INET
        listener = socket.create_server((interface, port), family=family)
    except OSError as error:
        raise Unavailable(
            "port", f"cannot listen on {interface}, port {port}: {error.strerror}"
        ) from None
    with listener:
        await server.open(listener)
        name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(interface, interface)
        try:
            yield (
                f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}",
                secret,
            )
        finally:
            await server.drain(SHUTDOWN_SECONDS)
