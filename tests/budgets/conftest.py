import shutil
import time
from contextlib import ExitStack

import pytest

from tests.support import repos
from tests.support.host import Agent, Graft
from tests.support.models import Verbatim, echo

PRICES = {  # of a token in, and of one out
    "balanced-model": (1e-6, 1e-4),
    "dear-model": (1e-5, 1e-3),
    "shaky-model": (1e-8, 1e-6),
}
POLICIES = {  # each case has a team, and so accounts, of its own
    "crowd": {"day_dollars": 1},
    "dollar": {"run_dollars": 1},
    "tokens": {"run_tokens": 5_000},
    "calls": {"run_calls": 3},
    "seconds": {"run_seconds": 1.2},
    "crash": {"day_dollars": 1},
    "usual": {},
}
ASKER = """
from concurrent.futures import ThreadPoolExecutor

def ask(host, event, n):
    messages = [{"role": "user", "content": f"{event.text} {n}"}]
    return host.chat(messages, **event.payload.get("options", {}))["choices"][0]["finish_reason"]
"""
ASK = """
with ThreadPoolExecutor(event.payload.get("at_once", 1)) as pool:
    numbers = [n % event.payload.get("period", 1000) for n in range(event.payload.get("calls", 1))]
    if "at_once" in event.payload:
        return list(pool.map(lambda n: ask(host, event, n), numbers))
    return [ask(host, event, n) for n in numbers]
"""


class Teams:
    """Hosts on one database, and one agent for each team."""

    def __init__(self, hosts):
        self.hosts, self._agents = hosts, {}
        self._remote = hosts[0].remote(repos.agent(ASK, ASKER))

    def agent(self, team, on=0):
        host = self.hosts[on % len(self.hosts)]
        host.api.headers["graft-team"] = team
        if team not in self._agents:
            self._agents[team] = host.post("agents", url=self._remote.url, name=team)["name"]
        return Agent(host, self._remote, self._agents[team])


class Biller:
    """A provider that writes all that it may, and keeps its own account."""

    def __init__(self, provider):
        self.bills, self.longest, self.seconds = [], 1_000_000, 0
        provider.script = self

    def __call__(self, request):
        time.sleep(self.seconds)
        limit = request.get("max_tokens") or request.get("max_completion_tokens") or self.longest
        answers = request.get("n", 1)
        asked, written = len(echo(request)), min(limit, self.longest) * answers
        prices = PRICES.get(request["model"], (0, 0))
        self.bills.append((asked * prices[0] + written * prices[1], asked + written))
        choice = {
            "message": {"role": "assistant", "content": "words"},
            "finish_reason": "length" if limit < self.longest else "stop",
        }
        return Verbatim(
            {
                "id": "chatcmpl-1",
                "object": "chat.completion",
                "created": 1,
                "model": request["model"],
                "choices": [choice | {"index": n} for n in range(answers)],
                "usage": {
                    "prompt_tokens": asked,
                    "completion_tokens": written,
                    "total_tokens": asked + written,
                },
            }
        )

    @property
    def dollars(self):
        return sum(dollars for dollars, _ in self.bills)

    @property
    def tokens(self):
        return sum(tokens for _, tokens in self.bills)


@pytest.fixture
def biller(provider):
    return Biller(provider)


def settings(provider):
    def priced(name):
        asked, answered = PRICES[f"{name}-model"]
        return provider.deployment(name, input_cost_per_token=asked, output_cost_per_token=answered)

    teams = {name: {"policy": {"budget": budget}} for name, budget in POLICIES.items()}
    return {
        "model_list": [
            *map(priced, ("balanced", "dear", "shaky")),
            provider.deployment("unpriced"),
            provider.deployment("keyless", api_key="secret/MISSING"),
            provider.deployment("gemini", model="gemini/gemini-2.5-pro", num_retries=1),
            provider.deployment("sonnet", model="openai/gpt-4o")
            | {"model_info": {"max_output_tokens": 64_000}},
        ],
        "router_settings": {
            "fallbacks": [{"shaky": ["dear"]}],
            "num_retries": 0,
            "disable_cooldowns": True,
        },
        "teams": teams | {"shared": {"budget": {"month_calls": 2}}},
        "limits": {"concurrent_runs": 50, "runs_per_agent": 50},
    }


@pytest.fixture(scope="package")
def teams(tmp_path_factory, provider_server):
    with Graft(
        tmp_path_factory.mktemp("budgets"), **settings(provider_server)
    ).without_docker() as graft:
        yield Teams([graft])


@pytest.fixture
def cluster(tmp_path, provider_server, postgres_url):
    given = settings(provider_server) | {"database_url": postgres_url}
    with ExitStack() as stack:
        hosts = []
        for name in ("one", "two"):
            (tmp_path / name).mkdir()
            host = Graft(tmp_path / name, **given)
            if hosts:  # for its keys
                shutil.copytree(hosts[0].home / "keys", host.home / "keys")
            hosts.append(stack.enter_context(host))
        yield Teams(hosts)
