"""A repo under test. The loader, `Host` and the tool loop are the ones that serve it."""

import json
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from graft_worker import fork
from graft_worker.authoring.endpoint import Endpoint
from graft_worker.authoring.memories import Memories
from graft_worker.authoring.record import Json, Run
from graft_worker.authoring.script import Reply, Script
from graft_worker.host import Event, Host
from graft_worker.loader import Agent
from graft_worker.tools import Toolbox


class AgentUnderTest:
    def __init__(self, agent: Agent, data_dir: Path, endpoint: Endpoint | None) -> None:
        self.data_dir = data_dir
        self.notes = agent.notes
        self._agent = agent
        self._endpoint = endpoint
        self._memories = Memories()

    def run(
        self,
        text: str = "",
        *,
        payload: Any = None,
        thread: str | None = None,
        source: str = "api",
        type: str = "message",
        script: Iterable[Reply] = (),
        approvals: Iterable[bool] = (),
        answers: Iterable[str] = (),
        lessons: Iterable[str] = (),
        http: Mapping[str, Any] | None = None,
        door: Mapping[str, Callable[[Json], Any]] | None = None,
    ) -> Run:
        """Handle one event. As on a host, the run is replayed after a person decides."""
        event = Event(uuid.uuid4().hex, source, type, text, payload, thread)
        self._memories.teach(lessons)
        saved = {"state": self._memories.threads.get(thread)}
        memory = self._memories.routes(thread, saved)
        playing = Script(script, approvals, answers, http or {}, {**memory, **(door or {})})
        while True:
            output = self._attempt(event, playing)
            if not playing.paused:
                playing.run.output = json.loads(fork.encode(output))["output"]
                playing.run.status = "succeeded"
                self._memories.threads[thread] = saved["state"]
                self._memories.add_episode(event, playing.run.output)
            if not (playing.paused and playing.decided):
                return playing.run
            playing.replay()

    def call_tool(self, name: str, /, **arguments: Any) -> str:
        """What a model is shown when it calls one of the tools."""
        with self._agent.skills.in_use():
            script = Script((), (), (), {}, self._memories.routes(None, {}))
            return Toolbox(self._host(script, None).tools).call(name, arguments)

    def _attempt(self, event: Event, script: Script) -> Any:
        host = self._host(script, event.thread)
        if self._endpoint:
            self._endpoint.script = script
        try:
            return self._agent.run(event, host)
        except BaseException:  # a framework may have wrapped the pause
            if not script.paused:
                raise
        return None

    def _host(self, script: Script, thread: str | None) -> Host:
        class ScriptedHost(Host):
            def knock(self, name: str, request: Json) -> Any:
                return script.knock(name, request)

        return ScriptedHost("scripted", self.data_dir, self._agent.tools_for, thread)
