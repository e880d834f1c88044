"""What one model call adds to a warm event, through each client.

    python3 infra/run.py python -m tests.benchmarks.model_call

The model is a scripted local server that answers at once. The clients take turns, one event each,
so that a change in the machine's speed touches all of them alike.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from tests.support import repos
from tests.support.host import Graft
from tests.support.models import Provider

WARM_UP = 5
ANSWER = "balanced-model heard: hi"
HI = "messages=[{'role': 'user', 'content': 'hi'}]"
OPENAI = "import openai; client = openai.OpenAI()"
# What each agent does at import, and then in a run.
AGENTS = {
    "`host.ask`": ("", "host.ask('hi')"),
    "`openai`, chat completions": (
        OPENAI,
        f"client.chat.completions.create(model='fast', {HI}).choices[0].message.content",
    ),
    "`openai`, Responses": (
        OPENAI,
        "client.responses.create(model='fast', input='hi').output_text",
    ),
    "`openai`, Responses, async and streamed": (
        """import asyncio, openai; client = openai.AsyncOpenAI()
async def ask():
    events = await client.responses.create(model='fast', input='hi', stream=True)
    return [event async for event in events][-1].response.output_text""",
        "asyncio.run(ask())",
    ),
    "`anthropic`": (
        "import anthropic; client = anthropic.Anthropic()",
        f"client.messages.create(model='fast', max_tokens=9, {HI}).content[0].text",
    ),
    "`google-genai`": (
        "from google import genai; client = genai.Client()",
        "client.models.generate_content(model='fast', contents='hi').text",
    ),
}


def events(graft, top, call):
    """One agent's, without and with its call."""
    body = f"return {call} if event.text else {ANSWER!r}"
    agent = graft.add(repos.agent(body, top, dependencies=["openai", "anthropic", "google-genai"]))
    return [(agent, ""), (agent, "call")]


def seconds(agent, text):
    began = time.perf_counter()
    assert agent.output(text) == ANSWER
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider() as provider,
        Graft(Path(folder), model_list=[provider.deployment("balanced")]) as graft,
    ):
        everyone = [each for agent in AGENTS.values() for each in events(graft, *agent)]
        turns = [[seconds(*each) for each in everyone] for _ in range(WARM_UP + options.events)]
    medians = [statistics.median(own[WARM_UP:]) * 1000 for own in zip(*turns, strict=True)]
    print("| Client | Event with no call | A call adds |\n|---|---|---|")
    for label, without, with_call in zip(AGENTS, medians[::2], medians[1::2], strict=True):
        print(f"| {label} | {without:.0f} ms | {with_call - without:.0f} ms |")


if __name__ == "__main__":
    main()
