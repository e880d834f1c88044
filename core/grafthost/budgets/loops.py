"""Notices a run that keeps getting the same answers to the same news."""

from collections import deque
from typing import Any, NamedTuple

from grafthost.common.folders import digest

LONGEST_PERIOD = 32
Json = dict[str, Any]


class _Step(NamedTuple):
    news: str
    answer: str


class Loop(NamedTuple):
    period: int
    rounds: int


class Loops:
    """A step is what a call newly tells the model, and what it answers. Polling changes the one."""

    def __init__(self) -> None:
        self.steps_taken = 0
        self._steps: deque[_Step] = deque(maxlen=LONGEST_PERIOD)
        self._told: set[int] = set()  # the hash of each message that any step has held
        # For each period, how many steps in a row have been the same as the one that far back.
        self._echoes = [0] * (LONGEST_PERIOD + 1)

    def continued_by(self, messages: list[Json], repeats: int) -> Loop | None:
        if not repeats or self.steps_taken < repeats:
            return None
        if not any(message["role"] == "assistant" for message in messages):
            repeats *= 2  # asking afresh for the same thing may be sampling
        if not _hashes(messages) <= self._told:
            return None
        news = _news(messages)
        for period in range(1, len(self._steps) + 1):
            rounds = self._echoes[period] // period + 1
            if rounds >= repeats and self._steps[-period].news == news:
                return Loop(period, rounds)
        return None

    def note(self, messages: list[Json], completion: Json, began_after: int) -> None:
        """A call that another overtook did not follow from it, so it is no step of a loop."""
        if began_after != self.steps_taken:
            return
        answers = [_gist(choice["message"]) for choice in completion["choices"]]
        step = _Step(_news(messages), digest(answers))
        is_stale = (told := _hashes(messages)) <= self._told
        self._told |= told
        for period, earlier in enumerate(reversed(self._steps), 1):
            self._echoes[period] = self._echoes[period] + 1 if is_stale and step == earlier else 0
        self._steps.append(step)
        self.steps_taken += 1


def _news(messages: list[Json]) -> str:
    """The instructions and the task, the model's last turn, and all that has come since."""
    turns = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    if turns:
        messages = [*messages[: turns[0]], *messages[turns[-1] :]]
    return digest(list(map(_gist, messages)))


def _hashes(messages: list[Json]) -> set[int]:
    """A caller may put what is new anywhere, also in a turn that it wrote for the model."""
    return {hash(str(_gist(message))) for message in messages}


def _gist(message: Json) -> Any:
    """Without ids, and without the words around a tool call, which vary when nothing else does."""
    called = [call.get("function") for call in message.get("tool_calls") or ()]
    return called or message.get("content")
