"""How an event fills a graph's state, and what its interrupts ask."""

import json

import pytest

GRAPHS = """
import contextlib, dataclasses, operator
from typing import Annotated, TypedDict
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt

def graph_of(state, step, **schemas):
    return StateGraph(state, **schemas).add_node("step", step).set_entry_point("step")

@dataclasses.dataclass
class Ticket:
    title: str
    votes: int

class Tally(TypedDict):
    word: str
    seen: Annotated[list, operator.add]

class Word(TypedDict):
    word: str

@dataclasses.dataclass
class Context:
    greeting: str = "Hello"

def greet(state, runtime):
    return {"messages": [("ai", f"{runtime.context.greeting}, {state['messages'][-1].content}")]}

ticket = graph_of(Ticket, lambda state: {"votes": state.votes + 1}).compile()
tally = graph_of(Tally, lambda state: {"seen": [state["word"]]}, input_schema=Word)
asking = graph_of(Word, lambda state: {"word": interrupt(f"Rhyme {state['word']}")}).compile()
halting = graph_of(Word, lambda state: {"word": "went on"}).compile(interrupt_before=["step"])

@contextlib.asynccontextmanager
async def greeter(config):
    yield graph_of(MessagesState, greet, context_schema=Context).compile()
"""
NAMES = ("ticket", "tally", "asking", "halting", "greeter")


def add(graft, name, options=""):
    config = {"dependencies": ["."], "graphs": {n: f"./my graphs/all.py:{n}" for n in NAMES}}
    files = {"langgraph.json": json.dumps(config), "my graphs/all.py": GRAPHS}
    return graft.add(files | {"pyproject.toml": f"[tool.graft]\n{options}"}, entry=name)


def test_the_payload_fills_a_state_but_check_wants_it_said(graft):
    agent = add(graft, "ticket")
    ticket = {"title": "Crash", "votes": 1, "sender": "unused"}
    assert agent.output(payload=ticket) == {"title": "Crash", "votes": 2}
    assert "the payload must hold votes" in agent.run(payload={"title": "Crash"})["error"]
    refusal = graft.cli("check", agent.remote.url, "--entry=ticket", expect=1)
    told = " ".join((refusal.stdout + refusal.stderr).split())
    assert "nothing fills title, votes in the state Ticket (at my graphs/all.py:10)" in told


def test_the_manifest_maps_an_event_onto_a_state(graft):
    agent = add(graft, "ticket", 'input = { title = "text", votes = "payload.polls.0.up" }')
    assert agent.output("Crash", payload={"polls": [{"up": 4}]}) == {"title": "Crash", "votes": 5}
    assert "payload.polls.0.up, which this event lacks" in agent.run("Crash")["error"]


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ('{ title = "text" }', "nothing fills votes in the state Ticket (at my graphs/all.py:10)"),
        ('{ titel = "text" }', "has no such key; did you mean title?"),
    ],
)
def test_a_mapping_that_cannot_work_does_not_load(graft, mapping, cause):
    assert cause in add(graft, "ticket", f"input = {mapping}").run()["error"]


def test_text_fills_a_lone_key_and_a_thread_keeps_the_whole_state(graft):
    agent = add(graft, "tally")
    agent.output("one", thread="t")
    assert agent.output("two", thread="t") == {"word": "two", "seen": ["one", "two"]}
    assert agent.output("three")["seen"] == ["three"]


def test_a_factory_is_entered_and_the_context_has_its_defaults(graft):
    assert add(graft, "greeter").output("Zoë") == "Hello, Zoë"


@pytest.mark.parametrize(
    ("name", "summary", "word"), [("asking", "Rhyme cat", "hat"), ("halting", "step", "went on")]
)
def test_a_pause_goes_to_the_inbox(graft, name, summary, word):
    agent = add(graft, name)
    run = agent.run("cat")
    assert run["status"] == "waiting", run["error"]
    assert summary in agent.request()["summary"]
    assert agent.resume(run, comment="hat")["output"] == {"word": word}
