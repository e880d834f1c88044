"""The tool loop. Declarative agents, `host.ask`, repairs and tasks all use this one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graft_worker.failures import OutOfSteps
from graft_worker.tools import Toolbox

if TYPE_CHECKING:
    from graft_worker.host import Event, Host

DEFAULT_STEPS = 25


def answer(
    instructions: str,
    event: "Event",
    host: "Host",
    tools: Sequence[Callable[..., Any]],
    *,
    tool_calls: int | None = None,
    stream: bool = True,
    **options: Any,
) -> str:
    """One turn of an agent that is only instructions and tools. Its thread is remembered."""
    earlier = host.memory.load_thread()
    messages = [
        {"role": "system", "content": instructions},
        *(earlier if isinstance(earlier, list) else []),
        {"role": "user", "content": event.as_prompt()},
    ]
    reply = converse(host.chat, messages, tools, tool_calls=tool_calls, stream=stream, **options)
    host.memory.save_thread(host.memory.trim(messages[1:]))
    return reply


def converse(
    chat: Callable[..., dict[str, Any]],
    messages: list[dict[str, Any]],
    tools: Sequence[Callable[..., Any]],
    steps: int = DEFAULT_STEPS,
    tool_calls: int | None = None,
    **options: Any,
) -> str:
    """Let the model call tools until it answers in words. `messages` grows as it does."""
    toolbox = Toolbox(tools)
    if tools:
        options["tools"] = toolbox.schemas
    calls = 0
    for _ in range(steps):
        reply = chat(messages, **options)["choices"][0]["message"]
        messages.append(reply)
        if not reply.get("tool_calls"):
            return reply.get("content") or reply.get("refusal") or ""
        calls += len(reply["tool_calls"])
        if tool_calls is not None and calls > tool_calls:
            raise OutOfSteps(f"the model asked for more tool calls than the limit of {tool_calls}")
        for call in reply["tool_calls"]:
            result = toolbox.call(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    raise OutOfSteps(f"the model was still calling tools after {steps} steps")
