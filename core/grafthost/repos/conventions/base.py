"""What the readers of other hosts' files share."""

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from grafthost.common.formats import Model, parse_json, read_text, validate
from grafthost.errors import GraftError
from grafthost.repos.options import Options

# The door supplies these, or they switch on tracing that would leave the sandbox.
_NOT_THE_OPERATORS = re.compile(
    r"(OPENAI|ANTHROPIC|GEMINI|LITELLM|LANGSMITH|LANGCHAIN|GOOGLE_GENAI|GRAFT)_|GOOGLE_API_KEY$"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|(^|_)PAT$")


class WebhookRoute(BaseModel):
    source: str
    event_type: str = "*"


class Convention(BaseModel):
    """What a format says, in Graft's terms."""

    model_config = ConfigDict(frozen=True)

    format: Literal["commandcenter", "langgraph", "adk"]
    entry: str
    options: Options = Options()
    dependencies: list[str] = []
    # Folders below the repo's that hold code, and perhaps requirements of their own.
    folders: list[str] = []
    tool_scope: list[str] | None = None
    own_tool_scope: list[str] | None = None
    webhook_routes: list[WebhookRoute] = []
    notes: list[str] = []


class Foreign(BaseModel):
    """Another host's file: it has keys that mean nothing here, but a near miss is a typo."""

    @model_validator(mode="before")
    @classmethod
    def _name_misspelt_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("must be a JSON object")
        missing = cls.model_fields.keys() - given.keys()
        for key in given.keys() - cls.model_fields.keys():
            if nearest := difflib.get_close_matches(key.lower()[:100], missing, 1, 0.82):
                raise ValueError(f"unknown key {key!r}; did you mean {nearest[0]!r}?")
        return {key: value for key, value in given.items() if value is not None}


def inside(root: Path, name: str) -> Path:
    """A path for the host to read, which no link in the repo has led out of it."""
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise GraftError(f"{name} is a link that leaves the repo")
    return path


def text_of(root: Path, name: str) -> str:
    file = inside(root, name)
    return read_text(file) if file.is_file() else ""


def read_json(model: type[Model], root: Path, name: str) -> Model:
    return validate(model, parse_json(text_of(root, name), name), name)


def example_variables(root: Path, folder: str = ".") -> list[str]:
    """The names in `.env.example`, which is where a repo says what it must be given."""
    text = text_of(root, f"{folder}/.env.example")
    return re.findall(r"^(?:export )?([A-Z][A-Z0-9_]*) *=", text, re.MULTILINE)


def requests_for(names: Iterable[str]) -> dict[str, Any]:
    """Environment variables, as requests for `secrets` and plain `variables`."""
    wanted = [name for name in dict.fromkeys(names) if not _NOT_THE_OPERATORS.match(name)]
    return {
        "secrets": [name for name in wanted if _SECRET.search(name)],
        "variables": [name for name in wanted if not _SECRET.search(name)],
    }
