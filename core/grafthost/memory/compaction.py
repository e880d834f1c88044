"""Fits a conversation into a model's window.

No model is asked, so the same messages always give the same result. Whatever is kept of a text
keeps its role, so nothing that a stranger or a tool said can come back as an instruction.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from grafthost.common.text import start_of

Json = dict[str, Any]
Turn = list[Json]
BYTES_PER_TOKEN = 3.5  # prose has more, and code fewer
MEDIA_TOKENS, MESSAGE_TOKENS = 1_500, 5
EXCERPT_CHARACTERS = 400
# Shares of the room: for excerpts, for decisions, and how far the cut moves at a time. While the
# cut stays where it is, a provider's cache of the prompt stays good.
EXCERPTS, DECISIONS, STRIDE = 1 / 8, 1 / 8, 1 / 4
SHORTENED = "[Earlier turns of this conversation are shortened or left out.]"
DECIDED = "[What people decided in them, from the host's records:]"
STEPS_DROPPED = "[Earlier tool calls and their results are left out.]"
NO_TEXT = "[no text]"


def tokens_in(value: Any) -> float:
    if isinstance(value, str):
        return len(value if value.isascii() else value.encode(errors="replace")) / BYTES_PER_TOKEN
    if isinstance(value, list):
        return sum(map(tokens_in, value))
    if not isinstance(value, dict):
        return 1
    if value.get("type") in ("image_url", "file", "input_audio"):
        return MEDIA_TOKENS
    return MESSAGE_TOKENS + sum(map(tokens_in, value.values()))


def compact(messages: list[Json], room: float, decisions: Sequence[str] = ()) -> list[Json]:
    """If they fit already, only `decisions` are added: those of turns that the agent dropped."""
    excess = tokens_in(messages) - room
    *earlier, latest = _turns(messages)
    if earlier and excess > 0:
        cut = _cut(earlier, excess + room * (EXCERPTS + DECISIONS), room)
        messages = _abridged(earlier[:cut], room, decisions) + _joined([*earlier[cut:], latest])
    elif earlier and decisions:
        messages = _with_notice(earlier[0], room, decisions) + _joined([*earlier[1:], latest])
    if tokens_in(messages) <= room:
        return messages
    messages = _with_shorter(_arguments, _with_fewer_steps(messages, room), room)
    return _with_shorter(_result, messages, room)


def _turns(messages: list[Json]) -> list[Turn]:
    """A turn never ends between a tool call and its result."""
    turns: list[Turn] = [[]]
    is_answered, awaited = False, set[str]()
    for message in messages:
        role = message["role"]
        if role == "user" and is_answered and not awaited:
            turns.append([])
            is_answered = False
        turns[-1].append(message)
        if role == "assistant":
            is_answered = True
            awaited = {str(call.get("id")) for call in message.get("tool_calls") or ()}
        awaited.discard(str(message.get("tool_call_id")))
    return turns


def _cut(turns: list[Turn], excess: float, room: float) -> int:
    """How many of the oldest turns must go."""
    stride = max(room * STRIDE, 1)
    to_shed = math.ceil(excess / stride) * stride
    for count, turn in enumerate(turns, 1):
        to_shed -= tokens_in([each for each in turn if not _instructs(each)])
        if to_shed <= 0:
            return count
    return len(turns)


def _abridged(turns: list[Turn], room: float, decisions: Sequence[str]) -> list[Json]:
    """Their instructions whole, and excerpts of the first, which set the task, and the newest."""
    instructions = [each for turn in turns for each in turn if _instructs(each)]
    half = int(room * EXCERPTS * BYTES_PER_TOKEN / 2)
    opening = _excerpt(turns[0], max(half, EXCERPT_CHARACTERS))
    others = [_excerpt(turn, EXCERPT_CHARACTERS) for turn in turns[1:]]
    newest = _newest(others, room * EXCERPTS - tokens_in([opening, SHORTENED, DECIDED]))
    return _joined([instructions, _with_notice(opening, room, decisions), *newest])


def _with_notice(turn: Turn, room: float, decisions: Sequence[str]) -> Turn:
    """The agent wrote what people were asked, so that goes in the agent's own role."""
    decided = _newest([f"- {each}\n" for each in decisions], room * DECISIONS)
    notice = f"{SHORTENED}\n{DECIDED}\n{''.join(decided)}" if decided else SHORTENED
    if turn[-1]["role"] != "assistant":
        return [*turn, {"role": "assistant", "content": notice}]
    return [*turn[:-1], turn[-1] | {"content": f"{_text(turn[-1])}\n{notice}"}]


