"""What starts at once, and what waits."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from grafthost.common.concurrency import Slots
from grafthost.ledger.database import Ledger, add
from grafthost.ledger.durable import Durable
from grafthost.ledger.feeder import Feeder
from grafthost.ledger.tables import Run
from grafthost.ledger.work import Work
from tests.support import repos
from tests.support.host import eventually

GATED = """
    import time
    with open(host.data_dir / event.id, "a") as starts:
        starts.write(".")
    while not (host.data_dir / "open").exists():
        time.sleep(0.02)
"""


def test_the_workflow_of_a_run_that_lasts_joins_it_and_starts_nothing(graft):
    agent = graft.add(repos.agent(GATED))
    id = agent.start()["id"]

    def workflow():
        with closing(sqlite3.connect(graft.home / "graft.db")) as database:
            query = "SELECT status FROM workflow_status WHERE workflow_uuid = ?"
            return database.execute(query, [f"run/{id}/1"]).fetchone()

    (starts,) = eventually(lambda: list(graft.home.glob(f"data/*/{id}")))
    assert eventually(workflow) == ("PENDING",)
    starts.with_name("open").touch()
    eventually(lambda: workflow() == ("SUCCESS",))
    assert (graft.get(f"runs/{id}")["status"], starts.read_text()) == ("succeeded", ".")


@pytest.mark.parametrize(
    ("count", "taken", "at_once"), [(5, 0, 5), (5, 1, 5), (100, 0, 1), (100, 1, 0)]
)
def test_only_a_flood_makes_starts_wait_and_only_while_it_lasts(count, taken, at_once):
    started, slots = [], Slots(1, 1)

    async def start(work):
        started.append(int(work.id))

    async def feed():
        feeder = Feeder(start, slots)
        for number in range(count):
            feeder.add(Work("run", str(number), 1, "agent"))
        await asyncio.sleep(0)
        assert len(started) == at_once
        while feeder:
            await asyncio.sleep(0.01)

    with slots.claim("agent" if taken else None):
        asyncio.run(feed())
    assert started == list(range(count))


@pytest.mark.parametrize(
    ("serving", "is_served", "is_taken"),
    [(True, True, True), (False, False, True), (False, True, False)],
)
def test_a_sweep_claims_what_it_takes_and_a_command_leaves_that_to_a_server(
    tmp_path, serving, is_served, is_taken
):
    """On SQLite, where a run may be under way with no workflow to say so."""
    claims = []

    async def sweep(ledger):
        durable = Durable(ledger, "this", Slots(1, 1), lambda: is_served, serving=serving)

        async def handle(work):
            with closing(sqlite3.connect(tmp_path / "graft.db")) as database:
                claims.extend(database.execute("SELECT executor_id FROM workflow_status"))

        durable.handlers = {"run": handle}
        durable.is_open.set()
        await ledger.write(add, Run(agent_id="a", agent="a", event={}))
        await durable.resume()
        while await durable.has_work_left() or (serving and not claims):
            await asyncio.sleep(0.01)
        await durable.close()

    with closing(Ledger(tmp_path, None)) as ledger:
        asyncio.run(asyncio.wait_for(sweep(ledger), 60))
    assert claims == [("this",)] * is_taken


def test_a_server_starts_nothing_before_it_is_open(tmp_path):
    async def start_early(ledger):
        durable = Durable(ledger, "this", Slots(1, 1), lambda: True, serving=True)
        started = asyncio.Queue()
        durable.handlers = {"run": started.put}
        await durable.start(work := Work("run", "early", 1, "agent"))
        await asyncio.sleep(0.05)
        assert started.empty()
        durable.is_open.set()
        assert await started.get() == work
        await durable.close()

    with closing(Ledger(tmp_path, None)) as ledger:
        asyncio.run(start_early(ledger))
