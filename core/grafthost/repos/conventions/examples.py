"""An example is often a file alone, with nothing beside it to name its framework."""

import re
from pathlib import Path

from grafthost.repos.conventions.base import text_of

_DECLARING = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt")
# A fixed list: to install whatever a file imports would be to trust whoever owns those names.
_PACKAGES = {
    "agent_framework": ["agent-framework-core", "agent-framework-openai"],
    "agents": ["openai-agents"],
    "dotenv": ["python-dotenv"],
    "google.adk": ["google-adk"],
    "langchain": ["langchain", "langchain-openai"],
    "langchain_openai": ["langchain-openai"],
    "langgraph": ["langgraph"],
    "pydantic_ai": ["pydantic-ai-slim[anthropic,google,openai]"],
}


def frameworks_of(root: Path, entry: str) -> list[str]:
    """The frameworks that the entry's file imports, if the repo declares no dependencies."""
    if any(any(root.glob(pattern)) for pattern in _DECLARING):
        return []
    place = entry.partition(":")[0]
    code = text_of(root, place if place.endswith(".py") else f"{place.replace('.', '/')}.py")
    return [
        package
        for module, packages in _PACKAGES.items()
        if re.search(rf"^[ \t]*(from|import) {re.escape(module)}\b", code, re.MULTILINE)
        and not ((root / module).exists() or (root / f"{module}.py").exists())
        for package in packages
    ]
