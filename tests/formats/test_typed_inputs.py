"""Events fill the typed inputs of frameworks other than LangGraph."""

from tests.support import frameworks
from tests.support.frameworks import said

DEPS = """
from dataclasses import dataclass
from pydantic_ai import Agent, RunContext

@dataclass
class Customer:
    number: int

agent = Agent(deps_type=Customer)

@agent.instructions
def who(context: RunContext[Customer]) -> str:
    return f"Serve customer {context.deps.number + 1}."
"""
WORKFLOW = """
from agent_framework import Agent, Executor, WorkflowBuilder, WorkflowContext, handler, response_handler
from agent_framework.openai import OpenAIChatClient
from pydantic import BaseModel

class Order(BaseModel):
    item: str
    count: int

class Gate(Executor):
    @handler
    async def receive(self, order: Order, context: WorkflowContext) -> None:
        await context.request_info(order, bool)

    @response_handler
    async def decided(self, order: Order, approved: bool, context: WorkflowContext[str]) -> None:
        await context.send_message(f"{order.count * 2} {order.item}: {approved}")

gate, writer = Gate(id="gate"), Agent(OpenAIChatClient(), name="writer")
workflow = WorkflowBuilder(start_executor=gate).add_edge(gate, writer).build()
"""
STATE = """
from google.adk.agents import Agent, SequentialAgent
from google.adk.apps import App

first = Agent(name="first", model="gemini-2.5-flash", instruction="Serve {customer}.", output_key="draft")
second = Agent(name="second", model="gemini-2.5-flash", instruction="Polish {draft}.")
root_agent = SequentialAgent(name="team", sub_agents=[first, second])
app = App(name="shop", root_agent=root_agent)
"""


def test_pydantic_ai_deps(graft, provider):
    mapping = 'input = { messages = "payload.issue.title", number = "payload.user" }'
    agent = graft.add(frameworks.files(DEPS, options=mapping), entry="clerk")
    agent.output(payload={"issue": {"title": "Crash"}, "user": "6"})
    assert said(provider.requests[0]) == [("system", "Serve customer 7."), ("user", "Crash")]
    error = agent.run(payload={"issue": {"title": "Crash"}, "user": "six"})["error"]
    assert "does not fit the deps Customer (at clerk.py:5): number" in error


def test_an_agent_framework_workflow_that_asks(graft, provider):
    provider.play("It is ordered")
    agent = graft.add(frameworks.files(WORKFLOW), entry="clerk:workflow")
    run = agent.run(payload={"item": "pens", "count": "2"})
    assert run["status"] == "waiting", run["error"]
    assert agent.resume(run)["output"] == "It is ordered"
    assert said(provider.requests[0])[-1] == ("user", "4 pens: True")


def test_adk_s_own_layout_and_its_session_state(graft, provider):
    provider.play("rough", "smooth")
    files = {"shop/__init__.py": "from . import agent", "shop/agent.py": STATE}
    agent = graft.add(
        files | {"pyproject.toml": '[tool.graft]\ninput = { customer = "payload.who" }'}
    )
    assert agent.output("Hello", payload={"who": "Zoë"}) == "smooth"
    first, second = (said(request)[0][1] for request in provider.requests)
    assert "Serve Zoë." in first
    assert "Polish rough." in second
