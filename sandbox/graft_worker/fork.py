"""One job in one fork: a run, the repo's tests, or a repair."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from graft_worker import clients
from graft_worker.failures import NotJson, describe
from graft_worker.jobs import Jobs
from graft_worker.plan import Plan


def work(jobs: Jobs, name: str, channel: int, log: int) -> NoReturn:
    redirect_output(log)
    os.set_inheritable(channel, False)
    os.write(channel, b" ")  # tells the host our pid
    enter_scratch(jobs.plan, name)
    me = os.getpid()
    with os.fdopen(channel, "rb", closefd=False) as orders:
        order = json.loads(orders.readline())
    clients.use_key(order["key"], jobs.plan.variables)
    answer = _answer(jobs.plan, lambda: jobs.perform(**order))
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # repo code may have closed it
            stream.flush()
    if os.getpid() == me:  # and not a process that repo code forked
        with os.fdopen(channel, "wb") as answers:
            answers.write(answer + b"\n")
    os._exit(0)


def redirect_output(log: int) -> None:
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def enter_scratch(plan: Plan, name: str) -> None:
    """Work in a new folder that links to the agent's files: relative reads and writes both work."""
    temporary, working = plan.scratch / name / "tmp", plan.scratch / name / "work"
    temporary.mkdir(parents=True)
    working.mkdir()
    os.chdir(working)
    link_files(plan)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(temporary)


def link_files(plan: Plan) -> None:
    if plan.packages and plan.packages[0].root.is_dir():  # a standby's may be yet to come
        for entry in plan.packages[0].root.iterdir():
            Path(entry.name).symlink_to(entry)


def _answer(plan: Plan, job: Callable[[], Any]) -> bytes:
    try:
        return encode(job())
    except BaseException as error:  # noqa: BLE001 - whatever repo code raises is the run's result
        return json.dumps({"error": describe(error, plan)}).encode()


def encode(output: Any) -> bytes:
    try:
        text = json.dumps({"output": output}, allow_nan=False, ensure_ascii=False, default=_plain)
        return text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise NotJson(f"the agent returned something that is not JSON: {error}") from None


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"a value of type {type(value).__name__}")
