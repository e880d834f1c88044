"""Model calls, from an agent through the door and the Router to a scripted provider."""

import json

import pytest

from grafthost.cli import templates
from tests.support import repos
from tests.support.host import Agent, Graft
from tests.support.models import KEY, Failure, call, echo

CHAT = (
    "return host.chat(**{'messages': [{'role': 'user', 'content': 'hi there'}], **event.payload})"
)


@pytest.fixture(scope="module")
def host(tmp_path_factory, provider_server):
    prices = {"input_cost_per_token": 0.001, "output_cost_per_token": 0.002}
    model_list = [
        provider_server.deployment("balanced", **prices),
        provider_server.deployment("fast"),
        provider_server.deployment("shaky"),
        provider_server.deployment("misspelt", model="opnai/gpt"),
        provider_server.deployment("keyless", api_key="os.environ/NOT_SET_ANYWHERE"),
        provider_server.deployment("stored", api_key="secret/STORED"),
        provider_server.deployment("unset", api_key="os.environ/UNSET_VARIABLE"),
    ]
    router = {"fallbacks": [{"shaky": ["fast"]}], "num_retries": 1, "disable_cooldowns": True}
    with Graft(
        tmp_path_factory.mktemp("models"),
        model_list=model_list,
        router_settings=router,
        limits={"retries": 0},
        teams={"frugal": {"policy": {"routes": {"model": "fast"}}}},
    ) as graft:
        yield graft


@pytest.fixture(scope="module")
def chatter(host):
    return host.add(repos.agent(CHAT))


def only_call(agent, run):
    (journalled,) = agent.graft.get(f"runs/{run['id']}/calls")["items"]
    return journalled


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_journalled_with_tokens_and_cost(chatter, provider, stream):
    run = chatter.run(payload={"stream": stream})
    text = "balanced-model heard: hi there"
    assert (run["output"]["choices"][0]["message"]["content"], run["emitted"]) == (
        text,
        text * stream,
    )
    assert (
        run["usage"]
        == only_call(chatter, run)["usage"]
        == {
            "calls": 1,
            "input_tokens": 11,
            "output_tokens": 7,
            "cost_usd": pytest.approx(0.025),
            "tokens_source": "reported",
            "cost_source": "estimated",
        }
    )
    assert provider.requests[0]["authorization"] == f"Bearer {KEY}"


def test_a_replay_emits_a_streamed_answer_again(host, provider):
    agent = host.add(repos.agent("host.ask('hi', stream=True)\nreturn host.approve('Go on?')"))
    run = agent.resume(agent.run())
    assert (run["emitted"], len(provider.requests)) == ("balanced-model heard: hi", 1)


def test_an_unpriced_model_is_not_free(chatter, provider):
    usage = chatter.run(payload={"model": "fast"})["usage"]
    assert (usage["input_tokens"], usage["cost_usd"], usage["cost_source"]) == (11, None, "unknown")


def test_balanced_stands_in_for_an_unset_tier(chatter, provider):
    route = only_call(chatter, chatter.run(payload={"model": "powerful"}))["route"]
    assert (route["requested"], route["model"]) == ("powerful", "balanced")


def test_the_only_model_serves_any_name(graft):
    assert (
        graft.add(repos.agent("return host.ask('hi')", model="gpt-4o")).output()
        == "balanced-model heard: hi"
    )


def test_a_failed_call_is_retried(chatter, provider):
    provider.play(Failure(500), "recovered")
    assert chatter.output(payload={})["choices"][0]["message"]["content"] == "recovered"


def test_a_model_that_is_down_falls_back(chatter, provider):
    provider.script = lambda request: (
        Failure(503) if request["model"] == "shaky-model" else echo(request)
    )
    route = only_call(chatter, chatter.run(payload={"model": "shaky"}))["route"]
    assert (route["served"], route["fallbacks"]) == ("fast", 1)


@pytest.mark.parametrize(("status", "kind"), [(500, "provider"), (401, "credentials")])
def test_a_provider_failure_starts_no_repair_and_leaks_no_key(chatter, provider, status, kind):
    provider.play(Failure(status, f"trouble with {KEY}"))
    run = chatter.run(payload={})
    assert (run["status"], run["error_kind"], chatter.listed("repairs")) == ("failed", kind, [])
    assert "trouble with" in run["error"]
    assert KEY not in json.dumps([run, only_call(chatter, run)])


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"model": "gpt-9"}, '[model_map]\n"gpt-9" = "balanced"'),
        ({"model": "keyless"}, "needs NOT_SET_ANYWHERE"),
        ({"model": "misspelt"}, "the model_list entry 'misspelt' is not valid"),
        ({"api_base": "http://127.0.0.1:1"}, "does not pass api_base"),
        ({"mock_response": "x"}, "does not pass mock_response"),
        ({"tools": [{"type": "web_search"}]}, "tools.0.type"),
        (
            {
                "messages": [
                    {
                        "role": "user",
                        "content": [
                            {"type": "image_url", "image_url": {"url": "http://127.0.0.1:1"}}
                        ],
                    }
                ]
            },
            "must be inline",
        ),
    ],
)
def test_a_refusal_says_why(chatter, provider, request_, cause):
    assert cause in chatter.run(payload=request_)["error"]
    assert provider.requests == []


