"""Agno's AgentOS on SQLite, with one agent."""

from tests.benchmarks.peers import model, of_litellm
from tests.benchmarks.peers.load import Target, json_at
from tests.support import repos, services

APP = """
import os

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.os import AgentOS

model = OpenAILike(id="balanced", base_url=os.environ["MODEL_URL"], api_key=os.environ["MODEL_KEY"])
agent = Agent(id="ask", model=model, db=SqliteDb(db_file="agno.db"), telemetry=False)
app = AgentOS(agents=[agent], telemetry=False).get_app()
"""


def ask(stage):
    return _serve(stage, stage.model_url, "none")


def ask_through_proxy(stage):
    port, key = of_litellm.serve(stage)
    return _serve(stage, f"http://127.0.0.1:{port}/v1", key)


def _serve(stage, model_url, key):
    repos.write(stage.folder, {"agent_os.py": APP})
    port = services.free_port()
    command = stage.peer(
        *("agno", "uvicorn", "agent_os:app", "--no-access-log"),
        *("--host=127.0.0.1", f"--port={port}"),
        MODEL_URL=model_url,
        MODEL_KEY=key,
    )
    stage.serve(f"http://127.0.0.1:{port}/health", *command)
    return Target(
        port, "/agents/ask/runs", _form, json_at("content"), model.answer_to, is_form=True
    )


def _form(text):
    return {"message": text, "stream": "false"}
