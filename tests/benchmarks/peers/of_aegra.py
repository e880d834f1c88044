"""Aegra on PostgreSQL, with graphs of one node."""

import json
from pathlib import Path

from tests.benchmarks import meters
from tests.benchmarks.peers import model
from tests.benchmarks.peers.load import Target, json_at
from tests.support import repos, services

GRAPH = """
from typing import TypedDict

from langgraph.graph import StateGraph

class State(TypedDict):
    text: str

graph = StateGraph(State).add_node("node", node).set_entry_point("node").compile()
"""
ECHO = """
async def node(state):
    return {"text": state["text"]}
"""
ASK = """
import os

from openai import AsyncOpenAI

client = AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key="none")

async def node(state):
    messages = [{"role": "user", "content": state["text"]}]
    reply = await client.chat.completions.create(model="balanced", messages=messages)
    return {"text": reply.choices[0].message.content}
"""


def _prepare(stage, node):
    """Gives a port, and the command that serves it."""
    config = {"graphs": {"agent": "./agent.py:graph"}}
    repos.write(stage.folder, {"agent.py": node + GRAPH, "aegra.json": json.dumps(config)})
    database, port = stage.enter_context(services.postgres()), services.free_port()
    stage.pids.append(int(Path(database.folder, "data/postmaster.pid").read_text().split()[0]))
    return port, stage.peer(
        *("aegra", "uvicorn", "aegra_api.main:app", "--no-access-log"),
        *("--host=127.0.0.1", f"--port={port}"),
        DATABASE_URL=database,
        MODEL_URL=stage.model_url,
        ENV_MODE="PRODUCTION",
        LOG_LEVEL="WARNING",
    )


def _event(text):
    return {"assistant_id": "agent", "input": {"text": text}}


def _events(stage, node, expected):
    port, command = _prepare(stage, node)
    stage.serve(f"http://127.0.0.1:{port}/health", *command)
    return Target(port, "/runs/wait", _event, json_at("text"), expected)


def echo(stage):
    return _events(stage, ECHO, str)


def ask(stage):
    return _events(stage, ASK, model.answer_to)


def start(stage):
    """Its database is already running."""
    port, command = _prepare(stage, ECHO)
    kept = {"on_completion": "keep"}  # so that its result can be checked
    target = Target(port, "/runs", lambda text: _event(text) | kept, json_at(), str)
    while True:
        with stage.first_accepted(target, "Hello", *command) as (seconds, sent):
            path = "/threads/{thread_id}/runs/{run_id}/join".format_map(target.read(sent)[0])
            result = stage.http.get(f"http://127.0.0.1:{port}{path}").json()
            assert result == {"text": "Hello"}, result
            meters.settle(*stage.pids)
            stage.weigh()
        yield seconds
