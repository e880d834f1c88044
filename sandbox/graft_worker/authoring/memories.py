"""Stands in for the host's memory in a test. It keeps threads apart as the host does."""

import re
import uuid
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from typing import Any

from graft_worker.authoring.record import Json
from graft_worker.host import Event
from graft_worker.memory import Recalled

THREAD_ROOM = 1_000_000
EVERYONE = object()


class Memories:
    def __init__(self) -> None:
        self.threads: dict[str | None, Any] = {}
        self._kept: dict[tuple[object, str], Recalled] = {}  # by audience and key

    def add(self, text: str, kind: str, audience: object, key: str | None = None) -> None:
        self._kept.pop(place := (audience, key or text), None)
        self._kept[place] = Recalled(
            id=f"mem_{uuid.uuid4().hex}",
            kind=kind,
            text=text,
            source="test",
            suspicion=None,
            created_at=datetime.now(timezone.utc).isoformat(),
        )

    def teach(self, lessons: Iterable[str]) -> None:
        for lesson in lessons:
            self.add(lesson, "lesson", EVERYONE)

    def add_episode(self, event: Event, output: Any) -> None:
        text = f"Asked: {event.as_prompt()}\nAnswered: {output}"
        self.add(text, "episode", event.thread or object(), event.id)

    def routes(self, thread: str | None, saved: Json) -> dict[str, Callable[[Json], Any]]:
        """`saved` is given the thread's new state, which counts only if the run succeeds."""
        own = thread or object()  # a run without a thread is an audience of its own
        return {
            "load_thread": lambda _: {"state": self.threads.get(thread), "room": THREAD_ROOM},
            "save_thread": saved.update,
            "search_memory": lambda asked: self._search(own, asked),
            "remember": lambda note: self.add(
                note["text"], "note", EVERYONE if note["shared"] else own, note["key"]
            ),
        }

    def _search(self, own: object, asked: Json) -> list[Recalled]:
        """Those with the most of the query's words first, and then the newest."""
        terms = _words(asked["query"])
        found = [
            each
            for (audience, _), each in reversed(self._kept.items())
            if asked["all_threads"] or audience in (own, EVERYONE)
            if each["kind"] in (asked["kinds"] or [each["kind"]])
            if not terms or terms & _words(each["text"])
        ]
        return sorted(found, key=lambda each: -len(terms & _words(each["text"])))[: asked["limit"]]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