def _excerpt(turn: Turn, characters_asked: int) -> Turn:
    """How it began and ended. Nothing of a tool's result is kept."""
    asked = " ".join(_text(each) for each in turn if each["role"] == "user")
    answers = [_text(each) for each in turn if each["role"] == "assistant"]
    answer = next(filter(None, reversed(answers)), "")
    return [
        {"role": "user", "content": _shortened(asked, characters_asked) or NO_TEXT},
        {"role": "assistant", "content": _shortened(answer, EXCERPT_CHARACTERS) or NO_TEXT},
    ]


def _joined(turns: list[Turn]) -> list[Json]:
    return [message for turn in turns for message in turn]


def _newest(items: list[Any], room: float) -> list[Any]:
    for index in reversed(range(len(items))):
        if (room := room - tokens_in(items[index])) < 0:
            return items[index + 1 :]
    return items


def _with_fewer_steps(messages: list[Json], room: float) -> list[Json]:
    """For a turn that is too long by itself. Its oldest calls go, each with its results."""
    steps: list[list[int]] = []
    for place, message in enumerate(messages):
        if message.get("tool_calls"):
            steps.append([place])
        elif message["role"] == "tool" and steps:
            steps[-1].append(place)
    older = [[messages[place] for place in step] for step in steps[:-1]]
    excess = tokens_in([messages, STEPS_DROPPED]) + 1 - room
    if excess > tokens_in(older):  # the newest must be cut anyway, so it need not take all the room
        count = len(older) - len(_newest(older, room * EXCERPTS))
    else:
        count = _cut(older, excess, room)
    if not count:
        return messages
    gone, first = {place for step in steps[:count] for place in step}, steps[count][0]
    notice = {"content": f"{STEPS_DROPPED}\n{_text(messages[first])}".strip()}
    return [
        message | notice if place == first else message
        for place, message in enumerate(messages)
        if place not in gone
    ]


def _with_shorter(
    shorten: Callable[[Json, float], Json], messages: list[Json], room: float
) -> list[Json]:
    """The oldest lose most."""
    fitted, excess = [], tokens_in(messages) - room
    for message in messages:
        fitted.append(shorten(message, excess) if excess > 0 else message)
        excess -= tokens_in(message) - tokens_in(fitted[-1]) if excess > 0 else 0
    return fitted


def _arguments(message: Json, excess: float) -> Json:
    calls = message.get("tool_calls")
    return message | {"tool_calls": list(map(_brief_call, calls))} if calls else message


def _brief_call(call: Json) -> Json:
    """Its arguments stay a JSON object with the same names, or else stay as they are."""
    try:
        arguments = json.loads(call["function"]["arguments"]).items()
    except (KeyError, TypeError, ValueError, AttributeError):
        return call
    brief = {
        name: _shortened(text, EXCERPT_CHARACTERS) if len(text) > EXCERPT_CHARACTERS else value
        for name, value in arguments
        for text in [value if isinstance(value, str) else json.dumps(value)]
    }
    spelt = json.dumps(brief, ensure_ascii=False)
    return call | {"function": call["function"] | {"arguments": spelt}}


def _result(message: Json, excess: float) -> Json:
    if message["role"] != "tool":
        return message
    text = _text(message)
    share = 1 - (excess + 20) / max(tokens_in(text), 1)  # and room to say what was cut
    return message | {"content": _shortened(text, max(int(len(text) * share), EXCERPT_CHARACTERS))}


def _shortened(text: str, limit: int) -> str:
    head = start_of(text, limit)
    return text if head == text else f"{head} [cut: {len(text) - len(head)} more characters]"


def _text(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return " ".join(part.get("text") or f"[{part['type']}]" for part in content)


def _instructs(message: Json) -> bool:
    return message["role"] in ("system", "developer")
