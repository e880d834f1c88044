"""Makes ordinary model clients talk to the door."""

import os
import sys
from contextlib import closing, suppress
from http.client import HTTPConnection


def point_at_door(port: int, key: str) -> None:
    door = f"http://127.0.0.1:{port}"
    os.environ["GRAFT_DOOR"] = os.environ["ANTHROPIC_BASE_URL"] = door
    os.environ["OPENAI_BASE_URL"] = os.environ["OPENAI_API_BASE"] = f"{door}/v1"
    use_key(key)


def use_key(key: str) -> None:
    os.environ["OPENAI_API_KEY"] = os.environ["ANTHROPIC_API_KEY"] = key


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
