"""The LiteLLM proxy, as its page on production has it for one machine. It has no database."""

import json
import secrets

from tests.benchmarks.peers import model
from tests.benchmarks.peers.load import Target, first_token, json_at
from tests.support import repos, services


def serve(stage):
    """Gives its port and key."""
    port, key = services.free_port(), f"sk-{secrets.token_hex()}"
    config = {
        "model_list": [model.deployment(stage.model_url)],
        "general_settings": {"master_key": key, "trusted_proxy_ranges": []},
        "litellm_settings": {"json_logs": True},
    }
    repos.write(stage.folder, {"litellm.yaml": json.dumps(config)})
    command = stage.peer(
        *("litellm", "litellm", "--config=litellm.yaml", "--telemetry=False"),
        *("--host=127.0.0.1", f"--port={port}", f"--num_workers={stage.options.proxy_workers}"),
        "--timeout_worker_healthcheck=120",  # or a worker that is slow to import is replaced
        LITELLM_MODE="PRODUCTION",
        LITELLM_LOG="ERROR",
    )
    stage.serve(f"http://127.0.0.1:{port}/health/liveliness", *command)
    return port, key


def chat_target(port, key, stream):
    def fields(text):
        messages = [{"role": "user", "content": text}]
        return {"model": "balanced", "messages": messages, "stream": stream}

    read = first_token if stream else json_at("choices", 0, "message", "content")
    return Target(port, "/v1/chat/completions", fields, read, model.answer_to, key)


def gateway(stage, stream=False):
    return chat_target(*serve(stage), stream)
