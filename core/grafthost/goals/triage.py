"""Whether an issue is fit to be a goal. Each is judged alone, so none can steer another's fate."""

import asyncio
import json
from typing import Literal, get_args

from pydantic import BaseModel

from grafthost.common.scores import INJECTION
from grafthost.forges.issues import Issue
from grafthost.forges.text import short_line
from grafthost.prompts.consulting import Consultation

MODEL = "fast"
Priority = Literal["high", "normal", "low"]
Size = Literal["small", "medium", "large"]


class _Opinion(BaseModel):
    reason: str
    verdict: Literal["ready", "unclear", "unsuitable"]
    size: Size
    priority: Priority


class _Answer(_Opinion):
    is_suspicious: bool


class Triage(_Opinion):
    suspicion: str | None

    @property
    def rank(self) -> tuple[bool, int, int]:
        """The lowest goes first. A suspicious issue may have talked its way to its priority."""
        priority, size = get_args(Priority).index(self.priority), get_args(Size).index(self.size)
        return bool(self.suspicion), priority, size


async def triage(consultation: Consultation, issue: Issue) -> Triage:
    shown = {"title": issue.title, "labels": issue.labels, "body": issue.body}
    task = json.dumps(shown, ensure_ascii=False)
    answer = await consultation.ask("triager", task, _Answer, MODEL)
    messages = [{"role": "user", "content": [issue.title, *issue.labels, issue.body]}]
    findings = await asyncio.to_thread(consultation.models.guards.findings, messages)
    suspicion = None
    if findings and findings[0]["score"] >= INJECTION:
        suspicion = f"the issue looks like a prompt injection ({', '.join(findings[0]['signs'])})"
    elif answer.is_suspicious:
        suspicion = "the triage model found the issue suspicious"
    return Triage(**dict(answer) | {"reason": short_line(answer.reason, 300)}, suspicion=suspicion)
