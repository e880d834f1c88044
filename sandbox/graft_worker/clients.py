"""Makes ordinary model clients talk to the door."""

import os
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection

# The variables that name the door, by the path that their readers do not add for themselves.
_ADDRESSES = {
    "": (
        "GRAFT_DOOR", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GOOGLE_GEMINI_BASE_URL",
        "LITELLM_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy",
    ),
    "/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE", "LITELLM_PROXY_API_BASE"),
    "/v1beta": ("GEMINI_API_BASE",),
}  # fmt: skip
_KEYS = (
    "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY",
    "LITELLM_MASTER_KEY", "LITELLM_PROXY_API_KEY",
)  # fmt: skip
_DEFAULTS = {
    "NO_PROXY": "localhost,127.0.0.1,::1",
    "no_proxy": "localhost,127.0.0.1,::1",
    "GOOGLE_GENAI_USE_ENTERPRISE": "false",  # Vertex AI has an address and credentials of its own
    # Frameworks that would call their makers.
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "AGNO_TELEMETRY": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
}


def point_at_door(port: int, key: str) -> None:
    for path, names in _ADDRESSES.items():
        os.environ.update(dict.fromkeys(names, f"http://127.0.0.1:{port}{path}"))
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    use_key(key)


def use_key(key: str) -> None:
    os.environ.update(dict.fromkeys(_KEYS, key))


def warm_up() -> None:
    """Pay once, in the parent, for the imports and schemas behind a client's first call."""
    with closing(HTTPConnection(os.environ["GRAFT_DOOR"].removeprefix("http://"))) as connection:
        connection.request("POST", "/warm-up/chat/completions", b"{}")
        connection.getresponse().read()
    openai = sys.modules.get("openai")
    if openai is None:
        return
    with (
        suppress(Exception),  # the repo may pin any version; a cold client is only slower
        openai.OpenAI(base_url=f"{os.environ['GRAFT_DOOR']}/warm-up", max_retries=0) as client,
    ):
        client.chat.completions.create(model="", messages=[{"role": "user", "content": ""}])
