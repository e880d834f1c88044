"""What a model makes of the flags. It can only suggest, and only for the repos that it is given."""

import json
from collections.abc import Mapping

from pydantic import BaseModel

from grafthost.common.addresses import Address
from grafthost.forges.text import short_line
from grafthost.heartbeat.flags import Flag
from grafthost.prompts.consulting import Consultation
from grafthost.repos.sources import Source

MOST_FLAGS = 50
BRIEF_CHARACTERS, GOAL_CHARACTERS = 600, 2000


class Suggestion(BaseModel):
    repo: str
    text: str


class Reflection(BaseModel):
    brief: str
    goals: list[Suggestion]


async def reflect(
    consultation: Consultation, model: str, flags: list[Flag], repos: Mapping[str, Source]
) -> Reflection:
    """With at most one goal for each repo, whichever of its names in `repos` it goes by."""
    facts = [{"fact": each.text, "is_new": each.is_new} for each in flags[:MOST_FLAGS]]
    task = json.dumps({"facts": facts, "repos": sorted(repos)}, ensure_ascii=False)
    said = await consultation.ask("reflector", task, Reflection, model)
    goals: dict[tuple[str, ...], Suggestion] = {}
    for each in said.goals:
        if each.repo in repos and (text := short_line(each.text, GOAL_CHARACTERS)):
            repo = Address.of(repos[each.repo].url).repo
            goals.setdefault(repo, Suggestion(repo=each.repo, text=text))
    return Reflection(brief=short_line(said.brief, BRIEF_CHARACTERS), goals=list(goals.values()))
