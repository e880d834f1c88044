"""The tools that an MCP client gets beside the agents. All of them only read.

Whoever calls them is a model, so none may decide an approval, whatever its token.
"""

import asyncio
import base64
import tempfile
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from fastapi import Request
from pydantic import Field

from grafthost.common.formats import Strict
from grafthost.common.scores import INJECTION, score_of
from grafthost.critics import Change, Critic, read, supply
from grafthost.critics.change import Side
from grafthost.door.screening import at_leisure, is_long
from grafthost.grants import Requests
from grafthost.guards.masking import Masker
from grafthost.ledger.tables import ApprovalStatus, MemoryKind, Role, RunStatus
from grafthost.memory.search import MAX_QUERY
from grafthost.repos import uploads
from grafthost.web.access import host_of
from grafthost.web.api import inbox, memory, runs
from grafthost.web.api.common import team_of
from grafthost.web.protocols.calling import OVERSEERS

Name = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
Limit = Annotated[int, Field(ge=1, le=100)]
Text = Annotated[str, Field(max_length=200_000)]
_IN_A_LIST = {"id", "agent", "kind", "status", "summary", "run", "error", "created_at"}


class Tool(Strict):
    """Its fields are the arguments, and its docstring is what the model reads."""

    roles: ClassVar[Sequence[Role]] = tuple(Role)

    @abstractmethod
    async def use(self, request: Request) -> Any: ...


class ListRuns(Tool):
    """List runs, newest first."""

    agent: Name | None = None
    status: RunStatus | None = None
    limit: Limit = 20

    async def use(self, request: Request) -> Any:
        found = await runs.list_runs(request, self.agent, self.status, self.limit)
        return {"items": [each.model_dump(include=_IN_A_LIST) for each in found.items]}


class ShowRun(Tool):
    """Show a run's status, output, error and usage. With `wait`, once it has stopped running."""

    id: Name
    wait: bool = False

    async def use(self, request: Request) -> Any:
        return await runs.show_run(request, self.id, self.wait)


class ListApprovals(Tool):
    """List the requests that wait for a person. Only a person can decide one."""

    roles = OVERSEERS
    agent: Name | None = None
    status: ApprovalStatus = ApprovalStatus.PENDING
    limit: Limit = 20

    async def use(self, request: Request) -> Any:
        found = await inbox.list_approvals(request, self.agent, self.status, limit=self.limit)
        return {"items": [each.model_dump(include=_IN_A_LIST) for each in found.items]}


class ShowApproval(Tool):
    """Show one request in full, with a patch's diff and evidence. Only a person can decide it."""

    roles = OVERSEERS
    id: Name

    async def use(self, request: Request) -> Any:
        return await inbox.show_approval(request, self.id)


class SearchMemory(Tool):
    """Search an agent's episodes, lessons and notes. An empty query finds the newest."""

    roles = ()
    agent: Name
    query: str = Field("", max_length=MAX_QUERY)
    kind: MemoryKind | None = None
    limit: Limit = 10

    async def use(self, request: Request) -> Any:
        return await memory.search_memories(
            request, self.agent, self.query, self.kind, limit=self.limit
        )


class ScanText(Tool):
    """Look for prompt injection, secrets and personal data in a text, and give it back masked."""

    text: Text

    async def use(self, request: Request) -> Any:
        host = host_of(request)
        guards, text = host.models.guards, host.secrets.redact(self.text, team_of(request))

        def scan() -> dict[str, Any]:
            signs, masker = guards.signs(text), Masker(guards)
            return {
                "is_injection": score_of(signs) >= INJECTION,
                "signs": sorted(signs),
                "masked": masker.mask(text),
                "found": masker.counts(),
            }

        return await at_leisure(is_long(text), scan)


class Edit(Strict):
    path: str = Field(min_length=1, max_length=1024, description="From the root of the repo.")
    before: Text | None = Field(None, description="The whole file, unless it is new.")
    after: Text | None = Field(None, description="The whole file, unless it is deleted.")


class ReviewChange(Tool):
    """Have Graft's critics read a change for credentials, litter, swallowed errors and the like."""

    files: list[Edit] = Field(min_length=1, max_length=50)

    async def use(self, request: Request) -> Any:
        host = host_of(request)
        # The others need the repo's environment.
        critics = [each for each in host.critics if each.__module__ != supply.__name__]
        return {"findings": await asyncio.to_thread(self._read, critics, host.workspace.folder)}

    def _read(self, critics: list[Critic], scratch: Path) -> list[dict[str, Any]]:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            before, after = (self._side(Path(folder), name) for name in ("before", "after"))
            change = Change(before, after, [each.path for each in self.files], [after.tree], None)
            return list(map(dict, read(critics, change)))

    def _side(self, folder: Path, name: str) -> Side:
        files = [
            uploads.File(path=each.path, content=base64.b64encode(text.encode()))
            for each in self.files
            if (text := getattr(each, name)) is not None
        ]
        (tree := folder / name).mkdir()
        uploads.lay_out(files, tree)
        return Side(tree, (), Requests())


TOOLS: dict[str, type[Tool]] = {
    "list_runs": ListRuns,
    "show_run": ShowRun,
    "list_approvals": ListApprovals,
    "show_approval": ShowApproval,
    "search_memory": SearchMemory,
    "scan_text": ScanText,
    "review_change": ReviewChange,
}