def test_bad_router_settings_are_named_in_the_log_and_the_run(tmp_path, provider):
    settings = {"model_list": [provider.deployment("fast")], "router_settings": {"num_retrys": 1}}
    with Graft(tmp_path, **settings) as graft:
        error = graft.add(repos.agent(CHAT)).run(payload={})["error"]
    cause = "router_settings is not valid: unknown key 'num_retrys'; did you mean 'num_retries'?"
    assert (cause in error, graft.log.count(cause) > 0) == (True, True)


def test_each_call_says_why_its_model_was_chosen(host, chatter, provider):
    def choice(agent, **request):
        route = only_call(agent, agent.run(payload=request))["route"]
        return route["model"], route["chosen_by"]

    assert choice(chatter) == ("balanced", "global default")
    host.api.headers["graft-team"] = "frugal"
    try:
        assert choice(host.add(repos.agent(CHAT)), model="shaky") == ("fast", "override")
    finally:
        del host.api.headers["graft-team"]
    particular = host.add(repos.agent(CHAT, model="fast"))
    assert choice(particular) == choice(particular, model="fast") == ("fast", "role default")
    assert choice(particular, model="balanced") == ("balanced", "task hint")


@pytest.mark.parametrize(("model", "name"), [("stored", "STORED"), ("unset", "UNSET_VARIABLE")])
def test_a_key_from_the_store_serves_at_once_and_is_never_shown(
    host, chatter, provider, model, name
):
    def store(value, **headers):
        host.api.put(
            f"/api/secrets/{name}", json={"value": value}, headers=headers
        ).raise_for_status()

    store("a-key-of-some-team", **{"graft-team": "frugal"})
    assert f"graft secret set {name}" in chatter.run(payload={"model": model})["error"]
    for key in ("the-first-stored-key", "the-second-stored-key"):
        store(key)
        chatter.output(payload={"model": model})
        assert provider.requests[-1]["authorization"] == f"Bearer {key}"
    provider.play(Failure(401, f"bad key {key}"))
    run = chatter.run(payload={"model": model})
    assert "bad key [secret]" in run["error"]
    assert key not in json.dumps([run, only_call(chatter, run), host.log])


def test_the_openai_client_streams_and_reports_outages(host, provider):
    body = """
        messages = [{"role": "user", "content": "hi"}]
        stream = await client.chat.completions.create(model="fast", messages=messages, stream=True)
        return [chunk.choices[0].delta.content async for chunk in stream]
    """
    files = repos.agent(
        body, "import openai\nclient = openai.AsyncOpenAI()", dependencies=["openai"]
    )
    agent = host.add(
        files | {"agent.py": files["agent.py"].replace("def graft_run", "async def graft_run")}
    )
    assert agent.output() == ["fast-model", " ", "heard: hi", None]
    provider.play(Failure(503))
    assert agent.run()["error_kind"] == "provider"


def test_a_call_at_import_time_is_refused(bare_graft):
    top = "import openai\nopenai.OpenAI().chat.completions.create(model='fast', messages=[])"
    run = bare_graft.add(repos.agent(top=top, dependencies=["openai"])).run()
    assert "only during a run" in run["error"]


def test_instructions_run_on_the_built_in_loop_with_own_and_skill_tools(host, provider):
    skill, remote = host.remote(), host.remote()
    templates.copy("skill", skill.folder)
    templates.copy("declarative-agent", remote.folder)
    remote.replace(
        "pyproject.toml", "[tool.graft]", f'[tool.graft]\nskills = ["git+file://{skill.url}"]'
    )
    skill.push("Start")
    remote.push("Start")
    provider.play(
        call("days_between", start="soon", end="2027-01-31"),
        call("days_between", start="2027-01-01", end="2027-01-31"),
        call("known_labels"),
        "Thirty days.",
    )
    agent = Agent(host, remote, host.post("agents", url=remote.url)["name"])
    assert agent.output("How long?") == "Thirty days."
    system, user, *rest = provider.requests[-1]["messages"]
    assert system["content"].startswith((remote.folder / "instructions.md").read_text())
    assert user["content"] == "How long?"
    mistake, days, labels = (each["content"] for each in rest if each["role"] == "tool")
    assert ("valid date" in mistake, days, "bug" in json.loads(labels)) == (True, "30", True)


def test_instructions_alone_are_an_agent(host, provider):
    assert host.add({"instructions.md": "Be brief."}).output("hi") == "balanced-model heard: hi"
