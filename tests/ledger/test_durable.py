"""What starts at once, and what waits."""

import asyncio
import sqlite3
from contextlib import closing

from grafthost.ledger.feeder import FLOOD_EVENTS, GIVE_WAY_SECONDS, Feeder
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


def test_starts_are_spaced_only_in_a_flood():
    async def started_at_once(count):
        started = []

        async def start(work):
            started.append(work)

        feeder = Feeder(start)
        for number in range(count):
            feeder.add(Work("run", str(number), 1, "agent"))
        await asyncio.sleep(0)
        at_once = len(started)
        while feeder:
            await asyncio.sleep(GIVE_WAY_SECONDS)
        assert len(started) == count
        return at_once

    assert asyncio.run(started_at_once(FLOOD_EVENTS - 2)) == FLOOD_EVENTS - 2
    assert asyncio.run(started_at_once(100)) == 1
