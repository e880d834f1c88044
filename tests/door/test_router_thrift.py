"""Notices a release of LiteLLM that no longer heeds what spares it work."""

import json
import os
import subprocess
import sys

PROGRAM = """
import asyncio, json, sys
import litellm
from litellm.integrations.custom_logger import CustomLogger
from grafthost.door.router_thrift import Thrift, anyone_listens

models, heard = json.loads(sys.argv[1]), []

class Listener(CustomLogger):
    async def async_log_success_event(self, kwargs, *_, **__):
        heard.append(kwargs["stream"])

async def costs(router):
    request = {"model": "balanced", "messages": [{"role": "user", "content": "hi"}]}
    whole = await router.acompletion(**request, stream=False)
    chunks = await router.acompletion(**request, stream=True, stream_options={"include_usage": True})
    last = [chunk async for chunk in chunks][-1]
    return [whole._hidden_params["response_cost"], getattr(last.usage, "cost", None)]

async def main():
    router = litellm.Router(model_list=models)
    listens = [anyone_listens(models), anyone_listens([{"litellm_params": {"success_callback": []}}])]
    litellm.callbacks += [Listener(), thrift := Thrift()]
    thrifty = await costs(router)
    litellm.logging_callback_manager.remove_callback_from_all_lists(thrift)
    usual = await costs(router)
    while len(heard) < 2:
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)
    litellm.callbacks.clear(), litellm.success_callback.clear()
    litellm.Router(model_list=models, routing_strategy="latency-based-routing")
    print(json.dumps([thrifty, usual, len(heard), [*listens, anyone_listens(models)]]))

asyncio.run(main())
"""


def test_litellm_prices_and_logs_an_answer_only_if_someone_listens(provider):
    model = provider.deployment("balanced", input_cost_per_token=1, output_cost_per_token=1)
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM, json.dumps([model])],
        env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"},
    )
    assert json.loads(printed) == [[-1, None], [18, 18], 2, [False, True, True]]
