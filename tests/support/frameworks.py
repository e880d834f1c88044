"""One small agent, written in each framework's own way."""

import json
import textwrap

from tests.support.host import Agent

# All but ADK share one environment, which takes a while to build.
SHARED = (
    "agent-framework-core",
    "agent-framework-openai",
    "langchain",
    "langchain-openai",
    "openai-agents",
    "pydantic-ai-slim[openai]",
)
COMMON = '''
import pydantic

class Verdict(pydantic.BaseModel):
    label: str
    score: int

def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

def send(to: str) -> str:
    """Send the letter."""
    return f"sent to {to}"
'''
# Each defines `agent`, which must ask before it calls `send`, and `typed`.
SOURCES = {
    "agent_framework": """
        from agent_framework import Agent, tool
        from agent_framework.openai import OpenAIChatClient

        client = OpenAIChatClient()
        agent = Agent(client, "Be brief.", tools=[add, tool(send, approval_mode="always_require")])
        typed = Agent(client, default_options={"response_format": Verdict})
    """,
    "adk": """
        from google.adk.agents import Agent
        from google.adk.tools import FunctionTool

        tools = [add, FunctionTool(send, require_confirmation=True)]
        agent = Agent(name="clerk", model="gemini-2.5-flash", instruction="Be brief.", tools=tools)
        typed = Agent(name="judge", model="gemini-2.5-flash", output_schema=Verdict)
    """,
    "langgraph": """
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langchain.agents.structured_output import ProviderStrategy

        asks = [HumanInTheLoopMiddleware({"send": True})]
        agent = create_agent("openai:gpt-4o", [add, send], system_prompt="Be brief.", middleware=asks)
        typed = create_agent("openai:gpt-4o", response_format=ProviderStrategy(Verdict))
    """,
    "openai_agents": """
        from agents import Agent, function_tool

        tools = [function_tool(add), function_tool(send, needs_approval=True)]
        agent = Agent(name="clerk", instructions="Be brief.", tools=tools)
        typed = Agent(name="judge", output_type=Verdict)
    """,
    "pydantic_ai": """
        from pydantic_ai import Agent, DeferredToolRequests, NativeOutput, Tool

        tools = [add, Tool(send, requires_approval=True)]
        agent = Agent("openai:gpt-4o", instructions="Be brief.", tools=tools, output_type=[str, DeferredToolRequests])
        typed = Agent(output_type=NativeOutput(Verdict))
    """,
}


def files(code, dependencies=SHARED, options=""):
    project = f'[project]\nname = "clerk"\ndependencies = {json.dumps(list(dependencies))}\n'
    return {
        "pyproject.toml": f"{project}\n[tool.graft]\n{options}\n",
        "clerk.py": textwrap.dedent(code),
    }


def written_in(framework, options=""):
    dependencies = ["google-adk"] if framework == "adk" else SHARED
    return files(COMMON + textwrap.dedent(SOURCES[framework]), dependencies, options)


def streamed(agent: Agent, run):
    """The text that a run emitted."""
    lines = agent.graft.api.get(f"/api/runs/{run['id']}/events").text.splitlines()
    *texts, _ = (json.loads(line[5:]) for line in lines if line.startswith("data:"))
    return "".join(texts)


def said(request):
    """A request's conversation, as (role, text)."""

    def text(content):
        return content if isinstance(content, str) else "".join(p["text"] for p in content or ())

    return [(each["role"], text(each.get("content"))) for each in request["messages"]]


def offered(request):
    return {tool["function"]["name"] for tool in request.get("tools", ())}
